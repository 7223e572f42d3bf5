//! A measure's value in each pair of rounds.

use std::collections::BTreeMap;

use infercanary_model::Measure;

use crate::{
    Statistic,
    declared::Cell,
    pairs::{Pair, Paired},
};

/// What one pair of rounds gives a statistic: the mean logarithm of each side's values, and the client's
/// timing error as a share of the baseline's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Observation {
    pub before: f64,
    pub after: f64,
    pub timing_error: f64,
}

impl Observation {
    pub(crate) fn change(self) -> f64 {
        self.after - self.before
    }

    /// A weighted mean.
    pub(crate) fn mean(parts: impl IntoIterator<Item = (f64, Self)>) -> Option<Self> {
        let (mut weights, mut sum) = (0.0, Self::default());
        for (weight, part) in parts {
            weights += weight;
            sum.before += weight * part.before;
            sum.after += weight * part.after;
            sum.timing_error += weight * part.timing_error;
        }
        let Self { before, after, timing_error } = sum;
        (weights > 0.0).then(|| Self {
            before: before / weights,
            after: after / weights,
            timing_error: timing_error / weights,
        })
    }
}

/// One observation for each round that `pairs` gives the cells' patterns. Patterns weigh the same, and
/// within one, shapes weigh as their requests do.
pub(crate) fn observe<'a>(
    statistic: Statistic,
    cells: &[Cell<'a>],
    pairs: impl Fn(&'a Paired<'a>) -> &'a [Pair<'a>],
) -> Vec<Observation> {
    by_round(statistic, cells, pairs).into_values().filter_map(Observation::mean).collect()
}

/// Each round's runs, with their weights.
fn by_round<'a>(
    statistic: Statistic,
    cells: &[Cell<'a>],
    pairs: impl Fn(&'a Paired<'a>) -> &'a [Pair<'a>],
) -> BTreeMap<(u32, usize), Vec<(f64, Observation)>> {
    let mut rounds = BTreeMap::<_, Vec<_>>::new();
    for shapes in cells.chunk_by(|a, b| a.paired.pattern == b.paired.pattern) {
        for pair in pairs(shapes[0].paired) {
            let of_run =
                Observation::mean(shapes.iter().filter_map(|cell| of_cell(statistic, pair, cell.shape)));
            rounds.entry(pair.round).or_default().extend(of_run.map(|observation| (1.0, observation)));
        }
    }
    rounds
}

/// The mean worsening without the one run in which it is largest, if there is another.
pub(crate) fn without_worst_run(statistic: Statistic, cells: &[Cell<'_>]) -> Option<f64> {
    let runs = by_round(statistic, cells, |paired| &paired.pairs).into_values().flatten();
    let mut all: Vec<_> = runs.map(|(_, run)| statistic.direction() * run.change()).collect();
    all.sort_by(f64::total_cmp);
    all.pop();
    (!all.is_empty()).then(|| all.iter().sum::<f64>() / all.len() as f64)
}

/// The mean worsening of a statistic over the judged pairs, as a logarithm.
pub(crate) fn mean_change(statistic: Statistic, cells: &[Cell<'_>]) -> Option<f64> {
    let rounds = observe(statistic, cells, |paired| &paired.pairs).into_iter();
    Some(statistic.direction() * Observation::mean(rounds.map(|round| (1.0, round)))?.change())
}

fn of_cell(statistic: Statistic, pair: &Pair<'_>, shape: Option<&str>) -> Option<(f64, Observation)> {
    let [before, after] = statistic.values([pair.baseline, pair.candidate], shape)?;
    let weight = match statistic.measure() {
        Measure::Latency(metric, _) => pair.baseline.shapes.get(shape?)?[metric].count as f64,
        Measure::Delivery => 1.0,
    };
    let timing_error = (statistic.timing_error(pair.baseline, shape) / before).ln_1p();
    Some((weight, Observation { before: before.ln(), after: after.ln(), timing_error }))
}
