//! Measures pairs until the judge can decide.

use std::time::Instant;

use anyhow::{Result, bail};
use infercanary_gate::{
    judge::{Case, FEWEST_PAIRS, judge},
    verdict::Verdict,
};
use infercanary_model::{config::Config, run::Run, schedule::seed_of_round, summary::Summary};
use infercanary_probe::files::RunFile;

use super::contender::{Contender, NotStarted};
use crate::{conclusion::Judged, measure, process, progress::Progress};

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
        let (started, gate) = (Instant::now(), &self.config.gate);
        let patterns = self.config.patterns_for(self.sides[0].probe.target());
        let names: Vec<_> = patterns.iter().map(|pattern| pattern.name.clone()).collect();
        for side in &mut self.sides {
            side.check_if_running(&patterns).await?;
        }
        let first_round = self.sides[1].next_round();
        let (mut runs, mut planned_pairs) = (Vec::new(), FEWEST_PAIRS);
        for pair in 1.. {
            let seed = seed_of_round(first_round + pair as u64 - 1);
            let mut progress = Progress::new(&patterns, 2 * planned_pairs);
            // Whatever drifts over time then falls on both sides alike.
            for index in if pair % 2 == 1 { [0, 1] } else { [1, 0] } {
                let side = &mut self.sides[index];
                let _server = match side.deploy(&patterns).await? {
                    Ok(server) => server,
                    Err(NotStarted(log)) if index == 1 => {
                        let record = side.failed_start(&patterns[0], seed).into();
                        self.out.iter_mut().try_for_each(|out| out.append(&record))?;
                        return Ok(Judged { verdict: Verdict::did_not_start(&side.label, &log), runs });
                    }
                    Err(NotStarted(log)) => {
                        bail!("the baseline's server ({}) did not start:\n{log}", side.label)
                    }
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
            let mut verdict = self.judge(&names);
            let next_pair_ends = started.elapsed().mul_f64(1.0 + 1.0 / pair as f64);
            let limit = (pair >= gate.max_pairs)
                .then_some("max_pairs")
                .or((next_pair_ends > gate.time_limit).then_some("time_limit"));
            if !verdict.more_pairs_could_help() || limit.is_some() {
                let stopped_by = limit.filter(|_| verdict.more_pairs_could_help());
                verdict.notes.extend(stopped_by.map(|limit| format!("Measuring stopped at gate.{limit}.")));
                return Ok(Judged { verdict, runs });
            }
            planned_pairs = verdict
                .more_pairs
                .unwrap_or(FEWEST_PAIRS.saturating_sub(pair))
                .clamp(1, gate.max_pairs - pair);
        }
        unreachable!("the loop ends at max_pairs")
    }

    fn judge(&self, patterns: &[String]) -> Verdict {
        let [baseline, candidate] = self.sides.each_ref().map(Contender::side);
        judge(&Case {
            baseline,
            candidate,
            history: &self.history,
            config: self.config,
            patterns,
            now: process::now(),
        })
    }
}
