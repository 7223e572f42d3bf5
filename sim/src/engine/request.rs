//! What goes into the engine and what comes out.

use std::time::Duration;

/// A request, reduced to what decides its timing.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The caller's name for it, unique among those in flight.
    pub id: u64,
    pub prompt_tokens: u32,
    /// The reply's length, unless the context or a fault ends it sooner.
    pub output_tokens: u32,
    /// What the prompt may have in common with others.
    pub prefix: Prefix,
}

/// Stands in for a prompt's text in the prefix cache.
#[derive(Clone, Debug, Default)]
pub enum Prefix {
    /// Like no other prompt.
    #[default]
    None,
    /// Prompts with the same `id` begin alike.
    Shared {
        /// Names the text.
        id: u64,
        /// How much of this prompt it covers.
        tokens: u32,
    },
    /// The prompt in pieces of equal length.
    Blocks {
        /// Each names a piece together with all that precedes it.
        hashes: Vec<u64>,
        /// The length of a piece, which need not be the KV block size.
        tokens_each: u32,
    },
    /// A conversation: after a start that others may have, all of the prompt is the text of this id.
    Then(Box<Prefix>, u64),
}

impl Prefix {
    /// How many leading tokens have a name.
    pub(super) fn tokens(&self) -> u32 {
        match self {
            Self::None => 0,
            Self::Shared { tokens, .. } => *tokens,
            Self::Blocks { hashes, tokens_each } => tokens_each.saturating_mul(hashes.len() as u32),
            Self::Then(..) => u32::MAX,
        }
    }

    /// The name of the text up to and including the token at `index`, which is below `tokens()`.
    pub(super) fn name(&self, index: u32) -> u64 {
        match self {
            Self::None => 0,
            Self::Shared { id, .. } => *id,
            Self::Blocks { hashes, tokens_each } => hashes[(index / tokens_each) as usize],
            Self::Then(start, _) if index < start.tokens() => start.name(index),
            Self::Then(_, id) => *id,
        }
    }
}

/// Why a request was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// No prompt, or no reply asked for.
    #[error("The prompt and max_tokens must each be at least one token.")]
    Empty,
    /// The prompt leaves no room for a reply.
    #[error(
        "This model's maximum context length is {context} tokens, \
         and your prompt of {prompt} input tokens leaves no room for output."
    )]
    TooLong { prompt: u32, context: u32 },
    /// The queue is at its limit.
    #[error("Too many requests are waiting.")]
    QueueFull,
    /// An injected failure, with its HTTP status.
    #[error("Simulated failure.")]
    Injected(u16),
}

impl Refusal {
    pub fn status(self) -> u16 {
        match self {
            Self::Empty | Self::TooLong { .. } => 400,
            Self::QueueFull => 429,
            Self::Injected(status) => status,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// At the length asked for, or at the end of the context.
    Length,
    /// Early, at the cap on reply length.
    Stop,
    /// With an error event in place of a token.
    Error,
}

/// One token of a reply, or with [`Finish::Error`] its failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub id: u64,
    /// When the client gets it: the step's end, plus network delay and the request's own stall.
    /// One request's events are in order of time; those of different requests need not be.
    pub at: Duration,
    /// The reply's tokens so far, with this one.
    pub tokens: u32,
    /// Prompt tokens that came from the prefix cache.
    pub cached_tokens: u32,
    /// Set on the request's last event.
    pub finish: Option<Finish>,
}

#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub end: Duration,
    /// At most one event for each request in it.
    pub events: &'a [Event],
}
