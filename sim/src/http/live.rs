//! Runs the engine in real time, for the HTTP handlers.

use std::{
    collections::HashMap,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use tokio::sync::mpsc;

use crate::{Engine, Event, Prefix, Profile, Refusal, Request, Stats};

pub(super) struct Live {
    /// As at the start. The current faults are the engine's.
    pub profile: Profile,
    /// Since the Unix epoch.
    pub started: Duration,
    origin: Instant,
    state: Mutex<State>,
    changed: Condvar,
}

pub(super) struct State {
    pub engine: Engine,
    /// The engine computes a step when it begins. This copy shows only those that have ended.
    pub stats: Stats,
    clients: HashMap<u64, mpsc::UnboundedSender<Event>>,
    requests: u64,
    stopped: bool,
}

impl Live {
    pub fn new(engine: Engine) -> Self {
        Self {
            profile: engine.profile().clone(),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            origin: Instant::now(),
            state: Mutex::new(State {
                stats: *engine.stats(),
                engine,
                clients: HashMap::new(),
                requests: 0,
                stopped: false,
            }),
            changed: Condvar::new(),
        }
    }

    pub fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a change that may move the next step.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.notify_one();
        result
    }

    pub fn stop(&self) {
        self.update(|state| state.stopped = true);
    }

    /// Tokio's timer rounds up to a millisecond, so it is kept out of the way of what is due.
    pub async fn wait_until(&self, time: Duration) {
        if time > self.now() {
            tokio::time::sleep_until((self.origin + time).into()).await;
        }
    }

    pub fn submit(
        self: Arc<Self>,
        prompt_tokens: u32,
        output_tokens: u32,
        prefix: Prefix,
    ) -> Result<Reply, Refusal> {
        let (sender, events) = mpsc::unbounded_channel();
        let id = self.update(|state| {
            state.requests += 1;
            let id = state.requests;
            let request = Request { id, prompt_tokens, output_tokens, prefix };
            state.engine.submit(self.now(), request)?;
            state.clients.insert(id, sender);
            Ok(id)
        })?;
        Ok(Reply { id, events, live: self })
    }

    /// The engine's thread. A step starts when the last was due to end, not when this thread
    /// woke, so late wake-ups do not add up.
    pub fn run(&self) {
        let mut events = Vec::new();
        let mut step_end = Duration::ZERO;
        loop {
            let mut state = self.state();
            if state.stopped {
                return;
            }
            let now = self.now();
            let mut due = Some(step_end);
            if step_end <= now {
                state.publish(&mut events);
                due = state.engine.next_step();
            }
            match due {
                None => drop(self.changed.wait(state)),
                Some(time) if time > now => drop(self.changed.wait_timeout(state, time - now)),
                Some(start) => {
                    let step = state.engine.step(start);
                    step_end = step.end;
                    events.extend_from_slice(step.events);
                }
            }
        }
    }
}

impl State {
    fn publish(&mut self, events: &mut Vec<Event>) {
        self.stats = *self.engine.stats();
        for event in events.drain(..) {
            if let Some(client) = self.clients.get(&event.id) {
                // A client that has just gone is about to abort its request.
                let _ = client.send(event);
            }
            if event.finish.is_some() {
                self.clients.remove(&event.id);
            }
        }
    }
}

/// An accepted request. Dropping it aborts the request.
pub(super) struct Reply {
    pub id: u64,
    events: mpsc::UnboundedReceiver<Event>,
    live: Arc<Live>,
}

impl Reply {
    /// The next event, when it is due at the client.
    pub async fn next(&mut self) -> Option<Event> {
        let event = self.events.recv().await?;
        self.live.wait_until(event.at).await;
        Some(event)
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.live.update(|state| {
            if state.clients.remove(&self.id).is_some() {
                state.engine.abort(self.id);
            }
        });
    }
}
