//! The smallest requests that tell whether a target works.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use infercanary_io::Error;
use infercanary_model::{Attempt, Ending, Reason, config::Target};

use crate::{
    monitor,
    prose::Prose,
    protocol::{Dialect, Level, add_headers},
    request::Sender,
    setup::Negotiator,
};

/// Between them, these suit every server that the patterns can be sent to.
const DIALECTS: [Dialect; 3] = [
    Dialect { level: Level::Usage, fewest_tokens: 0 },
    Dialect::SAFEST,
    Dialect { level: Level::MaxCompletionTokens, ..Dialect::SAFEST },
];

/// Asks one target. Several of its requests may be in flight at once.
pub struct Heartbeat {
    target: Target,
    sender: Sender,
    /// The model and the index of the dialect that were last served.
    known: Mutex<(Option<String>, Option<usize>)>,
}

impl Heartbeat {
    pub fn new(target: Target) -> Result<Self, Error> {
        let target = add_headers(target);
        Ok(Self { sender: Sender::new(&target)?, known: Mutex::new((target.model.clone(), None)), target })
    }

    fn known(&self) -> MutexGuard<'_, (Option<String>, Option<usize>)> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks for one token, of a prompt that no cache of replies has.
    pub async fn complete(&self, timeout: Duration) -> Attempt {
        let (mut model, served) = self.known().clone();
        if model.is_none() {
            match monitor::find_model(&self.target).await {
                Ok(found) => model = found.name,
                Err(error) => {
                    let refused = Attempt { ending: Ending::Error(Reason::Rejected), ..Attempt::default() };
                    return Attempt {
                        detail: error.to_string(),
                        ..self.list().await.err().unwrap_or(refused)
                    };
                }
            }
        }
        let negotiator =
            Negotiator { target: &self.target, sender: &self.sender, model: model.as_deref(), timeout };
        let (prompt, mut attempt) = (Prose::new().mark() + "Hi.", Attempt::default());
        for index in (0..DIALECTS.len()).map(|step| (served.unwrap_or(0) + step) % DIALECTS.len()) {
            attempt = negotiator.ask(DIALECTS[index], &prompt, Instant::now()).await;
            match attempt.ending {
                Ending::Error(Reason::Rejected) if matches!(attempt.status, Some(400 | 422)) => {}
                Ending::Error(Reason::Rejected) => break,
                // A parser may swallow a lone token. Once one has been served, that is no excuse.
                Ending::Error(Reason::Incomplete | Reason::Empty) if served.is_none() => {}
                _ => {
                    *self.known() = (model, attempt.ending.reply().map(|_| index).or(served));
                    return attempt;
                }
            }
        }
        // The key may have been rotated, or the model renamed. One that cannot be read leaves the old one in place.
        let _ = self.sender.read_secrets();
        self.known().0.clone_from(&self.target.model);
        attempt
    }

    /// Asks for the list of models, which costs no tokens.
    pub async fn list(&self) -> Result<(), Attempt> {
        monitor::is_listing(&self.target).await
    }
}
