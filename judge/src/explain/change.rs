//! The evidence of two sides, and how it moved.

use infercanary_model::{Figure, Measure, Metric, Percentile, Summary};

use super::{
    cause::{Fact, Quantity},
    evidence::{Evidence, prefill_time},
};

/// One figure on both sides.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shift {
    pub before: f64,
    pub after: f64,
}

impl Shift {
    pub(super) fn factor(self) -> f64 {
        self.after / self.before
    }

    pub(super) fn rise(self) -> f64 {
        self.after - self.before
    }

    pub(super) fn of(self, quantity: Quantity) -> Option<Fact> {
        Some(Fact::Moved(quantity, self.before, self.after))
    }
}

pub(super) struct Change<'a> {
    pub baseline: Evidence<'a>,
    pub candidate: Evidence<'a>,
    /// The shape that regressed, or for delivery the commonest.
    shape: &'a str,
    pub measure: Measure,
}

impl<'a> Change<'a> {
    pub(super) fn new(
        baseline: &'a [&'a Summary],
        candidate: &'a [&'a Summary],
        shape: Option<&'a str>,
        measure: Measure,
    ) -> Self {
        let shapes = baseline.iter().take(1).flat_map(|run| &run.shapes);
        let commonest =
            shapes.max_by_key(|(_, shape)| shape[Metric::E2e].count).map(|(name, _)| name.as_str());
        let shape = shape.or(commonest).unwrap_or_default();
        Self { baseline: Evidence(baseline), candidate: Evidence(candidate), shape, measure }
    }

    pub(super) fn shift(&self, value: impl Fn(&Summary) -> Option<f64>) -> Option<Shift> {
        Some(Shift { before: self.baseline.median(&value)?, after: self.candidate.median(&value)? })
    }

    pub(super) fn figure(&self, figure: Figure) -> Option<Shift> {
        self.shift(|run| run.figures.get(figure))
    }

    pub(super) fn quantile(&self, metric: Metric, percentile: Percentile) -> Option<Shift> {
        self.shift(|run| run.shapes.get(self.shape)?[metric].get(percentile))
    }

    /// Whether the measure is one between a reply's tokens, which a wait before the first cannot touch.
    pub(super) fn within_replies(&self) -> bool {
        matches!(self.measure, Measure::Latency(Metric::Tpot | Metric::Gap | Metric::LongestGap, _))
    }

    /// Whether unserved requests decide the measure.
    pub(super) fn about_unserved(&self) -> bool {
        let Measure::Latency(metric, percentile) = self.measure else { return true };
        let timeout = self.candidate.median(|run| Some(run.timeout));
        metric.counts_unserved() && self.quantile(metric, percentile).map(|shift| shift.after) >= timeout
    }

    pub(super) fn moved(&self, figure: Figure) -> Option<Fact> {
        self.figure(figure)?.of(Quantity::Figure(figure))
    }

    pub(super) fn gap(&self) -> Option<Fact> {
        self.quantile(Metric::Gap, Percentile::P50)?.of(Quantity::Latency(Metric::Gap, Percentile::P50))
    }

    pub(super) fn prefill_time(&self) -> Option<Fact> {
        self.shift(prefill_time)?.of(Quantity::Figure(Figure::PrefillTime))
    }
}
