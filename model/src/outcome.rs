//! How one offered request ended.

use std::time::Duration;

use crate::{Reply, named_enum};

named_enum! {
    /// Every offered request has exactly one.
    Outcome {
        /// Served to its end.
        Ok = "ok",
        /// Due while the in-flight cap was reached: never queued, never sent.
        Dropped = "dropped",
        /// Not finished within the timeout.
        Timeout = "timeout",
        /// Failed.
        Error = "error",
    }
}

named_enum! {
    /// Why a request failed.
    Reason {
        /// No connection could be made.
        Connect = "connect",
        /// The connection broke.
        Reset = "reset",
        /// The server answered 429.
        RateLimited = "rate_limited",
        /// The server answered another 4xx status.
        Rejected = "http_4xx",
        /// The server answered a 5xx status.
        Failed = "http_5xx",
        /// The stream carried an error event, or the server aborted it.
        Stream = "stream_error",
        /// The stream ended without a finish reason or without a token.
        Incomplete = "incomplete",
        /// The reply ended early without any text.
        Empty = "empty",
        /// The reply was no completion stream, or ran far past any sane size.
        Malformed = "malformed",
        /// The client ran out of sockets or memory, which makes the run invalid.
        Client = "client",
    }
}

impl Reason {
    /// The reason for an HTTP status that is not a success.
    pub fn of_status(status: u16) -> Self {
        match status {
            429 => Self::RateLimited,
            400..500 => Self::Rejected,
            500.. => Self::Failed,
            _ => Self::Malformed,
        }
    }
}

/// An outcome with what belongs to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Ending {
    Ok(Reply),
    /// Never sent.
    #[default]
    Dropped,
    Timeout,
    Error(Reason),
}

impl Ending {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Ok(_) => Outcome::Ok,
            Self::Dropped => Outcome::Dropped,
            Self::Timeout => Outcome::Timeout,
            Self::Error(_) => Outcome::Error,
        }
    }

    /// The reply, if the request was served.
    pub fn reply(&self) -> Option<&Reply> {
        match self {
            Self::Ok(reply) => Some(reply),
            _ => None,
        }
    }
}

/// All that the client knows of one offered request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempt {
    pub ending: Ending,
    /// How long after it was due it was sent.
    pub lag: Duration,
    pub status: Option<u16>,
    /// What was said of a failure, without secrets.
    pub detail: String,
    /// The prompt's length, if the server said.
    pub prompt_tokens: Option<u32>,
    /// Tokens that arrived, also before a failure. The server did that work too.
    pub received_tokens: u32,
    /// It was sent again because an idle connection had closed.
    pub resent: bool,
    /// The client was late or stalled, so its timings are not the server's.
    pub distorted: bool,
}

impl Attempt {
    /// Whether it was turned away as servers and gateways turn away too much load.
    pub fn was_shed(&self) -> bool {
        self.status == Some(503) || matches!(self.ending, Ending::Error(Reason::RateLimited | Reason::Stream))
    }
}
