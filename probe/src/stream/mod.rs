//! What a streamed reply means. It is handed bytes with their arrival times and reads no clock.

mod lines;

use std::time::Duration;

use infercanary_model::{Reason, Reply, Usage, answers::Transcript, config::Api};

use self::lines::Lines;
pub use crate::protocol::Failure;
use crate::protocol::{self, Decode, Decoded};

/// A reply may be this large, and this much more for each token asked for, before it counts as endless.
const BASE_BYTES: usize = 4 << 20;
const BYTES_PER_TOKEN: usize = 8 << 10;

pub struct Stream {
    lines: Lines,
    decode: Decode,
    events: Decoded,
    bytes_left: usize,
    last_read: Duration,
    asked_tokens: u32,
}

impl Stream {
    /// For a request that asked for this many tokens.
    pub fn new(api: Api, output_tokens: u32) -> Self {
        Self {
            lines: Lines::default(),
            decode: protocol::of(api).decode,
            events: Decoded::default(),
            bytes_left: BASE_BYTES + BYTES_PER_TOKEN * output_tokens as usize,
            last_read: Duration::ZERO,
            asked_tokens: output_tokens,
        }
    }

    /// The same for a reply whose words are wanted.
    pub fn transcribed(api: Api, output_tokens: u32) -> Self {
        let mut stream = Self::new(api, output_tokens);
        stream.events.transcript = Some((protocol::of(api).transcribe, Transcript::default()).into());
        stream
    }

    /// Takes out what it has said so far.
    pub(crate) fn transcript(&mut self) -> Transcript {
        self.events.transcript.take().map(|kept| kept.1).unwrap_or_default()
    }

    /// Takes the bytes that arrived `at` this time after the intended send.
    pub fn feed(&mut self, at: Duration, bytes: &[u8]) {
        self.last_read = at;
        self.bytes_left = self.bytes_left.saturating_sub(bytes.len());
        let fed = self.lines.feed(bytes, |line| self.events.line(self.decode, at, line));
        if fed.is_err() || self.bytes_left == 0 {
            self.events.fail(Reason::Malformed, "a line or the whole reply is far too long");
        }
    }

    /// Nothing further can change the result.
    pub(crate) fn is_over(&self) -> bool {
        self.events.over
    }

    /// The server has given a finish reason, so all tokens are in.
    pub(crate) fn is_finished(&self) -> bool {
        self.events.finished
    }

    /// Tokens so far.
    pub(crate) fn tokens(&self) -> u32 {
        self.events.chunks.tokens()
    }

    /// The prompt's length, if the server has said.
    pub(crate) fn prompt_tokens(&self) -> Option<u32> {
        self.events.prompt_tokens.filter(|tokens| *tokens > 0)
    }

    /// The result at the end of the stream. `prompt_tokens` stands in where the server sends no usage.
    pub fn finish(mut self, prompt_tokens: u32) -> Result<Reply, Failure> {
        // The last line may lack its line break. If it was cut off instead, it is just not there.
        let failed_before = self.events.failure.clone();
        self.feed(self.last_read, b"\n");
        let usage = Usage {
            prompt_tokens: self.prompt_tokens().unwrap_or(prompt_tokens),
            output_tokens: self.events.output_tokens.filter(|tokens| *tokens > 0).unwrap_or(self.tokens()),
            cached_tokens: self.events.cached_tokens,
        };
        let mut events = self.events;
        if let Some(failure) =
            failed_before.or(events.failure.filter(|failure| failure.reason != Reason::Malformed))
        {
            return Err(failure);
        }
        if events.seen == 0 {
            return Err(Failure::new(Reason::Malformed, "the reply is not an event stream"));
        }
        if !events.finished {
            return Err(Failure::new(Reason::Incomplete, "the stream ended without a finish reason"));
        }
        // A lone token without text shares its chunk with the finish reason, and only usage shows it.
        if events.chunks.tokens() == 0 && usage.output_tokens > 0 {
            events.chunks.push(events.finished_at, false, None);
        }
        match events.chunks.finish(usage) {
            None => Err(Failure::new(Reason::Incomplete, "the reply has no token")),
            // A forced length can be filled with special tokens, which have no text.
            Some(_) if !events.has_words && usage.output_tokens < self.asked_tokens => {
                Err(Failure::new(Reason::Empty, "the reply ended early without any text"))
            }
            Some(reply) => Ok(Reply { has_output: events.has_words, calls_tool: events.calls_tool, ..reply }),
        }
    }
}
