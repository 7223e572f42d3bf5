//! A request before it is written or sent.

use std::{collections::VecDeque, time::Duration};

use crate::Reply;

/// The start of a prompt, as blocks of text. Within a run, an id always stands for the same text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prefix {
    /// Tokens in each block. The prompt may end within the last one.
    pub block_tokens: u32,
    pub blocks: Vec<u64>,
}

/// A turn of a conversation after its first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turn {
    /// Its index in the pattern's shapes.
    pub shape: usize,
    /// The tokens that it adds to the history.
    pub new_tokens: u32,
    pub output_tokens: u32,
    /// From the end of the reply before it.
    pub pause: Duration,
    /// When a trace has it, from the start of the run.
    pub not_before: Duration,
}

/// One request of a schedule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Planned {
    /// When it is due, from the start of the run. In a closed loop the sender sets it.
    pub at: Duration,
    /// Its index in the pattern's shapes.
    pub shape: usize,
    pub prompt_tokens: u32,
    pub output_tokens: u32,
    /// What it shares with other requests.
    pub prefix: Prefix,
    /// Its index in the shape's own prompts, if the shape has them.
    pub prompt: Option<usize>,
    /// The number of its conversation within the run, if it is part of one.
    pub conversation: Option<u64>,
    /// In a later turn, the prompt tokens that the turns before it make up.
    pub history_tokens: Option<u32>,
    /// The turns that follow it.
    pub later: VecDeque<Turn>,
}

impl Planned {
    /// The turn that follows this one's reply.
    pub fn next_turn(mut self, reply: &Reply) -> Option<Self> {
        let turn = self.later.pop_front()?;
        let history = reply.usage.prompt_tokens.saturating_add(reply.usage.output_tokens);
        Some(Self {
            at: (self.at + reply.e2e + turn.pause).max(turn.not_before),
            shape: turn.shape,
            prompt_tokens: history.saturating_add(turn.new_tokens),
            output_tokens: turn.output_tokens,
            history_tokens: Some(history),
            ..self
        })
    }

    /// The prompt and output tokens of it and of each turn after it, if every reply runs to its limit.
    pub fn tokens(&self) -> impl Iterator<Item = u64> {
        let first = u64::from(self.prompt_tokens) + u64::from(self.output_tokens);
        let later = self.later.iter().scan(first, |tokens, turn| {
            *tokens += u64::from(turn.new_tokens) + u64::from(turn.output_tokens);
            Some(*tokens)
        });
        [first].into_iter().chain(later)
    }

    /// The tokens that it is meant to find cached, where `blocks` of its prefix were sent before and the
    /// server has `counted` its prompt.
    pub(crate) fn repeated_tokens(&self, blocks: usize, counted: u32) -> u64 {
        let shared = (blocks as u64 * u64::from(self.prefix.block_tokens)).min(self.prompt_tokens.into());
        match (self.history_tokens, self.prompt) {
            (Some(history), _) => history.min(counted).into(),
            // The length of a user's request is only an estimate.
            (None, Some(_)) => shared * u64::from(counted) / u64::from(self.prompt_tokens),
            (None, None) => shared,
        }
    }
}
