//! The driver's wire over real sockets and real time.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use infercanary_io::{Error, unix_seconds};
use infercanary_model::{
    Attempt, Driver, Ending, Input, Pattern, Planned, Reading, Reason, ServerInfo, Wire, config::Target, text,
};
use tokio::{
    task::JoinSet,
    time::{Interval, MissedTickBehavior, interval, sleep_until},
};

use crate::{
    monitor::{Monitor, Watcher},
    pacer::{Exchange, Pacer},
    request::Sender,
    writer::{Writer, Written},
};

/// Time for the pacer's thread to start and write the first prompt.
const HEAD_START: Duration = Duration::from_millis(10);
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(crate) struct Sockets<'a> {
    target: Target,
    pattern: &'a Pattern,
    monitor: &'a Monitor,
    sender: Arc<Sender>,
    start: Instant,
    pacer: Pacer,
    first_reading: Option<Reading>,
    watcher: Watcher,
    heartbeat: Interval,
    requests: JoinSet<(Planned, Attempt, Option<Exchange>)>,
    /// That of the request which ended last, if a turn may follow it.
    exchange: Option<Exchange>,
    logged: HashSet<Reason>,
}

impl<'a> Sockets<'a> {
    pub(crate) async fn open(
        driver: &Driver,
        monitor: &'a Monitor,
        writer: Writer,
        (pattern, seed): (&'a Pattern, u32),
    ) -> Result<Self, Error> {
        LazyLock::force(&EPOCH);
        let sender = Arc::new(Sender::new(&driver.target)?);
        let (first_reading, watcher) = monitor.watch(pattern.sample_interval()).await;
        let start = Instant::now() + HEAD_START;
        let mut heartbeat = interval(driver.beat());
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            target: driver.target.clone(),
            pattern,
            monitor,
            sender,
            start,
            pacer: Pacer::start(pattern.clone(), seed, start, writer)?,
            first_reading: Some(first_reading),
            watcher,
            heartbeat,
            requests: JoinSet::new(),
            exchange: None,
            logged: HashSet::new(),
        })
    }

    fn ended(
        &mut self,
        (planned, attempt, exchange): (Planned, Attempt, Option<Exchange>),
    ) -> Input<Written> {
        self.exchange = exchange;
        if let Ending::Error(reason) = attempt.ending
            && self.logged.insert(reason)
        {
            let (target, pattern) = (&self.target.name, &self.pattern.name);
            match self.pattern.shapes[planned.shape].prompts.as_ref().zip(planned.prompt) {
                Some((prompts, index)) => {
                    let said = text::without_quotes(&attempt.detail, &prompts.all()[index].body(None));
                    tracing::warn!(
                        "{target}, {pattern}: request {} of `prompts` failed ({reason}): {said}",
                        index + 1
                    );
                }
                None => {
                    tracing::warn!("{target}, {pattern}: a request failed ({reason}): {}", attempt.detail)
                }
            }
        }
        if matches!(attempt.status, Some(401 | 403)) {
            // A key that cannot be read just now leaves the old one in place, and its failures are counted.
            let _ = self.sender.read_secrets();
        }
        Input::Ended(planned, attempt)
    }
}

impl Wire for Sockets<'_> {
    type Request = Written;

    fn clock(&self) -> (Duration, Duration) {
        (self.start - *EPOCH, EPOCH.elapsed())
    }

    fn unix_seconds(&self) -> f64 {
        unix_seconds()
    }

    async fn next(&mut self, due: bool, last_stage: bool) -> Input<Written> {
        if let Some(reading) = self.first_reading.take() {
            return Input::Read(reading);
        }
        let stages_end = self.start + self.pattern.duration().unwrap_or_default();
        // Endings come first, so that a slot that is free is never counted as taken.
        tokio::select! {
            biased;
            Some(ended) = self.requests.join_next() => {
                self.ended(ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
            }
            next = self.pacer.next(), if due => Input::Due(next),
            Some(reading) = self.watcher.readings.recv() => Input::Read(reading),
            () = sleep_until(stages_end.into()), if last_stage && !due => Input::LastStage,
            _ = self.heartbeat.tick() => Input::Beat,
        }
    }

    fn send(&mut self, planned: Planned, Written { request, history }: Written) {
        let (sender, due, timeout) = (self.sender.clone(), self.start + planned.at, self.pattern.timeout);
        self.requests.spawn(async move {
            let (attempt, transcript) = sender.send(request, due, timeout).await;
            (planned, attempt, transcript.map(|reply| (history, reply)))
        });
    }

    fn follow(&mut self, next: Planned) {
        self.pacer.follow(next, self.exchange.take().expect("a request with a later turn keeps its reply"));
    }

    async fn close(self) -> (Reading, Option<ServerInfo>) {
        drop(self.watcher);
        let (reading, server) = tokio::join!(self.monitor.read(), self.monitor.info(&self.target));
        (reading, server.ok())
    }
}
