//! Rounds against one target, one run at a time.

mod answers;
mod events;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use infercanary_io::Error;
use infercanary_model::{
    Pattern, Summary,
    config::Sleeps,
    lease::Lease,
    schedule::{SEEDS, seed_of_round},
    text,
};
use infercanary_probe::Probe;
use tokio::time::{sleep, sleep_until};

use self::events::observe;
use crate::{
    live::LivePattern,
    lock, now,
    state::{Activity, Entry},
    store::{Part, Store},
    tails::Tails,
};

/// Between looks at a target that is down or refuses us.
const RETRY: Duration = Duration::from_secs(5);
/// Between two savings of a target's tails.
const SAVE_TAILS: Duration = Duration::from_secs(1800);

pub(crate) struct Worker {
    pub entry: Arc<Entry>,
    pub probe: Probe,
    pub store: Store,
    pub stagger: Stagger,
    pub tails_saved: Option<Instant>,
}

/// Keeps the targets of one exporter from sending at the same moments.
#[derive(Clone, Copy)]
pub(crate) struct Stagger {
    /// Before its first round.
    pub wait: Duration,
    /// Its place within the interval between rounds, from 0 to 1.
    pub phase: f64,
}

impl Worker {
    /// Never returns. Dropping it abandons the run in progress, which is then not published.
    pub(crate) async fn work(mut self) {
        let entry = self.entry.clone();
        self.restore().await;
        if !entry.plan.target.on_demand {
            return self.on_schedule().await;
        }
        loop {
            entry.update(|status| {
                (status.activity, status.up, status.problem) = (Activity::Unleased, None, None);
                status.unfit.clear();
            });
            let lease = entry.lease_slot.taken().await;
            tokio::select! {
                () = entry.lease_slot.ended(&lease.holder) => {}
                () = self.on_demand(&lease) => {}
            }
            self.end_run();
        }
    }

    /// Takes up what an earlier process stored, unless a reload has handed on what is newer.
    async fn restore(&self) {
        let Entry { plan, tails, .. } = &*self.entry;
        if lock(tails).is_none() {
            let (budget, stored) = tokio::join!(
                self.store.load(&plan.target, Part::Budget),
                self.store.load(&plan.target, Part::Tails)
            );
            self.entry.update(|status| status.budget = budget);
            *lock(tails) = Some(stored);
        }
        self.change_tails(|tails| tails.keep_only(&plan.patterns));
    }

    fn change_tails(&self, change: impl FnOnce(&mut Tails)) {
        let mut tails = lock(&self.entry.tails);
        change(tails.get_or_insert_default());
        let judged = tails.get_or_insert_default().judged().into();
        self.entry.update(|status| status.tails = judged);
    }

    async fn on_schedule(&mut self) {
        let (entry, mut has_slept) = (self.entry.clone(), false);
        let target = &entry.plan.target;
        sleep(self.stagger.wait).await;
        // Every target has its first round soon, and then moves to its own place.
        let mut delay = target.interval().mul_f64(self.stagger.phase).saturating_sub(self.stagger.wait);
        loop {
            let seed = entry.update(|status| seed_of_round(status.rounds));
            self.afford(entry.plan.round_tokens[seed as usize]).await;
            let next_round = Instant::now() + target.interval() + std::mem::take(&mut delay);
            if let Some(sleeps) = target.sleeps {
                self.wake(sleeps, has_slept).await;
            }
            entry.update(|status| status.rounds += 1);
            self.round(seed).await;
            if self.tails_saved.is_none_or(|saved| saved.elapsed() > SAVE_TAILS) {
                let tails = lock(&entry.tails).clone();
                self.store.save(target, Part::Tails, &tails).await;
                self.tails_saved = Some(Instant::now());
            }
            if self.are_answers_due() {
                self.answers().await;
            }
            if target.sleeps.is_some() {
                entry.update(|status| status.activity = Activity::Silent);
                sleep_until(next_round.max(Instant::now() + entry.plan.silence()).into()).await;
                has_slept = true;
            }
            // Otherwise a target that has come back would read as down until its next round.
            while Instant::now() + RETRY < next_round && entry.update(|status| status.problem.is_some()) {
                sleep(RETRY).await;
                let _ = self.prepare(&entry.plan.patterns[0]).await;
            }
            sleep_until(next_round.into()).await;
        }
    }

    async fn on_demand(&mut self, lease: &Lease) {
        let entry = self.entry.clone();
        let mut target = entry.plan.target.clone();
        if let Some(preview) =
            lease.pull_request.and_then(|number| target.clone().for_pull_request(number).ok())
        {
            target = preview;
        }
        // A target that tells its own revision is believed over the gate.
        target.revision = target.revision_url.is_none().then(|| lease.revision.clone());
        target.calibration = target.calibration.or(lease.calibration);
        self.probe.retarget(target);
        entry.lease_slot.report(|progress| progress.origin = self.probe.driver.origin.clone());
        for round in 0_u64.. {
            entry.update(|status| status.activity = Activity::Waiting);
            let seed = entry.lease_slot.next_seed().await % SEEDS;
            if round == 0 {
                self.await_target(&entry.plan.patterns[0]).await;
                self.answers().await;
            }
            self.afford(entry.plan.round_tokens[seed as usize]).await;
            self.round(seed).await;
            entry.lease_slot.report(|progress| progress.rounds += 1);
        }
    }

    async fn afford(&self, tokens: u64) {
        let plan = &self.entry.plan;
        let Some(daily) = plan.budget else { return };
        // Booked on a copy, so that a reload during the wait does not charge for a round never sent.
        let mut budget = self.entry.update(|status| status.budget);
        let wait = budget.book(now(), tokens, daily);
        if !wait.is_zero() {
            tracing::info!(
                "{}: the next round waits {:.0} s for its token budget",
                plan.target.name,
                wait.as_secs_f64()
            );
            self.entry.update(|status| status.activity = Activity::OverBudget);
            sleep(wait).await;
        }
        self.entry.update(|status| status.budget = budget);
        self.store.save(&plan.target, Part::Budget, &budget).await;
    }

    /// The first waking is not a cold start, as nothing shows that the server was asleep.
    async fn wake(&mut self, sleeps: Sleeps, has_slept: bool) {
        let entry = &self.entry;
        let woke = self.probe.wake(sleeps.timeout, &mut |event| observe(entry, None, event)).await;
        if let (Ok(woke), true) = (woke, has_slept) {
            entry.cold_starts.add(woke.is_some(), 1);
            entry.update(|status| {
                status.cold_start_seconds = Some(woke.unwrap_or(sleeps.timeout).as_secs_f64())
            });
        }
    }

    async fn round(&mut self, seed: u32) {
        let (entry, mut ran) = (self.entry.clone(), false);
        entry.update(|status| status.activity = Activity::Waiting);
        for (pattern, live) in entry.plan.patterns.iter().zip(&entry.live) {
            // The run ends no sooner than its stages, by when the summary before it has been up long enough.
            let lead = entry.plan.hold.saturating_sub(pattern.duration().unwrap_or_default());
            if let Some(published) =
                entry.update(|status| status.last_runs.get(&pattern.name).map(|run| run.at))
            {
                sleep_until((published + lead).into()).await;
            }
            self.await_target(pattern).await;
            if self.fits(pattern) {
                ran |= self.run(pattern, live, seed).await;
            }
        }
        if !ran {
            sleep(RETRY).await;
        }
    }

    /// Waits while traffic would say nothing about the server.
    async fn await_target(&mut self, pattern: &Pattern) {
        loop {
            match self.prepare(pattern).await {
                Ok(()) => return,
                // An outage is measured like anything else, but a preview is still being deployed.
                Err(Error::Unreachable { .. } | Error::Exhausted) if !self.entry.plan.target.on_demand => {
                    return;
                }
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    async fn prepare(&mut self, pattern: &Pattern) -> Result<(), Error> {
        let entry = &self.entry;
        let prepared = self.probe.prepare(pattern.timeout, &mut |event| observe(entry, None, event)).await;
        let prepared = prepared.and_then(|()| self.probe.check_started());
        self.note(prepared.as_ref().err());
        prepared
    }

    /// Publishes a problem or its end, and logs it once.
    fn note(&self, error: Option<&Error>) {
        let (name, problem) = (&self.entry.plan.target.name, error.map(Error::to_string));
        let is_own = matches!(error, Some(Error::Settings(_) | Error::Exhausted));
        self.entry
            .lease_slot
            .report(|progress| (progress.problem, progress.is_own_problem) = (problem.clone(), is_own));
        let before = self.entry.update(|status| {
            // A server that lists its models but serves nothing stays down until it serves.
            let is_news = problem.is_some() || status.problem.is_some() || status.up.is_none();
            if is_news && error != Some(&Error::Exhausted) {
                status.up = Some(problem.is_none());
            }
            std::mem::replace(&mut status.problem, problem.clone())
        });
        match problem {
            Some(problem) if before.as_ref() != Some(&problem) => tracing::error!("{name}: {problem}"),
            None if before.is_some() => tracing::info!("{name}: it answers again"),
            _ => {}
        }
    }

    fn fits(&self, pattern: &Pattern) -> bool {
        let Err(error) = self.probe.check_fit(pattern) else {
            self.entry.update(|status| status.unfit.remove(&pattern.name));
            return true;
        };
        if self.entry.update(|status| status.unfit.insert(pattern.name.clone(), error.to_string())).is_none()
        {
            tracing::error!("{}: {error}", self.entry.plan.target.name);
        }
        false
    }

    async fn run(&mut self, pattern: &Pattern, live: &LivePattern, seed: u32) -> bool {
        let entry = self.entry.clone();
        entry.update(|status| {
            (status.activity, status.running) = (Activity::Running, Some(pattern.name.clone()))
        });
        let run = self.probe.run(pattern, seed, &mut |event| observe(&entry, Some(live), event)).await;
        self.end_run();
        let Ok(run) = run.inspect_err(|error| self.note(Some(error))) else { return false };
        // Each lease of an on-demand target is of another server.
        if !entry.plan.target.on_demand {
            self.change_tails(|tails| tails.add(&run));
        }
        let summary = run.summary;
        log(&summary);
        live.runs.add(summary.invalid_reason, 1);
        if summary.valid {
            entry.update(|status| status.up = Some(summary.outcomes.ok > 0));
        }
        entry.lease_slot.report(|progress| progress.last_ended = Some(summary.ended));
        entry.publish(summary.into());
        true
    }

    fn end_run(&self) {
        self.entry.live.iter().for_each(|live| live.set_in_flight(0));
        self.entry.update(|status| {
            (status.activity, status.running) = (Activity::Waiting, None);
            (status.server, status.gpus, status.own.in_flight) = Default::default();
        });
    }
}

fn log(summary: &Summary) {
    let Summary { target, pattern, offered, held_back, .. } = summary;
    match summary.invalid_reason {
        Some(reason) => tracing::warn!("{target}, {pattern}: the run is invalid. {}", reason.help()),
        None => {
            let delivery = summary.delivery.map_or("none".into(), text::percent);
            tracing::info!(
                "{target}, {pattern}: {delivery} of {offered} requests served, {held_back} held back"
            );
        }
    }
}
