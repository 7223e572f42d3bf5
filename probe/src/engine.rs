//! The traffic of one run: due requests go out, and endings and readings go to the recorder.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use infercanary_model::{
    gpu::GpuSample,
    histogram::Histogram,
    holdback::HoldBack,
    outcome::{Attempt, Ending, Reason},
    pattern::{Kind, Pattern},
    recorder::Recorder,
    reply::Usage,
    schedule::Planned,
    server::ServerReading,
};
use reqwest::StatusCode;
use tokio::{
    sync::mpsc,
    task::{JoinError, JoinSet},
    time::{MissedTickBehavior, interval, sleep_until},
};

use crate::{
    monitor::{Lives, Reading},
    pacer::Pacer,
    request::{Answer, Order, Sender},
};

/// Something that happened while a target was measured, for live series and progress.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// An offered request ended.
    Ended {
        /// Its index in the pattern's shapes.
        shape: usize,
        /// How.
        attempt: &'a Attempt,
    },
    /// The number of requests in flight changed.
    InFlight(u32),
    /// A due request was kept from a busy server.
    HeldBack,
    /// The server's metrics were read.
    Server(&'a ServerReading),
    /// The target's GPUs were read.
    Gpus(&'a [GpuSample]),
    /// A request outside any run was served, to calibrate prompts or to wake the server.
    Setup(Usage),
}

/// The state of a run in progress.
pub(crate) struct Engine<'a> {
    pub name: &'a str,
    pub pattern: &'a Pattern,
    pub sender: Arc<Sender>,
    pub recorder: Recorder<'a>,
    pub lives: Lives,
    /// The policy, and the moment from which its times count.
    pub hold_back: Option<&'a mut (HoldBack, Instant)>,
    pub observer: &'a mut (dyn FnMut(Event<'_>) + Send),
    pub start: Instant,
    pub max_lag: Duration,
    pub state: State,
}

/// What starts empty.
#[derive(Default)]
pub(crate) struct State {
    /// How late each request was sent.
    pub lags: Histogram,
    requests: JoinSet<(Planned, Answer)>,
    /// When the client last came out of a stall. Requests due before then are distorted.
    stalled_until: Duration,
    /// Most requests in flight since the last reading.
    recent_in_flight: u32,
    logged: HashSet<Reason>,
}

impl Engine<'_> {
    /// Sends the schedule and waits for its last request and its last stage.
    pub(crate) async fn drive(&mut self, mut pacer: Pacer, mut readings: mpsc::Receiver<Reading>) {
        // A loop that misses this beat by `max_lag` was not reading its streams either.
        let beat = (self.max_lag / 2).clamp(Duration::from_millis(5), Duration::from_secs(1));
        let mut heartbeat = interval(beat);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let last_stage = sleep_until((self.start + self.pattern.duration().unwrap_or_default()).into());
        tokio::pin!(last_stage);
        let (mut scheduled, mut staged, mut awake) = (true, true, self.start.elapsed());
        while scheduled || staged || !self.state.requests.is_empty() {
            let has_room = self.pattern.kind() != Kind::ClosedLoop
                || self.recorder.in_flight() < self.pattern.max_in_flight;
            // Endings come first, so that a slot that is free is never counted as taken.
            let woken = tokio::select! {
                biased;
                Some(ended) = self.state.requests.join_next() => Woken::Ended(ended),
                due = pacer.next(), if scheduled && has_room => Woken::Due(due),
                Some(reading) = readings.recv() => Woken::Read(reading),
                () = &mut last_stage, if staged => Woken::LastStage,
                _ = heartbeat.tick() => Woken::Beat,
            };
            let now = self.start.elapsed();
            if now - std::mem::replace(&mut awake, now) > beat + self.max_lag {
                self.state.stalled_until = now;
            }
            match woken {
                Woken::Ended(Ok((planned, answer))) => self.end(&planned, answer, now),
                Woken::Ended(Err(error)) => std::panic::resume_unwind(error.into_panic()),
                Woken::Due(Some((planned, order))) => self.offer(planned, order, now),
                Woken::Due(None) => scheduled = false,
                Woken::Read(reading) => self.take(&reading, now),
                Woken::LastStage => staged = false,
                Woken::Beat => {}
            }
        }
    }

    fn offer(&mut self, mut planned: Planned, order: Order, now: Duration) {
        if self.pattern.kind() == Kind::ClosedLoop {
            planned.at = now;
        }
        let in_flight = self.recorder.in_flight();
        if self.hold_back.as_mut().is_some_and(|(policy, epoch)| !policy.allows(epoch.elapsed(), in_flight)) {
            self.recorder.hold_back();
            (self.observer)(Event::HeldBack);
        } else if self.recorder.offer(&planned) {
            let (sender, due, timeout) = (self.sender.clone(), self.start + planned.at, self.pattern.timeout);
            self.state.requests.spawn(async move { (planned, sender.send(order, due, timeout).await) });
            self.state.recent_in_flight = self.state.recent_in_flight.max(in_flight + 1);
            (self.observer)(Event::InFlight(in_flight + 1));
        } else {
            let attempt =
                Attempt { distorted: planned.at < self.state.stalled_until, ..Ending::Dropped.into() };
            (self.observer)(Event::Ended { shape: planned.shape, attempt: &attempt });
        }
    }

    fn end(&mut self, planned: &Planned, answer: Answer, now: Duration) {
        let Answer { mut attempt, lag, status, detail, .. } = answer;
        self.state.lags.record(lag);
        attempt.distorted = lag > self.max_lag
            || planned.at < self.state.stalled_until
            || attempt.ending == Ending::Error(Reason::Client);
        if let Ending::Error(reason) = attempt.ending
            && self.state.logged.insert(reason)
        {
            tracing::warn!("{}, {}: a request failed ({reason}): {detail}", self.name, self.pattern.name);
        }
        match (status, &mut self.hold_back) {
            (Some(StatusCode::TOO_MANY_REQUESTS), Some((policy, epoch))) => {
                policy.rate_limited(epoch.elapsed())
            }
            // A key that cannot be read just now leaves the old one in place, and its failures are counted.
            (Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), _) => drop(self.sender.read_secrets()),
            _ => {}
        }
        self.recorder.end(planned, now, &attempt);
        (self.observer)(Event::Ended { shape: planned.shape, attempt: &attempt });
        (self.observer)(Event::InFlight(self.recorder.in_flight()));
    }

    /// Records a reading of the server and its GPUs.
    pub(crate) fn take(&mut self, reading: &Reading, now: Duration) {
        // The server's gauges are a little old, so they may still hold requests of ours that have ended.
        let ours = std::mem::replace(&mut self.state.recent_in_flight, self.recorder.in_flight());
        if let Some((policy, epoch)) = &mut self.hold_back {
            policy.observe(epoch.elapsed(), &reading.server, ours);
        }
        self.lives.add(&reading.server);
        self.recorder.server(now, &reading.server);
        self.recorder.gpus(now, &reading.gpus);
        (self.observer)(Event::Server(&reading.server));
        (self.observer)(Event::Gpus(&reading.gpus));
    }
}

enum Woken {
    Ended(Result<(Planned, Answer), JoinError>),
    Due(Option<(Planned, Order)>),
    Read(Reading),
    LastStage,
    Beat,
}
