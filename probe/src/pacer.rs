//! Hands over each request of a schedule at its time.
//!
//! It has a thread of its own: Tokio's timer is up to two milliseconds late, which would count as
//! TTFT, and writing a long prompt must not delay the reading of streams.

use std::{
    sync::mpsc::{self as blocking, RecvTimeoutError},
    thread,
    time::Instant,
};

use infercanary_io::Error;
use infercanary_model::{Pattern, Planned, schedule::Schedule};
use tokio::sync::mpsc;

use crate::{body::Template, prompt::Writer, request::Request};

/// Requests that may be written ahead of being sent.
const AHEAD: usize = 32;
/// New words before one of the user's own prompts, so that a repeat misses the prefix cache.
const FRESH_WORDS: usize = 5;

/// The thread ends with the schedule, or when this is dropped.
pub(crate) struct Pacer {
    due: mpsc::Receiver<(Planned, Request)>,
    _stop: blocking::Sender<()>,
}

impl Pacer {
    pub(crate) fn start(
        pattern: Pattern,
        seed: u32,
        start: Instant,
        template: Template,
        mut writer: Writer,
    ) -> Result<Self, Error> {
        let (hand_over, due) = mpsc::channel(AHEAD);
        let (stop, stopped) = blocking::channel();
        let pace = move || {
            for planned in Schedule::new(&pattern, seed) {
                let request = write(&pattern, &planned, &template, &mut writer);
                let waited =
                    stopped.recv_timeout((start + planned.at).saturating_duration_since(Instant::now()));
                if waited != Err(RecvTimeoutError::Timeout)
                    || hand_over.blocking_send((planned, request)).is_err()
                {
                    return;
                }
            }
        };
        let spawned = thread::Builder::new().name("pacer".into()).spawn(pace);
        spawned.map_err(|error| Error::Settings(format!("cannot start a thread: {error}")))?;
        Ok(Self { due, _stop: stop })
    }

    /// The next request, once it is due. None at the end of the schedule.
    pub(crate) async fn next(&mut self) -> Option<(Planned, Request)> {
        self.due.recv().await
    }
}

fn write(pattern: &Pattern, planned: &Planned, template: &Template, writer: &mut Writer) -> Request {
    let body = match pattern.shapes[planned.shape].prompts.as_ref().zip(planned.prompt) {
        None => template.with_text(writer.prompt(planned), planned.output_tokens),
        Some((prompts, index)) => {
            let (mut messages, mut fresh) = (prompts.all()[index].messages.clone(), String::new());
            writer.fresh(FRESH_WORDS, &mut fresh);
            messages[0].content.insert_str(0, &(fresh + "\n"));
            template.with_messages(&messages, planned.output_tokens)
        }
    };
    Request { body, prompt_tokens: planned.prompt_tokens, output_tokens: planned.output_tokens }
}
