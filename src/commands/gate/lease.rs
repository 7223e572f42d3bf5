//! Leases the candidate from the exporter, and asks for rounds until the judge can decide.

use std::time::{Duration, Instant};

use anyhow::Result;
use infercanary_gate::{judge::FEWEST_PAIRS, verdict::Verdict};
use infercanary_model::{
    config::Address,
    lease::{Lease, Progress},
};
use tokio::time::sleep;

use super::{Hearing, desk::Desk};
use crate::process;

/// How late a finished run may show in the store, beyond a few scrapes.
const INGESTION: Duration = Duration::from_secs(60);

pub(super) async fn measure(
    hearing: &mut Hearing<'_>,
    exporter: &Address,
    pull_request: Option<u64>,
    start_timeout: Duration,
) -> Result<Verdict> {
    let revision = hearing.candidate.revision.clone().unwrap_or_default();
    let mut tenancy = Tenancy {
        desk: Desk::new(exporter, hearing.candidate.label)?,
        lease: Lease {
            holder: format!("{:032x}", rand::random::<u128>()),
            revision,
            pull_request,
            seeds: Vec::new(),
        },
        deadline: Instant::now() + hearing.config.gate.time_limit,
        poll: (hearing.config.scrape_interval / 2).min(Duration::from_secs(5)),
        start_timeout,
    };
    let verdict = tenancy.decide(hearing).await;
    tenancy.desk.release(&tenancy.lease).await;
    verdict
}

struct Tenancy {
    desk: Desk,
    lease: Lease,
    deadline: Instant,
    poll: Duration,
    start_timeout: Duration,
}

impl Tenancy {
    async fn decide(&mut self, hearing: &mut Hearing<'_>) -> Result<Verdict> {
        let (mut problem_since, mut finished_since, mut said) = (None, None, String::new());
        let mut say = |state: String| {
            if state != std::mem::replace(&mut said, state.clone()) {
                eprintln!("{state}");
            }
        };
        hearing.read().await?;
        let stop = loop {
            if hearing.baseline.missing.is_some() {
                return Ok(hearing.verdict());
            }
            if Instant::now() > self.deadline {
                break "Measuring stopped at gate.time_limit.";
            }
            let Some(progress) = self.desk.claim(&self.lease).await? else {
                say("waiting: another gate holds the target".into());
                sleep(self.poll).await;
                continue;
            };
            if hearing.patterns.is_empty() {
                hearing.patterns.clone_from(&progress.patterns);
            }
            problem_since = progress.problem.as_ref().map(|_| problem_since.unwrap_or_else(Instant::now));
            if let Some((problem, since)) = progress.problem.as_ref().zip(problem_since) {
                if since.elapsed() > self.start_timeout {
                    return Ok(Verdict::did_not_start(hearing.candidate.label, problem));
                }
                say(format!("waiting: {problem}"));
            }
            if progress.rounds >= self.lease.seeds.len() {
                hearing.read().await?;
                if is_stored(&progress, hearing) {
                    finished_since = None;
                    let verdict = hearing.verdict();
                    // Each call adds a round to what is stored, so that running it again is never a new draw.
                    if !self.lease.seeds.is_empty() && !verdict.more_pairs_could_help() {
                        return Ok(verdict);
                    }
                    if self.lease.seeds.len() >= hearing.config.gate.max_pairs {
                        break "Measuring stopped at gate.max_pairs.";
                    }
                    match hearing.next_seed() {
                        Some(seed) => {
                            self.lease.seeds.push(seed);
                            say(format!(
                                "round {}, {}",
                                self.lease.seeds.len(),
                                time_left(hearing, &verdict)
                            ));
                            continue;
                        }
                        None if verdict.more_pairs_could_help() && baseline_is_live(hearing) => {
                            say("waiting for the baseline's next round".into());
                        }
                        None => break "The baseline has no unused round to pair with.",
                    }
                } else if finished_since.get_or_insert_with(Instant::now).elapsed()
                    > hearing.config.scrape_interval * 4 + INGESTION
                {
                    break "The exporter finished a round that Prometheus does not show under this revision.";
                }
            }
            sleep(self.poll).await;
        };
        let mut verdict = hearing.verdict();
        verdict.notes.extend(verdict.more_pairs_could_help().then(|| stop.into()));
        Ok(verdict)
    }
}

fn is_stored(progress: &Progress, hearing: &Hearing<'_>) -> bool {
    // Some stores keep only twelve digits of the time.
    let is_last = |ended: f64| {
        hearing.candidate.runs.iter().any(|run| run.origin == progress.origin && run.ended > ended - 0.1)
    };
    progress.last_ended.is_none_or(is_last)
}

/// The seconds of the baseline's latest round.
fn round_seconds(hearing: &Hearing<'_>) -> f64 {
    hearing.baseline.runs.iter().rev().take(hearing.patterns.len()).map(|run| run.duration).sum()
}

fn baseline_is_live(hearing: &Hearing<'_>) -> bool {
    let patience = 2.0 * round_seconds(hearing) + (hearing.config.scrape_interval * 4).as_secs_f64() + 5.0;
    hearing.baseline.runs.last().is_some_and(|run| process::now() - run.ended < patience)
}

fn time_left(hearing: &Hearing<'_>, verdict: &Verdict) -> String {
    let rounds = verdict.more_pairs.unwrap_or(FEWEST_PAIRS.saturating_sub(verdict.pairs)).max(1);
    let left = Duration::try_from_secs_f64(round_seconds(hearing) * rounds as f64).unwrap_or_default();
    format!("about {} left", indicatif::HumanDuration(left))
}
