//! Hands over each request of a schedule at its time.
//!
//! It has a thread of its own: Tokio's timer is up to two milliseconds late, which would count as
//! TTFT, and writing a long prompt must not delay the reading of streams.

use std::{
    sync::mpsc::{self as blocking, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use infercanary_io::Error;
use infercanary_model::{Agenda, Message, Pattern, Planned, answers::Transcript, schedule::Schedule};
use tokio::sync::mpsc;

use crate::writer::{Writer, Written};

/// Requests that may be due and not yet sent.
const AHEAD: usize = 32;

/// A conversation's messages so far, and the reply to the last.
pub(crate) type Exchange = (Vec<Message>, Box<Transcript>);

/// The thread ends when this is dropped.
pub(crate) struct Pacer {
    due: mpsc::Receiver<Option<(Planned, Written)>>,
    turns: blocking::Sender<(Planned, Exchange)>,
}

impl Pacer {
    pub(crate) fn start(
        pattern: Pattern,
        seed: u32,
        start: Instant,
        mut writer: Writer,
    ) -> Result<Self, Error> {
        let (hand_over, due) = mpsc::channel(AHEAD);
        let (turns, followed) = blocking::channel::<(Planned, Exchange)>();
        let pace = move || {
            let (mut schedule, mut agenda) = (Schedule::new(&pattern, seed), Agenda::default());
            loop {
                agenda.fill(|| {
                    let planned = schedule.next()?;
                    let written = writer.arrival(&planned);
                    Some((planned, written))
                });
                let wait = agenda.next_due().map(|at| (start + at).saturating_duration_since(Instant::now()));
                match followed.recv_timeout(wait.unwrap_or(Duration::MAX)) {
                    Ok((turn, (history, reply))) => {
                        let written = writer.turn(&turn, history, *reply);
                        agenda.add_turn(turn, written);
                    }
                    Err(RecvTimeoutError::Timeout) if hand_over.blocking_send(agenda.take()).is_ok() => {}
                    Err(_) => return,
                }
            }
        };
        let spawned = thread::Builder::new().name("pacer".into()).spawn(pace);
        spawned.map_err(|error| Error::Settings(format!("cannot start a thread: {error}")))?;
        Ok(Self { due, turns })
    }

    /// The next request, once it is due. None once, at the end of the schedule.
    pub(crate) async fn next(&mut self) -> Option<(Planned, Written)> {
        self.due.recv().await.expect("the pacer's thread has panicked")
    }

    pub(crate) fn follow(&self, turn: Planned, after: Exchange) {
        self.turns.send((turn, after)).expect("the pacer's thread has panicked");
    }
}
