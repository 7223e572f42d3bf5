//! Patterns played against an engine on virtual time, through the product's own schedule and recorder.

mod readings;
mod users;
mod wire;

use std::time::Duration;

use infercanary_model::{
    config::Objective,
    holdback::HoldBack,
    outcome::{Ending, Reason},
    pattern::{Load, Pattern},
    recorder::Recorder,
    run::Run,
    schedule::{Planned, Schedule},
    summary::Identity,
};

pub use self::users::Users;
use self::wire::{Sender, Wire};
use crate::{Engine, Error, Profile};

/// One deployment of a simulated server, and a canary that measures it.
pub struct Player {
    /// The server.
    pub engine: Engine,
    /// Other people's traffic. It goes on between runs too.
    pub users: Users,
    /// The canary's policy on a shared target. Without one it sends everything.
    pub hold_back: Option<HoldBack>,
    /// What goodput is counted against.
    pub objectives: Vec<Objective>,
    now: Duration,
    wire: Wire,
    runs: u64,
}

impl Player {
    /// A freshly started server without users.
    pub fn new(profile: Profile) -> Result<Self, Error> {
        Ok(Self {
            users: Users::new(profile.seed.unwrap_or(0)),
            engine: Engine::new(profile)?,
            hold_back: None,
            objectives: Vec::new(),
            now: Duration::ZERO,
            wire: Wire::default(),
            runs: 0,
        })
    }

    /// The time since the server started.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// Lets time pass without canary traffic.
    pub fn wait(&mut self, time: Duration) {
        self.advance(self.now + time);
    }

    /// Plays one run. Its `ended` is virtual time; its target, origin, sequence, revision and
    /// deployment are the caller's to set.
    pub fn run(&mut self, pattern: &Pattern, seed: u32) -> Run {
        self.runs += 1;
        self.hold_back.iter_mut().for_each(HoldBack::start_run);
        let (start, objectives) = (self.now, self.objectives.clone());
        let last_stage_ends = start + pattern.duration().unwrap_or_default();
        let mut recorder = Recorder::new(pattern, &objectives);
        let mut schedule = Schedule::new(pattern, seed).peekable();
        let mut next_sample = start;
        loop {
            if self.now >= next_sample {
                self.sample(start, &mut recorder);
                next_sample += pattern.sample_interval();
            }
            let due = schedule.peek().and_then(|planned| match pattern.load {
                Load::Closed(closed) => (recorder.in_flight() < closed.concurrency).then_some(self.now),
                _ => Some(start + planned.at),
            });
            if let Some(planned) = schedule.next_if(|_| due.is_some_and(|due| due <= self.now)) {
                self.offer(Planned { at: self.now - start, ..planned }, pattern.timeout, &mut recorder);
                continue;
            }
            let idle = due.is_none() && recorder.in_flight() == 0;
            if idle && self.now >= last_stage_ends {
                break;
            }
            let wake =
                due.or(idle.then_some(last_stage_ends)).map_or(next_sample, |due| due.min(next_sample));
            if let Some((planned, ending)) = self.advance(wake) {
                if let (Some(hold_back), Ending::Error(Reason::RateLimited)) = (&mut self.hold_back, &ending)
                {
                    hold_back.rate_limited(self.now);
                }
                recorder.end(&planned, self.now - start, &ending.into());
            }
        }
        self.sample(start, &mut recorder);
        let mut run = recorder.finish(self.now - start, None);
        let summary = &mut run.summary;
        (summary.seed, summary.ended) = (seed, self.now.as_secs_f64());
        summary.workload = pattern.fingerprint("");
        summary.identity = Identity {
            model: self.engine.profile().served_model_name.clone(),
            simulated: true,
            dedicated: self.hold_back.is_none(),
            ..summary.identity.clone()
        };
        run
    }

    fn offer(&mut self, planned: Planned, timeout: Duration, recorder: &mut Recorder<'_>) {
        if self.hold_back.as_mut().is_some_and(|hold_back| !hold_back.allows(self.now, recorder.in_flight()))
        {
            recorder.hold_back();
        } else if recorder.offer(&planned) {
            self.wire.send(&mut self.engine, self.now, Sender::Canary { run: self.runs }, planned, timeout);
        }
    }

    fn sample(&mut self, start: Duration, recorder: &mut Recorder<'_>) {
        let reading = readings::server(self.engine.stats());
        if let Some(hold_back) = &mut self.hold_back {
            hold_back.observe(self.now, &reading, recorder.in_flight());
        }
        recorder.server(self.now - start, &reading);
        recorder.gpus(self.now - start, &[readings::gpu(self.engine.gpu(self.now))]);
    }

    /// Runs the server and its users until `until`, or until a canary request ends.
    fn advance(&mut self, until: Duration) -> Option<(Planned, Ending)> {
        loop {
            let never = Duration::MAX;
            let (end, user) = (self.wire.next_end().unwrap_or(never), self.users.next_arrival(self.now));
            let step = self.engine.next_step().unwrap_or(never);
            self.now = until.min(end).min(user).min(step).max(self.now);
            if end <= self.now {
                match self.wire.end(&mut self.engine) {
                    Some((Sender::Canary { .. }, planned, ending)) => return Some((planned, ending)),
                    Some((Sender::User, _, ending)) => self.users.record(&ending),
                    None => {}
                }
            } else if user <= self.now {
                let planned = self.users.arrive();
                self.wire.send(&mut self.engine, self.now, Sender::User, planned, Users::TIMEOUT);
            } else if until <= self.now {
                return None;
            } else {
                self.wire.receive(self.engine.step(self.now).events);
            }
        }
    }
}
