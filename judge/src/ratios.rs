//! The paired t test on a measure's log ratios, with its variance shrunk toward a prior.

use statrs::{
    distribution::{ContinuousCDF, Normal, StudentsT},
    statistics::Statistics,
};

use crate::{
    Estimate, Scope, Status,
    declared::Declared,
    rounds::{Observation, mean_change, observe, without_worst_run},
    sequential::{INTERVAL_LEVEL, Interval, Look},
    variance::{PRIOR_FREEDOM, Prior},
};

/// The one-sided level of the allowance for deployments. They are the same at every look and for every
/// measure, so it needs no correction for either.
const DEPLOYMENT_LEVEL: f64 = 0.005;
/// The share of pairs that a single shape's test leaves out at each end, as in Yuen's test. One freeze can hold
/// up most of a shape's few requests. The measures over all shapes leave out nothing.
const SHAPE_TRIM: f64 = 0.1;
/// One pair that is this many times worse than the margin is named, even where the others outweigh it.
const OUTLIER: f64 = 1.5;
/// An estimate of more pairs than this is no help to anyone.
const MOST_PAIRS_TO_GO: usize = 30;

struct TTest {
    change: f64,
    pair_variance: f64,
    prior: Prior,
    tolerance: f64,
    margin: f64,
    firm: bool,
}

impl TTest {
    /// The interval that `pairs` pairs of this mean and variance give.
    fn interval(&self, pairs: usize, look: Look) -> Interval {
        let t = StudentsT::new(0.0, 1.0, PRIOR_FREEDOM + pairs as f64 - 1.0).expect("the prior has freedom");
        let error = (self.pair_variance / pairs as f64).sqrt();
        let irreducible =
            -Normal::standard().inverse_cdf(DEPLOYMENT_LEVEL) * self.prior.lasting_variance.sqrt();
        let reach = |level: f64| (t.inverse_cdf(level) * error).hypot(irreducible);
        let (change, half_width) = (self.change, reach(INTERVAL_LEVEL));
        let significant = change > reach(look.level());
        let Self { tolerance, margin, firm, .. } = *self;
        Interval {
            change,
            low: change - half_width,
            high: change + half_width,
            significant,
            tolerance,
            margin,
            irreducible,
            firm,
        }
    }
}

/// Judges a measure, unless no pair has it.
pub(crate) fn estimate(measure: &Declared<'_>, lasting: f64, look: Look) -> Option<Estimate> {
    let Declared { statistic, allowance, .. } = *measure;
    let mut all = observe(statistic, &measure.cells, |paired| &paired.pairs);
    all.sort_by(|a, b| a.change().total_cmp(&b.change()));
    let trimmed = if measure.scope == Scope::Shape { (all.len() as f64 * SHAPE_TRIM) as usize } else { 0 };
    let rounds = &all[trimmed..all.len() - trimmed];
    let (mean, prior) =
        (Observation::mean(rounds.iter().map(|round| (1.0, *round)))?, Prior::of(measure, lasting));
    let (least, most) = (rounds.first()?.change(), rounds.last()?.change());
    let winsorized = all.iter().map(|round| round.change().clamp(least, most));
    let squares = winsorized.population_variance() * all.len() as f64;
    let test = TTest {
        change: statistic.direction() * mean.change(),
        pair_variance: (PRIOR_FREEDOM * prior.pair_variance + squares)
            / (PRIOR_FREEDOM + rounds.len() as f64 - 1.0),
        tolerance: allowance.tolerance.ln_1p().max(mean.timing_error),
        margin: allowance.margin.ln_1p().max(2.0 * mean.timing_error),
        firm: allowance.firm,
        prior,
    };
    // One freeze of the machine can fill a short run. So one run decides only where it is all that a round has.
    let is_confirmed = without_worst_run(statistic, &measure.cells)
        .map_or(measure.scope != Scope::Shape, |rest| rest > test.tolerance / 2.0);
    let interval = test.interval(rounds.len(), look);
    let interval = Interval { significant: interval.significant && is_confirmed, ..interval };
    let status = interval.status(look);
    let decides = |more: &usize| test.interval(rounds.len() + more, look).status(look) != Status::Open;
    let shown = |worsening: f64| (statistic.direction() * worsening).exp_m1();
    let worsening =
        |index: &usize| mean_change(statistic, &measure.cells[*index..=*index]).unwrap_or(f64::MIN);
    let cells = (0..measure.cells.len()).filter(|_| status <= Status::Open);
    Some(Estimate {
        before: mean.before.exp(),
        after: mean.after.exp(),
        learnt: test.prior.learnt,
        outlier: all
            .iter()
            .map(|round| statistic.direction() * round.change())
            .reduce(f64::max)
            .filter(|worst| *worst > test.margin + OUTLIER.ln())
            .map(shown),
        pairs_to_go: (1..=MOST_PAIRS_TO_GO).filter(|_| status == Status::Open && !look.last).find(decides),
        worst_cell: cells.max_by(|a, b| worsening(a).total_cmp(&worsening(b))).unwrap_or(0),
        ..Estimate::new(measure, status, interval, shown)
    })
}
