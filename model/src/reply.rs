//! The five metrics of one request, from the arrival times of its token chunks.

use std::time::Duration;

/// The server's own token counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Tokens in the prompt, chat template included.
    pub prompt_tokens: u32,
    pub output_tokens: u32,
    /// Prompt tokens that came from the prefix cache, where the server says.
    pub cached_tokens: Option<u32>,
}

/// A served request. Times count from the intended send.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    /// To the first chunk with output.
    pub ttft: Duration,
    pub e2e: Duration,
    /// Per token after the first chunk. None when all tokens came at once.
    pub tpot: Option<Duration>,
    /// Each interval between token chunks, in microseconds.
    pub gaps: Vec<u32>,
    pub usage: Usage,
    /// It has text, reasoning or a tool call, and not just white space or one token over and over.
    pub has_output: bool,
    pub calls_tool: bool,
}

impl Reply {
    /// Whether its many chunks came late and all at once, which no model writes them.
    pub fn was_buffered(&self) -> bool {
        const FEWEST_GAPS: usize = 15;
        const FASTEST_GAP: Duration = Duration::from_micros(100);
        const LATE: Duration = Duration::from_millis(100);
        self.gaps.len() >= FEWEST_GAPS
            && self.ttft > LATE
            && self.e2e - self.ttft < FASTEST_GAP * self.gaps.len() as u32
    }

    /// The worst interval between token chunks.
    pub fn longest_gap(&self) -> Option<Duration> {
        self.gaps.iter().max().map(|gap| Duration::from_micros((*gap).into()))
    }
}

/// A token chunk's time, and the tokens up to and including it.
#[derive(Clone, Copy, Debug)]
struct Mark {
    at: Duration,
    tokens: u32,
}

/// Collects token chunks into a [`Reply`].
#[derive(Clone, Debug, Default)]
pub struct Chunks {
    first: Option<Mark>,
    first_output: Option<Mark>,
    last: Option<Mark>,
    gaps: Vec<u32>,
}

impl Chunks {
    /// Notes a token chunk. `total` is the server's running token count, where it sends one.
    pub fn push(&mut self, at: Duration, has_output: bool, total: Option<u32>) {
        let mark = Mark { at, tokens: total.unwrap_or(0).max(self.tokens().saturating_add(1)) };
        if let Some(last) = self.last.replace(mark) {
            let gap = at.saturating_sub(last.at).as_micros();
            self.gaps.push(u32::try_from(gap).unwrap_or(u32::MAX));
        }
        self.first.get_or_insert(mark);
        if has_output {
            self.first_output.get_or_insert(mark);
        }
    }

    /// Tokens so far.
    pub fn tokens(&self) -> u32 {
        self.last.map_or(0, |last| last.tokens)
    }

    /// The reply, unless no token came. `hidden` tokens were reasoning that no chunk showed, before the first.
    pub fn finish(self, usage: Usage, hidden: u32) -> Option<Reply> {
        let (first, last) = (self.first_output.or(self.first)?, self.last?);
        let later_tokens = usage.output_tokens.saturating_sub(first.tokens.max(hidden.saturating_add(1)));
        // With a single chunk the pace of decoding was not seen, and zero would flatter it.
        let paced = later_tokens > 0 && last.tokens > first.tokens;
        Some(Reply {
            ttft: first.at,
            e2e: last.at,
            tpot: paced.then(|| last.at.saturating_sub(first.at) / later_tokens),
            gaps: self.gaps,
            usage,
            has_output: self.first_output.is_some(),
            calls_tool: false,
        })
    }
}
