//! Pairs from a candidate that is leased from the exporter, and a baseline in Prometheus.

mod client;

use std::{
    ops::ControlFlow::{self, Break, Continue},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use indicatif::HumanDuration;
use infercanary_io::{say, unix_seconds};
use infercanary_judge::{Stop, Verdict, next_seeds};
use infercanary_model::{
    config::Address,
    lease::{Lease, Progress},
};
use tokio::time::sleep;

use self::client::LeaseClient;
use crate::{
    measure::{Pairs, stopped, until_decided},
    stored::Stored,
};

/// How late a finished run may show in the store, beyond a few scrapes.
const INGESTION: Duration = Duration::from_secs(60);

/// Leases the candidate, and asks for rounds until the judge can decide.
pub async fn measure(
    stored: &mut Stored<'_>,
    exporter: &Address,
    pull_request: Option<u64>,
    start_timeout: Duration,
) -> Result<Verdict> {
    let gate = &stored.config.gate;
    let mut leased = Leased {
        client: LeaseClient::new(exporter, stored.candidate.label)?,
        lease: Lease {
            holder: format!("{:032x}", rand::random::<u128>()),
            revision: stored.candidate.revision.clone().unwrap_or_default(),
            pull_request,
            seeds: Vec::new(),
            calibration: None,
            did_not_start: false,
        },
        stored,
        start_timeout,
        started: Instant::now(),
        said: None,
    };
    leased.stored.read().await?;
    leased.lease.calibration = leased.stored.baseline.calibration();
    let verdict = match leased.catch_up().await {
        Ok(Continue(())) => until_decided(&mut leased, gate).await,
        Ok(Break(verdict)) => Ok(verdict),
        Err(error) => Err(error),
    };
    if let Err(error) = leased.client.release(&leased.lease).await
        && verdict.is_ok()
    {
        tracing::warn!("the lease was not released: {error}");
    }
    verdict
}

struct Leased<'a, 'b> {
    stored: &'a mut Stored<'b>,
    client: LeaseClient,
    lease: Lease,
    start_timeout: Duration,
    started: Instant,
    /// The last reason for waiting, which is not said twice.
    said: Option<String>,
}

impl Pairs for Leased<'_, '_> {
    fn verdict(&self, out_of_time: bool) -> Result<Verdict> {
        self.stored.verdict(out_of_time)
    }

    fn time_with_next_pair(&self) -> Duration {
        self.started.elapsed().saturating_add(self.round_time())
    }

    async fn add_pair(&mut self, to_go: usize) -> Result<ControlFlow<Verdict, bool>> {
        let seed = next_seeds(&self.stored.case(false)).first().copied();
        if let Some(seed) = seed {
            self.lease.seeds.push(seed);
            let left = HumanDuration(self.round_time().saturating_mul(to_go as u32));
            say(format_args!("round {}, about {left} left", self.lease.seeds.len()));
        } else if self.verdict(false)?.more_pairs_could_help() && self.baseline_is_live() {
            self.wait(Some("the baseline has no unused round yet".into())).await;
        } else {
            return self.stop(Stop::NoPartner).map(Break);
        }
        Ok(self.catch_up().await?.map_continue(|()| seed.is_some()))
    }
}

impl Leased<'_, '_> {
    /// Holds the lease until every round that it asks for is in the store.
    async fn catch_up(&mut self) -> Result<ControlFlow<Verdict>> {
        let (mut problem_since, mut finished_since) = (None, None);
        loop {
            if self.stored.baseline.missing.is_some() {
                return self.verdict(false).map(Break);
            }
            if self.started.elapsed() > self.stored.config.gate.time_limit {
                return self.stop(Stop::TimeLimit).map(Break);
            }
            let Some(progress) = self.client.claim(&self.lease).await? else {
                self.wait(Some("another gate holds the target".into())).await;
                continue;
            };
            if self.stored.patterns.is_empty() {
                self.stored.patterns.clone_from(&progress.patterns);
            }
            if has_lasted(&mut problem_since, progress.problem.is_some(), self.start_timeout) {
                let problem = progress.problem.unwrap_or_default();
                ensure!(!progress.is_own_problem, "the exporter cannot measure: {problem}");
                self.lease.did_not_start = true;
                return Ok(Break(Verdict::did_not_start(self.stored.candidate.label, &problem)));
            }
            if progress.rounds >= self.lease.seeds.len() {
                self.stored.read().await?;
                if self.is_stored(&progress) {
                    for side in [&mut self.stored.baseline, &mut self.stored.candidate] {
                        self.client
                            .answers(side.label)
                            .await?
                            .into_iter()
                            .for_each(|whole| side.complete(whole));
                    }
                    return Ok(Continue(()));
                }
                if has_lasted(&mut finished_since, true, self.scrapes() + INGESTION) {
                    return self.stop(Stop::NotInPrometheus).map(Break);
                }
            }
            self.wait(progress.problem).await;
        }
    }

    async fn wait(&mut self, why: Option<String>) {
        if let Some(why) = why.as_ref().filter(|_| why != self.said) {
            say(format_args!("waiting: {why}"));
        }
        self.said = why;
        sleep((self.stored.config.scrape_interval / 2).min(Duration::from_secs(5))).await;
    }

    fn stop(&self, why: Stop) -> Result<Verdict> {
        Ok(stopped(self.verdict(false)?, why))
    }

    fn is_stored(&self, progress: &Progress) -> bool {
        let runs = || self.stored.candidate.runs.iter().filter(|run| run.origin == progress.origin);
        // Some stores keep only twelve digits of the time.
        progress.last_ended.is_none_or(|ended| runs().any(|run| run.ended > ended - 0.1))
    }

    /// The time in which a published run is sure to be scraped.
    fn scrapes(&self) -> Duration {
        self.stored.config.scrape_interval * 4
    }

    /// The length of the baseline's latest round.
    fn round_time(&self) -> Duration {
        let round = self
            .stored
            .baseline
            .runs
            .iter()
            .rev()
            .filter(|run| run.answers.is_none())
            .take(self.stored.patterns.len());
        Duration::try_from_secs_f64(round.map(|run| run.duration).sum()).unwrap_or_default()
    }

    fn baseline_is_live(&self) -> bool {
        let patience = 2.0 * self.round_time().as_secs_f64() + self.scrapes().as_secs_f64() + 5.0;
        self.stored.baseline.runs.last().is_some_and(|run| unix_seconds() - run.ended < patience)
    }
}

/// Whether something that `holds` now has done so for longer than `limit`. `since` keeps its beginning.
fn has_lasted(since: &mut Option<Instant>, holds: bool, limit: Duration) -> bool {
    *since = holds.then(|| since.unwrap_or_else(Instant::now));
    since.is_some_and(|since| since.elapsed() > limit)
}
