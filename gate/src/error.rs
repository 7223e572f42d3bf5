//! Why Prometheus, the exporter or a forge did not do what was asked.

use std::time::Duration;

/// Its message names the cause and the remedy, and holds no secret.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// The least time to wait before another try, or nothing if that cannot help.
    pub pause: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The server answered with this HTTP status.
    Status(u16),
    /// Prometheus has no such run.
    Empty,
    /// No scrape holds the whole of a run, or the store says that it left data out.
    Incomplete,
    Other,
}

impl Error {
    /// An error that no retry can help.
    pub(crate) fn lasting(message: impl ToString) -> Self {
        Self { kind: ErrorKind::Other, message: message.to_string(), pause: None }
    }

    /// Whether the store works but lacks data. Waiting may help, and a verdict would be inconclusive.
    pub fn is_missing_data(&self) -> bool {
        matches!(self.kind, ErrorKind::Empty | ErrorKind::Incomplete)
    }
}
