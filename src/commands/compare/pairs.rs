//! Measures pairs until the judge can decide.

use std::{ops::ControlFlow, time::Instant};

use anyhow::{Result, bail};
use infercanary_gate::{
    judge::{Case, FEWEST_PAIRS, Side, judge, pairs_to_go},
    verdict::Verdict,
};
use infercanary_model::{
    config::Config, pattern::Pattern, run::Run, schedule::seed_of_round, summary::Summary,
};
use infercanary_probe::files::RunFile;

use super::contender::{Contender, NotStarted};
use crate::{conclusion::Judged, measure, process, progress::Progress};

const BASELINE: usize = 0;
const CANDIDATE: usize = 1;

/// A comparison that is ready to be measured.
pub struct Comparison<'a> {
    pub config: &'a Config,
    /// The baseline and the candidate.
    pub sides: [Contender; 2],
    pub history: Vec<Summary>,
    pub out: Option<RunFile>,
}

impl Comparison<'_> {
    pub async fn decide(mut self) -> Result<Judged> {
        let mut runs = Vec::new();
        let verdict = self.measure(&mut runs).await?;
        Ok(Judged { verdict, runs })
    }

    async fn measure(&mut self, runs: &mut Vec<Run>) -> Result<Verdict> {
        let (started, patterns) =
            (Instant::now(), self.config.patterns_for(self.sides[BASELINE].probe.target()));
        for side in &mut self.sides {
            side.check_if_running(&patterns).await?;
        }
        let (first_round, mut pair, mut to_go) = (self.sides[CANDIDATE].next_round(), 0, FEWEST_PAIRS);
        loop {
            let seed = seed_of_round(first_round + pair as u64);
            let mut progress = Progress::new(&patterns, 2 * to_go);
            pair += 1;
            // Whatever drifts over time then falls on both sides alike.
            for index in if pair % 2 == 1 { [BASELINE, CANDIDATE] } else { [CANDIDATE, BASELINE] } {
                let side = &mut self.sides[index];
                let _server = match side.deploy(&patterns).await? {
                    Ok(server) => server,
                    Err(NotStarted(log)) if index == BASELINE => {
                        return self.without_baseline(&patterns, log).await;
                    }
                    Err(NotStarted(log)) => return self.without_candidate(&patterns[0], seed, &log),
                };
                let title = format!("pair {pair}, {}", side.label);
                let finished = |mut run: Run| {
                    if run.summary.identity.deployment.is_empty() {
                        run.summary.identity.deployment.clone_from(&side.deployment);
                    }
                    self.out.iter_mut().try_for_each(|out| out.append(&run))?;
                    side.runs.push(run.summary.clone());
                    runs.push(run);
                    Ok(())
                };
                measure::round(&mut side.probe, &patterns, seed, (&mut progress, &title), finished).await?;
            }
            let with_the_next = started.elapsed().mul_f64(1.0 + 1.0 / pair as f64);
            to_go = match pairs_to_go(self.judge(&patterns, None), &self.config.gate, pair, with_the_next) {
                ControlFlow::Break(verdict) => return Ok(verdict),
                ControlFlow::Continue(pairs) => pairs,
            };
        }
    }

    fn without_candidate(&mut self, pattern: &Pattern, seed: u32, log: &str) -> Result<Verdict> {
        let Contender { label, probe, .. } = &self.sides[CANDIDATE];
        let record =
            Summary::failed_start(probe.target(), pattern, probe.revision(), seed, process::now()).into();
        self.out.iter_mut().try_for_each(|out| out.append(&record))?;
        Ok(Verdict::did_not_start(label, log))
    }

    /// A candidate that starts may be the baseline's repair, which must get a verdict that can be accepted.
    /// If neither starts, the fault is more likely in the command or the machine.
    async fn without_baseline(&mut self, patterns: &[Pattern], log: String) -> Result<Verdict> {
        let [baseline, candidate] = &mut self.sides;
        let label = &baseline.label;
        if candidate.deployment.is_empty() && candidate.deploy(patterns).await?.is_err() {
            bail!("the baseline's server ({label}) did not start, and neither did the candidate's:\n{log}");
        }
        let why = format!(
            "The baseline's server ({label}) did not start. The candidate's did, but cannot be compared with it. \
             If this change is the repair, accept it."
        );
        Ok(Verdict { log_tail: Some(log), ..self.judge(patterns, Some(&why)) })
    }

    fn judge(&self, patterns: &[Pattern], no_baseline: Option<&str>) -> Verdict {
        let [baseline, candidate] = self.sides.each_ref().map(Contender::side);
        judge(&Case {
            baseline: Side { missing: no_baseline, ..baseline },
            candidate,
            history: &self.history,
            config: self.config,
            patterns: &patterns.iter().map(|pattern| pattern.name.clone()).collect::<Vec<_>>(),
            now: process::now(),
        })
    }
}
