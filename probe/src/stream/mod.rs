//! What a streamed reply means. It is handed bytes with their arrival times and reads no clock.

mod chunk;
mod lines;

use std::time::Duration;

use infercanary_model::{
    outcome::Reason,
    reply::{Chunks, Reply, Usage},
};

use self::{
    chunk::{Choice, Chunk},
    lines::Lines,
};

/// A reply may be this large, and this much more for each token asked for, before it counts as endless.
const BASE_BYTES: usize = 4 << 20;
const BYTES_PER_TOKEN: usize = 8 << 10;

/// Why a reply was not served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// From the fixed list.
    pub reason: Reason,
    /// What the server or the system said.
    pub detail: String,
}

impl Failure {
    pub(crate) fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }
}

/// Reads one reply.
pub struct Stream {
    lines: Lines,
    events: Events,
    bytes_left: usize,
    last_read: Duration,
}

impl Stream {
    /// For a request that asked for this many tokens.
    pub fn new(output_tokens: u32) -> Self {
        Self {
            lines: Lines::default(),
            events: Events::default(),
            bytes_left: BASE_BYTES + BYTES_PER_TOKEN * output_tokens as usize,
            last_read: Duration::ZERO,
        }
    }

    /// Takes the bytes that arrived `at` this time after the intended send.
    pub fn feed(&mut self, at: Duration, bytes: &[u8]) {
        self.last_read = at;
        self.bytes_left = self.bytes_left.saturating_sub(bytes.len());
        let fed = self.lines.feed(bytes, |line| self.events.line(at, line));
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
        self.events.usage.prompt_tokens.filter(|tokens| *tokens > 0)
    }

    /// The result at the end of the stream. `prompt_tokens` stands in where the server sends no usage.
    pub fn finish(mut self, prompt_tokens: u32) -> Result<Reply, Failure> {
        // The last line may lack its line break. If it was cut off instead, it is just not there.
        let failed_before = self.events.failure.clone();
        self.feed(self.last_read, b"\n");
        let usage = Usage {
            prompt_tokens: self.prompt_tokens().unwrap_or(prompt_tokens),
            output_tokens: self
                .events
                .usage
                .completion_tokens
                .filter(|tokens| *tokens > 0)
                .unwrap_or(self.tokens()),
            cached_tokens: self.events.usage.prompt_tokens_details.and_then(|details| details.cached_tokens),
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
        events.chunks.finish(usage).ok_or_else(|| Failure::new(Reason::Incomplete, "the reply has no token"))
    }
}

/// The meaning of the lines so far.
#[derive(Default)]
struct Events {
    chunks: Chunks,
    usage: chunk::Usage,
    seen: u64,
    seen_role: bool,
    finished: bool,
    finished_at: Duration,
    over: bool,
    failure: Option<Failure>,
}

impl Events {
    fn fail(&mut self, reason: Reason, detail: &str) {
        if !self.over {
            (self.over, self.failure) = (true, Some(Failure::new(reason, detail)));
        }
    }

    fn line(&mut self, at: Duration, line: &[u8]) {
        if self.over {
            return;
        }
        let line = String::from_utf8_lossy(line);
        match line.trim_start_matches('\u{feff}').split_once(':').map(|(field, value)| (field, value.trim()))
        {
            Some(("data", "")) => {}
            Some(("data", "[DONE]")) => (self.over, self.seen) = (true, self.seen + 1),
            Some(("data", json)) => match serde_json::from_str::<Chunk<'_>>(json) {
                Ok(chunk) if chunk.is_error() => self.fail(Reason::Stream, json),
                Ok(chunk) => self.chunk(at, &chunk),
                Err(error) => self.fail(Reason::Malformed, &format!("a chunk is not a completion: {error}")),
            },
            Some(("error", said) | ("event", said @ "error")) => self.fail(Reason::Stream, said),
            _ => {}
        }
    }

    fn chunk(&mut self, at: Duration, chunk: &Chunk<'_>) {
        self.seen += 1;
        let total = chunk.usage.and_then(|usage| usage.completion_tokens);
        if let Some(choice) = chunk.choices.as_deref().and_then(<[_]>::first) {
            if let Some(reason @ ("abort" | "error")) = choice.finish_reason() {
                return self.fail(Reason::Stream, &format!("the finish reason is `{reason}`"));
            }
            let has_output = choice.has_output();
            if has_output || self.is_silent_token(choice, total) {
                self.chunks.push(at, has_output, total);
            }
            self.seen_role |= choice.has_role();
            if choice.finish_reason().is_some() && !self.finished {
                (self.finished, self.finished_at) = (true, at);
            }
        }
        if let Some(usage) = chunk.usage {
            self.usage = usage;
        }
    }

    /// Whether a chunk without output still holds a token: half a character, or a special token.
    fn is_silent_token(&self, choice: &Choice<'_>, total: Option<u32>) -> bool {
        match (self.usage.completion_tokens, total) {
            _ if self.finished => false,
            // A running count settles it. Some gateways send zeros until the end, which are none.
            (Some(before), Some(now)) if before > 0 => now > before,
            _ if choice.finish_reason().is_some() => false,
            (_, Some(0)) if self.chunks.tokens() == 0 => false,
            // TGI repeats the role on every chunk, so only the first one is an announcement.
            _ => choice.has_empty_text() && (self.seen_role || !choice.has_role()),
        }
    }
}
