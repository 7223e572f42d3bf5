//! What a reply means. It is handed bytes with their arrival times and reads no clock.

mod lines;

use std::time::Duration;

use infercanary_model::{Api, Reason, Reply, Usage, answers::Transcript, limits};

use self::lines::Lines;
pub use crate::protocol::Failure;
use crate::protocol::{self, Decoded, Protocol};

/// A reply may be this large, and this much more for each token asked for, before it counts as endless.
const BASE_BYTES: usize = 4 << 20;
const BYTES_PER_TOKEN: usize = 8 << 10;

/// A reply with more chunks than this, which are all alike, says nothing.
const STUCK_CHUNKS: usize = 8;

pub struct Stream {
    lines: Lines,
    /// The bytes so far, of a reply that is not streamed.
    whole: Option<Vec<u8>>,
    protocol: &'static dyn Protocol,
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
            whole: None,
            protocol: protocol::of(api),
            events: Decoded::default(),
            bytes_left: BASE_BYTES + BYTES_PER_TOKEN * output_tokens as usize,
            last_read: Duration::ZERO,
            asked_tokens: output_tokens,
        }
    }

    /// The same for a reply that comes as one JSON value.
    pub fn whole(self) -> Self {
        Self { whole: Some(Vec::new()), bytes_left: self.bytes_left.max(limits::WHOLE_REPLY_BYTES), ..self }
    }

    /// The same for a reply whose words are wanted.
    pub fn transcribed(mut self) -> Self {
        self.events.transcript =
            Some(Transcript { limit: self.asked_tokens, ..Transcript::default() }.into());
        self
    }

    /// Takes out what it has said so far.
    pub(crate) fn transcript(&mut self) -> Option<Box<Transcript>> {
        self.events.transcript.take()
    }

    /// Takes the bytes that arrived `at` this time after the intended send.
    pub fn feed(&mut self, at: Duration, bytes: &[u8]) {
        self.last_read = at;
        self.bytes_left = self.bytes_left.saturating_sub(bytes.len());
        let is_too_long = match &mut self.whole {
            Some(whole) => {
                whole.extend_from_slice(bytes);
                false
            }
            None => self.lines.feed(bytes, |line| self.events.line(self.protocol, at, line)).is_err(),
        };
        if is_too_long || self.bytes_left == 0 {
            self.events.fail(Reason::Malformed, "a line or the whole reply is far too long");
        }
    }

    /// Takes the end of the body.
    pub(crate) fn end(&mut self) {
        if let Some(whole) = self.whole.take().filter(|_| !self.events.over) {
            self.events.data(self.protocol, self.last_read, &String::from_utf8_lossy(&whole));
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
        self.end();
        // The last line may lack its line break. If it was cut off instead, it is just not there.
        let failed_before = self.events.failure.clone();
        self.feed(self.last_read, b"\n");
        let chunks = if self.asked_tokens == 0 { 0 } else { self.tokens() };
        let usage = Usage {
            prompt_tokens: self.prompt_tokens().unwrap_or(prompt_tokens),
            output_tokens: self.events.output_tokens.filter(|tokens| *tokens > 0).unwrap_or(chunks),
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
        let hidden = if events.shows_reasoning { 0 } else { events.reasoning_tokens };
        match events.chunks.finish(usage, hidden) {
            None => Err(Failure::new(Reason::Incomplete, "the reply has no token")),
            // A forced length can be filled with special tokens, which have no text.
            Some(_) if !events.has_words && usage.output_tokens < self.asked_tokens => {
                Err(Failure::new(Reason::Empty, "the reply ended early without any text"))
            }
            Some(reply) => Ok(Reply {
                has_output: events.has_words && (events.varies || reply.gaps.len() < STUCK_CHUNKS),
                calls_tool: events.calls_tool,
                ..reply
            }),
        }
    }
}
