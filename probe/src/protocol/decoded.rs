//! What every protocol's events come down to.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use infercanary_model::{Chunks, Reason, answers::Transcript};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Protocol;

/// Why a reply was not served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: Reason,
    /// What the server or the system said.
    pub detail: String,
}

impl Failure {
    pub(crate) fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }
}

/// The meaning of the lines so far.
#[derive(Default)]
pub(crate) struct Decoded {
    pub chunks: Chunks,
    pub prompt_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    /// Those of the output tokens that were reasoning, and whether that was streamed.
    pub reasoning_tokens: u32,
    pub shows_reasoning: bool,
    pub seen: u64,
    pub seen_role: bool,
    pub finished: bool,
    pub finished_at: Duration,
    pub over: bool,
    pub failure: Option<Failure>,
    pub calls_tool: bool,
    /// It has more than white space.
    pub has_words: bool,
    /// A hash of its first chunk's text, and whether any later one had another.
    first_text: Option<u64>,
    pub varies: bool,
    /// Only where the reply's words are wanted.
    pub transcript: Option<Box<Transcript>>,
}

impl Decoded {
    pub(crate) fn fail(&mut self, reason: Reason, detail: &str) {
        if !self.over {
            (self.over, self.failure) = (true, Some(Failure::new(reason, detail)));
        }
    }

    /// Reads JSON of a protocol, or else fails.
    pub(super) fn parse<'a, T: Deserialize<'a>>(&mut self, data: &'a str) -> Option<T> {
        let parsed = serde_json::from_str(data);
        self.seen += u64::from(parsed.is_ok());
        parsed
            .map_err(|error| self.fail(Reason::Malformed, &format!("a reply is not of this API: {error}")))
            .ok()
    }

    /// Notes a token chunk whose text is this JSON string.
    pub(super) fn token(&mut self, at: Duration, text: &RawValue) {
        self.chunks.push(at, text.get() != r#""""#, None);
        self.note(text.get());
    }

    /// Looks at a chunk's text, which is JSON, until the reply has shown that it says something.
    pub(super) fn note(&mut self, json: &str) {
        self.has_words = self.has_words || !is_blank(json);
        if !self.varies && json != r#""""# {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(json);
            self.varies = *self.first_text.get_or_insert(hash) != hash;
        }
    }

    pub(super) fn finish(&mut self, at: Duration) {
        if !self.finished {
            (self.finished, self.finished_at) = (true, at);
        }
    }

    pub(crate) fn line(&mut self, protocol: &dyn Protocol, at: Duration, line: &[u8]) {
        if self.over {
            return;
        }
        let line = String::from_utf8_lossy(line);
        match line.trim_start_matches('\u{feff}').split_once(':').map(|(field, value)| (field, value.trim()))
        {
            Some(("data", "")) => {}
            Some(("data", "[DONE]")) => (self.over, self.seen) = (true, self.seen + 1),
            // The event's name has announced an error, and this is what it says.
            Some(("data", data)) if self.failure.is_some() => self.fail(Reason::Stream, data),
            Some(("data", data)) => self.data(protocol, at, data),
            Some(("event", said @ "error")) => self.failure = Some(Failure::new(Reason::Stream, said)),
            Some(("error", said)) => self.fail(Reason::Stream, said),
            _ => {}
        }
    }

    pub(crate) fn data(&mut self, protocol: &dyn Protocol, at: Duration, data: &str) {
        protocol.decode(self, at, data);
        if let Some(transcript) = &mut self.transcript {
            protocol.transcribe(transcript, &serde_json::from_str(data).unwrap_or_default());
        }
    }
}

/// Whether this JSON is a text of only white space.
fn is_blank(json: &str) -> bool {
    serde_json::from_str::<String>(json).is_ok_and(|text| text.trim().is_empty())
}
