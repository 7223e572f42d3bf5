//! The one loop that runs a pattern, over real sockets and in the simulator's virtual time alike.

use std::{borrow::Cow, collections::HashMap, ops::Range, time::Duration};

use crate::{
    Attempt, Calibration, Identity, Invalid, Kind, Pattern, Planned, ServedModel, ServerInfo, ServerReading,
    Summary, USUAL_CONTEXT, Usage,
    answers::{self, Answers},
    config::{Objective, Target},
    gpu::GpuSample,
    recorder::{Heading, Recorder},
    run::Run,
    starts::ProcessStarts,
    validity::Lateness,
};

/// The server and its GPUs at one moment. What did not answer is left out.
pub type Reading = (ServerReading, Vec<GpuSample>);

/// What wakes the driver.
pub enum Input<Request> {
    /// A request is due, or the schedule has no more arrivals.
    Due(Option<(Planned, Request)>),
    /// A request that was sent has ended.
    Ended(Planned, Attempt),
    /// The server and its GPUs were read. The first input of a run is one of these.
    Read(Reading),
    /// The pattern's last stage is over.
    LastStage,
    /// A [`Driver::beat`] has passed.
    Beat,
}

/// Time and the network, for one run.
#[expect(async_fn_in_trait, reason = "no caller is generic over it and needs `Send`")]
pub trait Wire {
    /// A request that is ready to go out.
    type Request;

    /// When the run starts and what time it is now, on a clock that never jumps and that runs share.
    fn clock(&self) -> (Duration, Duration);
    fn unix_seconds(&self) -> f64;
    /// Waits for an input. `Due` and `LastStage` come only where they are asked for.
    async fn next(&mut self, due: bool, last_stage: bool) -> Input<Self::Request>;
    /// Sends a request, which will come back as [`Input::Ended`].
    fn send(&mut self, planned: Planned, request: Self::Request);
    /// Goes on with the conversation of the request that has just ended. The turn will come back as [`Input::Due`].
    fn follow(&mut self, next: Planned);
    /// A last reading, and who the server is by now.
    async fn close(self) -> (Reading, Option<ServerInfo>);
}

/// Decides which due requests a shared server is sent. Times are those of [`Wire::clock`].
pub trait Admission: Send + Sync {
    fn start_run(&mut self);
    /// Takes a reading, made while `ours` requests were in flight.
    fn observe(&mut self, now: Duration, reading: &ServerReading, ours: u32);
    /// Takes a request that has ended, of a pattern that may be a deliberate burst.
    fn ended(&mut self, now: Duration, attempt: &Attempt, in_burst: bool);
    /// Whether to send a request that is due now, and the `turns` that it makes in all.
    fn allows(&mut self, now: Duration, turns: u32) -> bool;
}

/// Something that happened while a target was measured, for live series and progress.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// An offered request ended. The number is its index in the pattern's shapes.
    Ended(usize, &'a Attempt),
    /// The number of requests in flight changed.
    InFlight(u32),
    /// A due request was kept from a busy server.
    HeldBack,
    /// The server and its GPUs were read.
    Read(&'a Reading),
    /// A request outside any run was served, to calibrate prompts, check answers or wake the server.
    Setup(Usage),
}

/// Follows the events of a run.
pub type Observer<'a> = &'a mut (dyn FnMut(Event<'_>) + Send);

/// Runs patterns against one target, and numbers the runs.
pub struct Driver {
    pub target: Target,
    /// What goodput is counted against.
    pub objectives: Vec<Objective>,
    /// A random id of the process that measures.
    pub origin: String,
    /// What the server said of itself when it last answered.
    pub server: ServerInfo,
    /// How the server counts a prompt, if it says.
    pub calibration: Option<Calibration>,
    /// Names the deployment where the server does not.
    pub deployment: String,
    /// Without one, every request is sent.
    pub admission: Option<Box<dyn Admission>>,
    max_lag: Duration,
    sequences: HashMap<String, u64>,
}

impl Driver {
    /// A driver that knows nothing of the server yet.
    pub fn new(target: Target, objectives: Vec<Objective>, max_lag: Duration, origin: String) -> Self {
        Self {
            target,
            objectives,
            origin,
            server: ServerInfo::default(),
            calibration: None,
            deployment: String::new(),
            admission: None,
            max_lag,
            sequences: HashMap::new(),
        }
    }

    /// The longest that a wire may go without an input, so that a stall of the client shows.
    pub fn beat(&self) -> Duration {
        (self.max_lag / 2).clamp(Duration::from_millis(5), Duration::from_secs(1))
    }

    /// What prompts are sized by.
    pub fn sizing(&self) -> Calibration {
        let sizing = self.target.calibration.or(self.calibration).unwrap_or_default();
        Calibration { context: Some(self.fitted_context()), ..sizing }
    }

    fn fitted_context(&self) -> u32 {
        let given = self.target.calibration.and_then(|sizing| sizing.context);
        given.or(self.server.model.context).unwrap_or(USUAL_CONTEXT)
    }

    /// A pattern at the lengths that it is sent with.
    pub fn fitted<'a>(&self, pattern: &'a Pattern) -> Cow<'a, Pattern> {
        pattern.fitted(self.fitted_context())
    }

    /// Gives the number of a pattern's latest run to its next, for a run that is not kept.
    pub fn discard_run(&mut self, pattern: &Pattern) {
        self.sequences.entry(pattern.name.clone()).and_modify(|runs| *runs -= 1);
    }

    pub fn revision(&self) -> &str {
        self.target.revision.as_deref().unwrap_or(self.server.revision())
    }

    /// Whether it has finished a run of this pattern.
    pub fn has_run(&self, pattern: &Pattern) -> bool {
        self.sequences.contains_key(&pattern.name)
    }

    /// Sends a pattern, and waits for its last request and its last stage.
    pub async fn run(
        &mut self,
        pattern: &Pattern,
        seed: u32,
        mut wire: impl Wire,
        observer: Observer<'_>,
    ) -> Run {
        let ((start, now), beat) = (wire.clock(), self.beat());
        let started = wire.unix_seconds() + start.as_secs_f64() - now.as_secs_f64();
        let mut recorder = Recorder::new(&self.target, pattern, &self.objectives);
        let (mut lateness, mut starts) = (Lateness::new(self.max_lag), ProcessStarts::new(started));
        let mut admission = self.admission.as_deref_mut();
        admission.iter_mut().for_each(|policy| policy.start_run());
        // The server's gauges are a little old, so they may still hold requests of ours that have ended.
        let mut recent_in_flight = 0;
        let (mut scheduled, mut staged, is_closed) = (true, true, pattern.kind() == Kind::ClosedLoop);
        // The conversations that are between two turns.
        let mut paused = 0_u64;
        while scheduled || staged || paused > 0 || recorder.in_flight() > 0 {
            let in_flight = recorder.in_flight();
            let has_room = !is_closed || in_flight < pattern.max_in_flight;
            let input = wire.next((scheduled || paused > 0) && has_room, staged).await;
            paused -=
                u64::from(matches!(input, Input::Due(Some((Planned { history_tokens: Some(_), .. }, _)))));
            let clock = wire.clock().1;
            let now = clock.saturating_sub(start);
            lateness.awake(now, beat);
            match input {
                Input::Due(Some((planned, _)))
                    if planned.history_tokens.is_none()
                        && admission
                            .as_mut()
                            .is_some_and(|policy| !policy.allows(clock, 1 + planned.later.len() as u32)) =>
                {
                    for _ in 0..=planned.later.len() {
                        recorder.hold_back();
                        observer(Event::HeldBack);
                    }
                }
                Input::Due(Some((planned, request))) => {
                    let planned = if is_closed { Planned { at: now, ..planned } } else { planned };
                    if recorder.offer(&planned) {
                        wire.send(planned, request);
                        recent_in_flight = recent_in_flight.max(in_flight + 1);
                        observer(Event::InFlight(in_flight + 1));
                    } else {
                        let mut dropped = Attempt::default();
                        lateness.mark(planned.at, &mut dropped);
                        observer(Event::Ended(planned.shape, &dropped));
                        break_off(&planned, &dropped, now, &mut recorder, observer);
                    }
                }
                Input::Ended(planned, mut attempt) => {
                    lateness.mark(planned.at, &mut attempt);
                    admission.iter_mut().for_each(|policy| policy.ended(clock, &attempt, pattern.is_burst()));
                    recorder.end(&planned, now, &attempt);
                    observer(Event::Ended(planned.shape, &attempt));
                    observer(Event::InFlight(in_flight - 1));
                    let Some(reply) = attempt.ending.reply() else {
                        break_off(&planned, &attempt, now, &mut recorder, observer);
                        continue;
                    };
                    if let Some(next) = planned.next_turn(reply) {
                        paused += 1;
                        wire.follow(next);
                    }
                }
                Input::Read(reading) => {
                    let ours = std::mem::replace(&mut recent_in_flight, in_flight);
                    admission.iter_mut().for_each(|policy| policy.observe(clock, &reading.0, ours));
                    starts.add(&reading.0);
                    recorder.read(now, &reading.0, &reading.1);
                    observer(Event::Read(&reading));
                }
                Input::Due(None) => scheduled = false,
                Input::LastStage => staged = false,
                Input::Beat => {}
            }
        }
        let (clock, ended) = (wire.clock().1, wire.unix_seconds());
        let duration = clock.saturating_sub(start);
        let (reading, after) = wire.close().await;
        admission.iter_mut().for_each(|policy| policy.observe(clock, &reading.0, recent_in_flight));
        starts.add(&reading.0);
        recorder.read(duration, &reading.0, &reading.1);
        observer(Event::Read(&reading));

        let changed =
            starts.restarted() || after.as_ref().is_some_and(|after| self.server.contradicts(after));
        let jumped = (ended - started - duration.as_secs_f64()).abs() > 1.0 + duration.as_secs_f64() / 1e3;
        let invalid = changed.then_some(Invalid::ServerChanged).or(jumped.then_some(Invalid::ClockJump));
        let heading = Heading {
            sequence: next_sequence(&mut self.sequences, &pattern.name),
            origin: &self.origin,
            seed,
            ended,
            duration,
            identity: self.identity(after, starts.deployment()),
            invalid: invalid.or(lateness.invalid(recorder.offered())),
            calibration: self
                .calibration
                .map(|own| Calibration { context: Some(self.fitted_context()), ..own }),
            send_lag: lateness.lag(0.99),
        };
        recorder.finish(heading)
    }

    /// A check of answers as a run. `readings` are from before and after it, and `span` is in Unix seconds.
    pub fn answered(
        &mut self,
        answers: Answers,
        readings: [&Reading; 2],
        after: Option<ServerInfo>,
        span: Range<f64>,
    ) -> Summary {
        let mut starts = ProcessStarts::new(span.start);
        readings.iter().for_each(|reading| starts.add(&reading.0));
        let changed =
            starts.restarted() || after.as_ref().is_some_and(|after| self.server.contradicts(after));
        let ServedModel { context, listed, .. } = self.server.model.clone();
        Summary {
            target: self.target.name.clone(),
            pattern: answers::PATTERN.into(),
            kind: Kind::Answers,
            valid: !changed,
            invalid_reason: changed.then_some(Invalid::ServerChanged),
            origin: self.origin.clone(),
            sequence: next_sequence(&mut self.sequences, answers::PATTERN),
            ended: (span.end * 1e3).round() / 1e3,
            duration: ((span.end - span.start) * 1e3).round() / 1e3,
            identity: self.identity(after, starts.deployment()),
            answers: Some(Answers { context, models: listed, ..answers }.into()),
            ..Summary::default()
        }
    }

    fn identity(&self, after: Option<ServerInfo>, deployment: String) -> Identity {
        let server = self.server.clone().or(&after.unwrap_or_default());
        Identity {
            revision: self.target.revision.clone().unwrap_or_else(|| server.revision().into()),
            deployment: if deployment.is_empty() { self.deployment.clone() } else { deployment },
            model: server.model.asked_of(&self.target).unwrap_or_default().into(),
            version: server.version,
            engine: server.model.engine,
            gpu: String::new(),
            simulated: server.model.simulated,
            dedicated: self.target.dedicated,
        }
    }
}

/// Counts the turns after an unserved one as unserved too.
fn break_off(
    last: &Planned,
    attempt: &Attempt,
    now: Duration,
    recorder: &mut Recorder<'_>,
    observer: Observer<'_>,
) {
    for turn in &last.later {
        recorder.prevent(turn.shape, now);
        observer(Event::Ended(turn.shape, &Attempt { distorted: attempt.distorted, ..Attempt::default() }));
    }
}

fn next_sequence(sequences: &mut HashMap<String, u64>, pattern: &str) -> u64 {
    *sequences.entry(pattern.into()).and_modify(|runs| *runs += 1).or_insert(1)
}
