//! What every protocol's events come down to.

use std::time::Duration;

use infercanary_model::{Chunks, Reason, answers::Transcript};

/// Takes in the data of one server-sent event, which arrived this long after the intended send.
pub(crate) type Decode = fn(&mut Decoded, Duration, &str);

/// Takes in what the same data says.
pub(crate) type Transcribe = fn(&mut Transcript, &str);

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
    pub seen: u64,
    pub seen_role: bool,
    pub finished: bool,
    pub finished_at: Duration,
    pub over: bool,
    pub failure: Option<Failure>,
    pub calls_tool: bool,
    /// It has more than white space.
    pub has_words: bool,
    /// Only where the reply's words are wanted.
    pub transcript: Option<Box<(Transcribe, Transcript)>>,
}

impl Decoded {
    pub(crate) fn fail(&mut self, reason: Reason, detail: &str) {
        if !self.over {
            (self.over, self.failure) = (true, Some(Failure::new(reason, detail)));
        }
    }

    pub(crate) fn line(&mut self, decode: Decode, at: Duration, line: &[u8]) {
        if self.over {
            return;
        }
        let line = String::from_utf8_lossy(line);
        match line.trim_start_matches('\u{feff}').split_once(':').map(|(field, value)| (field, value.trim()))
        {
            Some(("data", "")) => {}
            Some(("data", data)) => {
                decode(self, at, data);
                if let Some((transcribe, transcript)) = self.transcript.as_deref_mut() {
                    transcribe(transcript, data);
                }
            }
            Some(("error", said) | ("event", said @ "error")) => self.fail(Reason::Stream, said),
            _ => {}
        }
    }
}
