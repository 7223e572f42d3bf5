//! How much a measure differs between two rounds of the same code.
//!
//! The logarithm of a latency is its true value, plus a term for the deployment, plus a term for the run.

use std::collections::BTreeSet;

use infercanary_model::{Summary, statistics::median};

use crate::{
    declared::Declared,
    history::{FEWEST_REPEATS, deployments},
    pairs::{Pair, Paired},
    rounds::observe,
};

/// The standard deviation of a calm latency between runs, where history does not tell.
const RUN_DEVIATION: f64 = 0.05;
/// The same between deployments.
const DEPLOYMENT_DEVIATION: f64 = 0.04;
/// Beside history, those two assumptions count as this many repeats.
const ASSUMED_REPEATS: f64 = 2.0;
/// The degrees of freedom that the prior is worth. History sets its scale but adds none: today may be noisier,
/// and a few repeats seldom hold a freeze of the machine.
pub(crate) const PRIOR_FREEDOM: f64 = 3.0;
/// A repeat counts as at most this many times the median one, so that one incident does not blunt the gate.
const MOST_OVER_MEDIAN: f64 = 4.0;

/// What is known of a measure's noise before its pairs are looked at.
pub(crate) struct Prior {
    /// The variance of the change in one pair.
    pub pair_variance: f64,
    /// The variance that deployments add to the mean change, however many pairs there are.
    pub lasting_variance: f64,
    pub learnt: bool,
}

impl Prior {
    /// `lasting` is the share of the deployments' variance that the pairs do not average out.
    pub(crate) fn of<'a>(measure: &Declared<'a>, lasting: f64) -> Self {
        let patterns = BTreeSet::from_iter(measure.cells.iter().map(|cell| cell.paired.pattern)).len();
        let assumed = |deviation: f64| 2.0 * (measure.sensitivity * deviation).powi(2);
        let (assumed_runs, assumed_deployments) =
            (assumed(RUN_DEVIATION) / patterns as f64, assumed(DEPLOYMENT_DEVIATION));
        let learn = |assumed: f64, repeats: fn(&'a Paired<'a>) -> &'a [Pair<'a>]| {
            let rounds = observe(measure.statistic, &measure.cells, repeats);
            let sizes: Vec<_> = rounds.iter().map(|round| round.change().abs()).collect();
            let most =
                MOST_OVER_MEDIAN * median(sizes.iter().copied()).filter(|_| sizes.len() >= FEWEST_REPEATS)?;
            let squares: f64 = sizes.iter().map(|size| size.min(most).powi(2)).sum();
            Some((ASSUMED_REPEATS * assumed + squares) / (ASSUMED_REPEATS + sizes.len() as f64))
        };
        let within = learn(assumed_runs, |paired| &paired.repeats.within_a_deployment);
        let across = learn(assumed_runs + assumed_deployments, |paired| &paired.repeats.across_restarts);
        let (pair_variance, deployments) = match (within, across) {
            (None, None) => (assumed_runs + (1.0 - lasting) * assumed_deployments, assumed_deployments),
            (Some(runs), None) => (runs + (1.0 - lasting) * assumed_deployments, assumed_deployments),
            // Repeats across restarts hold both terms, so they bound the deployments' from above.
            (within, Some(both)) => {
                let beyond_runs = both - within.unwrap_or(assumed_runs);
                (
                    lasting * within.unwrap_or(both) + (1.0 - lasting) * both,
                    assumed_deployments.max(beyond_runs).min(both),
                )
            }
        };
        Self { pair_variance, lasting_variance: lasting * deployments, learnt: across.or(within).is_some() }
    }
}

/// The share of the variance between deployments that stays in the mean change: 0 where both sides restart
/// for every round, and 1 with one deployment a side.
pub(crate) fn lasting_share(patterns: &[Paired<'_>]) -> f64 {
    let Some(paired) = patterns.iter().max_by_key(|paired| paired.count) else { return 1.0 };
    let (baseline, candidate, pairs) = (paired.baseline(), paired.candidate(), paired.count as f64);
    let ends_before = |a: &[&Summary], b: &[&Summary]| {
        a.last().zip(b.first()).is_none_or(|(last, first)| last.ended <= first.ended)
    };
    // Machines drift from day to day, which no restart averages out.
    if paired.count < 2 || ends_before(&baseline, &candidate) || ends_before(&candidate, &baseline) {
        return 1.0;
    }
    let share = |runs: &[&Summary]| ((pairs / deployments(runs) - 1.0) / (pairs - 1.0)).max(0.0);
    share(&baseline).midpoint(share(&candidate))
}
