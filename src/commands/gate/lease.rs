//! Leases the candidate from the exporter, and asks for rounds until the judge can decide.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use indicatif::HumanDuration;
use infercanary_gate::{
    desk::Desk,
    judge::{OUT_OF_TIME, pairs_to_go, stopped},
    verdict::Verdict,
};
use infercanary_model::{
    config::Address,
    lease::{Lease, Progress},
};
use tokio::time::sleep;

use super::hearing::Hearing;
use crate::process;

/// How late a finished run may show in the store, beyond a few scrapes.
const INGESTION: Duration = Duration::from_secs(60);

pub(super) async fn measure(
    hearing: &mut Hearing<'_>,
    exporter: &Address,
    pull_request: Option<u64>,
    start_timeout: Duration,
) -> Result<Verdict> {
    let mut tenancy = Tenancy {
        desk: Desk::new(exporter, hearing.candidate.label)?,
        lease: Lease {
            holder: format!("{:032x}", rand::random::<u128>()),
            revision: hearing.candidate.revision.clone().unwrap_or_default(),
            pull_request,
            seeds: Vec::new(),
            did_not_start: false,
        },
        hearing,
        start_timeout,
        started: Instant::now(),
        problem_since: None,
        finished_since: None,
    };
    let verdict = tenancy.decide().await;
    if let Err(error) = tenancy.desk.release(&tenancy.lease).await
        && verdict.is_ok()
    {
        tracing::warn!("the lease was not released: {error}");
    }
    verdict
}

struct Tenancy<'a, 'b> {
    hearing: &'a mut Hearing<'b>,
    desk: Desk,
    lease: Lease,
    start_timeout: Duration,
    started: Instant,
    /// Since when the exporter cannot measure.
    problem_since: Option<Instant>,
    /// Since when the store lacks a round that the exporter has finished.
    finished_since: Option<Instant>,
}

/// What one look at the exporter comes to.
enum Step {
    Decided(Box<Verdict>),
    /// The lease asks for another round, of about this many that are still needed.
    Asked(usize),
    /// Nothing to do yet, for a reason that may be worth saying.
    Waiting(Option<String>),
}

impl From<Verdict> for Step {
    fn from(verdict: Verdict) -> Self {
        Self::Decided(Box::new(verdict))
    }
}

impl Tenancy<'_, '_> {
    async fn decide(&mut self) -> Result<Verdict> {
        let poll = (self.hearing.config.scrape_interval / 2).min(Duration::from_secs(5));
        let mut said = None;
        self.hearing.read().await?;
        loop {
            match self.step().await? {
                Step::Decided(verdict) => return Ok(*verdict),
                Step::Asked(rounds) => {
                    let left = self.round_time().saturating_mul(rounds as u32);
                    process::say(format_args!(
                        "round {}, about {} left",
                        self.lease.seeds.len(),
                        HumanDuration(left)
                    ));
                }
                Step::Waiting(why) => {
                    if let Some(why) = why.as_ref().filter(|_| why != said) {
                        process::say(format_args!("waiting: {why}"));
                    }
                    said = why;
                    sleep(poll).await;
                }
            }
        }
    }

    async fn step(&mut self) -> Result<Step> {
        if self.hearing.baseline.missing.is_some() {
            return Ok(self.hearing.verdict()?.into());
        }
        if self.started.elapsed() > self.hearing.config.gate.time_limit {
            return self.stop(OUT_OF_TIME);
        }
        let Some(progress) = self.desk.claim(&self.lease).await? else {
            return Ok(Step::Waiting(Some("another gate holds the target".into())));
        };
        if self.hearing.patterns.is_empty() {
            self.hearing.patterns.clone_from(&progress.patterns);
        }
        if has_lasted(&mut self.problem_since, progress.problem.is_some(), self.start_timeout) {
            let problem = progress.problem.unwrap_or_default();
            ensure!(!progress.is_own_problem, "the exporter cannot measure: {problem}");
            self.lease.did_not_start = true;
            return Ok(Verdict::did_not_start(self.hearing.candidate.label, &problem).into());
        }
        if progress.rounds < self.lease.seeds.len() {
            return Ok(Step::Waiting(progress.problem));
        }
        self.hearing.read().await?;
        let (is_stored, patience) = (self.is_stored(&progress), self.scrapes() + INGESTION);
        if has_lasted(&mut self.finished_since, !is_stored, patience) {
            return self
                .stop("The exporter finished a round that Prometheus does not show under this revision.");
        }
        if is_stored { self.next_round() } else { Ok(Step::Waiting(None)) }
    }

    /// Asks for another round, if one is wanted and the baseline has a partner for it.
    fn next_round(&mut self) -> Result<Step> {
        let verdict = self.hearing.verdict()?;
        let (undecided, gate) = (verdict.more_pairs_could_help(), &self.hearing.config.gate);
        let with_the_next = self.started.elapsed().saturating_add(self.round_time());
        let rounds = match pairs_to_go(verdict, gate, self.lease.seeds.len(), with_the_next) {
            ControlFlow::Break(verdict) => return Ok(verdict.into()),
            ControlFlow::Continue(rounds) => rounds,
        };
        match self.hearing.next_seed() {
            Some(seed) => {
                self.lease.seeds.push(seed);
                Ok(Step::Asked(rounds))
            }
            None if undecided && self.baseline_is_live() => {
                Ok(Step::Waiting(Some("the baseline has no unused round yet".into())))
            }
            None => self.stop("The baseline has no unused round to pair with."),
        }
    }

    fn stop(&self, why: &str) -> Result<Step> {
        Ok(stopped(self.hearing.verdict()?, why).into())
    }

    fn is_stored(&self, progress: &Progress) -> bool {
        let runs = || self.hearing.candidate.runs.iter().filter(|run| run.origin == progress.origin);
        // Some stores keep only twelve digits of the time.
        progress.last_ended.is_none_or(|ended| runs().any(|run| run.ended > ended - 0.1))
    }

    /// The time in which a published run is sure to be scraped.
    fn scrapes(&self) -> Duration {
        self.hearing.config.scrape_interval * 4
    }

    /// The length of the baseline's latest round.
    fn round_time(&self) -> Duration {
        let round = self.hearing.baseline.runs.iter().rev().take(self.hearing.patterns.len());
        Duration::try_from_secs_f64(round.map(|run| run.duration).sum()).unwrap_or_default()
    }

    fn baseline_is_live(&self) -> bool {
        let patience = 2.0 * self.round_time().as_secs_f64() + self.scrapes().as_secs_f64() + 5.0;
        self.hearing.baseline.runs.last().is_some_and(|run| process::now() - run.ended < patience)
    }
}

/// Whether something that `holds` now has done so for longer than `limit`. `since` keeps its beginning.
fn has_lasted(since: &mut Option<Instant>, holds: bool, limit: Duration) -> bool {
    *since = holds.then(|| since.unwrap_or_else(Instant::now));
    since.is_some_and(|since| since.elapsed() > limit)
}
