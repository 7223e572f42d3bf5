//! The driver's wire over a simulated server and virtual time.

use std::time::Duration;

use infercanary_model::{
    Agenda, Attempt, Calibration, Driver, Input, Pattern, Planned, Reading, ServerInfo, Wire,
    schedule::Schedule,
};

use super::{
    flights::{Flights, Sender},
    readings,
    users::Users,
};
use crate::{Engine, Error, Profile, http::prompt::TEMPLATE_TOKENS};

/// One deployment of a simulated server, with its clock.
pub struct World {
    pub engine: Engine,
    /// Other people's traffic. It goes on between runs too.
    pub users: Users,
    /// The time since the server started.
    pub now: Duration,
    flights: Flights,
    runs: u64,
}

impl World {
    /// A freshly started server without users.
    pub fn new(profile: Profile) -> Result<Self, Error> {
        let users = Users::new(profile.seed.unwrap_or(0));
        Ok(Self {
            engine: Engine::new(profile)?,
            users,
            now: Duration::ZERO,
            flights: Flights::default(),
            runs: 0,
        })
    }

    /// What the server counts for a chat message of so many words.
    pub(super) fn tokens(&self, words: usize) -> u32 {
        words as u32 + TEMPLATE_TOKENS + self.engine.profile().extra_template_tokens
    }

    fn read(&mut self) -> Reading {
        (readings::server(self.engine.stats()), vec![readings::gpu(self.engine.gpu(self.now))])
    }

    /// Runs the server and its users until `until`, or until a canary request ends.
    pub(super) fn advance(&mut self, until: Duration) -> Option<(Planned, Attempt)> {
        loop {
            let never = Duration::MAX;
            let (end, user) = (self.flights.next_end().unwrap_or(never), self.users.next_arrival(self.now));
            let step = self.engine.next_step().unwrap_or(never);
            self.now = until.min(end).min(user).min(step).max(self.now);
            if end <= self.now {
                match self.flights.end(&mut self.engine) {
                    Some((Sender::Canary { .. }, planned, attempt)) => return Some((planned, attempt)),
                    Some((Sender::User, _, attempt)) => self.users.record(&attempt.ending),
                    None => {}
                }
            } else if user <= self.now {
                let planned = self.users.arrive();
                let tokens = planned.prompt_tokens;
                self.flights.send(
                    &mut self.engine,
                    self.now,
                    Sender::User,
                    (planned, tokens),
                    Users::TIMEOUT,
                );
            } else if until <= self.now {
                return None;
            } else {
                self.flights.receive(self.engine.step(self.now).events);
            }
        }
    }
}

pub(super) struct VirtualWire<'a> {
    world: &'a mut World,
    pattern: &'a Pattern,
    schedule: Schedule<'a>,
    agenda: Agenda<()>,
    sizing: (Calibration, Option<u32>),
    beat: Duration,
    start: Duration,
    next_reading: Duration,
}

impl<'a> VirtualWire<'a> {
    pub(super) fn new(world: &'a mut World, driver: &Driver, pattern: &'a Pattern, seed: u32) -> Self {
        world.runs += 1;
        let (schedule, start) = (Schedule::new(pattern, seed), world.now);
        let sizing = (driver.sizing(), driver.server.model.context);
        Self {
            world,
            pattern,
            schedule,
            agenda: Agenda::default(),
            sizing,
            beat: driver.beat(),
            start,
            next_reading: start,
        }
    }
}

impl Wire for VirtualWire<'_> {
    type Request = ();

    fn clock(&self) -> (Duration, Duration) {
        (self.start, self.world.now)
    }

    fn unix_seconds(&self) -> f64 {
        self.world.now.as_secs_f64()
    }

    async fn next(&mut self, due: bool, last_stage: bool) -> Input<()> {
        let now = self.world.now;
        self.agenda.fill(|| Some((self.schedule.next()?, ())));
        let due = self.agenda.next_due().filter(|_| due).map(|at| self.start + at);
        let last_stage = last_stage.then(|| self.start + self.pattern.duration().unwrap_or_default());
        let wake = [due, last_stage].into_iter().flatten().fold(self.next_reading, Duration::min);
        if now >= self.next_reading {
            self.next_reading += self.pattern.sample_interval();
            Input::Read(self.world.read())
        } else if due.is_some_and(|due| due <= now) {
            Input::Due(self.agenda.take())
        } else if wake <= now {
            Input::LastStage
        } else {
            let ended = self.world.advance(wake.min(now + self.beat));
            ended.map_or(Input::Beat, |(planned, attempt)| Input::Ended(planned, attempt))
        }
    }

    fn send(&mut self, planned: Planned, (): ()) {
        let ((calibration, context), world) = (self.sizing, &mut *self.world);
        let words = calibration.words(&planned, context);
        let generated = planned.history_tokens.map_or(world.tokens(words), |history| history + words as u32);
        let tokens = if planned.prompt.is_some() { planned.prompt_tokens } else { generated };
        let sender = Sender::Canary { run: world.runs };
        world.flights.send(&mut world.engine, world.now, sender, (planned, tokens), self.pattern.timeout);
    }

    fn follow(&mut self, next: Planned) {
        self.agenda.add_turn(next, ());
    }

    async fn close(self) -> (Reading, Option<ServerInfo>) {
        (self.world.read(), None)
    }
}
