//! A request before it is written or sent.

use std::time::Duration;

/// The start of a prompt, as blocks of text. Within a run, an id always stands for the same text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prefix {
    /// Tokens in each block. The prompt may end within the last one.
    pub block_tokens: u32,
    pub blocks: Vec<u64>,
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
}
