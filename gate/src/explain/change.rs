//! The evidence of two sides, and the words for how it moved.

use infercanary_model::{
    cell::{Measure, Metric, Percentile},
    figure::Figure,
    summary::Summary,
    text::{number, percent, seconds},
};

use super::evidence::{Evidence, prefill_time};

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

    /// `the median gap went from 9.40 ms to 12.1 ms`.
    pub(super) fn tell(self, subject: &str, show: fn(f64) -> String) -> String {
        match (show(self.before), show(self.after)) {
            (before, after) if before == after => format!("{subject} stayed at {after}"),
            (before, after) => format!("{subject} went from {before} to {after}"),
        }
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
        let commonest = shapes.max_by_key(|(_, shape)| shape.e2e.count).map(|(name, _)| name.as_str());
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
        self.shift(|run| run.shapes.get(self.shape)?.metric(metric).get(percentile))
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

    pub(super) fn tell(&self, figure: Figure, subject: &str, show: fn(f64) -> String) -> Option<String> {
        Some(self.figure(figure)?.tell(subject, show))
    }

    pub(super) fn gap(&self) -> Option<String> {
        Some(self.quantile(Metric::Gap, Percentile::P50)?.tell("the median gap between tokens", seconds))
    }

    pub(super) fn running(&self) -> Option<String> {
        self.tell(Figure::MeanRunning, "the mean batch", number)
    }

    pub(super) fn waiting(&self) -> Option<String> {
        self.tell(Figure::PeakWaiting, "the longest queue", count)
    }

    pub(super) fn queue_time(&self) -> Option<String> {
        self.tell(Figure::QueueTime, "mean queue time", seconds)
    }

    pub(super) fn prefill_time(&self) -> Option<String> {
        Some(self.shift(prefill_time)?.tell("mean prefill time", seconds))
    }

    pub(super) fn gpu(&self) -> Option<String> {
        let shift = self.figure(Figure::MeanGpu)?;
        Some(if shift.rise().abs() < 0.05 {
            "the GPU is no busier".into()
        } else {
            shift.tell("GPU utilisation", percent)
        })
    }
}

pub(super) fn count(value: f64) -> String {
    format!("{value:.0}")
}
