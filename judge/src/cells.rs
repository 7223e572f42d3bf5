//! Which cells are gated, and how finely the client can measure them.

use std::collections::BTreeSet;

use infercanary_model::{Measure, Metric, Percentile, Summary};

use crate::{
    Subject,
    pairs::Paired,
    statistics::{median, share},
};

/// What timers and the network stack add to a typical request on a busy client, in seconds.
const JITTER: f64 = 0.002;
/// The same for the worst of many.
const TAIL_JITTER: f64 = 0.005;
/// A scheduling hiccup that is too short to make a run invalid.
pub(crate) const HICCUP: f64 = 0.05;
/// Histograms count in microseconds, and a logarithm needs more than zero.
const LEAST: f64 = 1e-6;

/// A cell within its pattern.
#[derive(Clone, Copy)]
pub(crate) enum Key<'a> {
    Delivery,
    DeliveryOfSent,
    Latency(&'a str, Metric, Percentile),
}

impl<'a> Key<'a> {
    pub(crate) fn shape(self) -> Option<&'a str> {
        match self {
            Self::Latency(shape, ..) => Some(shape),
            _ => None,
        }
    }

    pub(crate) fn measure(self) -> Measure {
        match self {
            Self::Latency(_, metric, percentile) => Measure::Latency(metric, percentile),
            _ => Measure::Delivery,
        }
    }

    pub(crate) fn figure(self) -> Subject {
        (self.shape().map(Into::into), self.measure())
    }

    /// Whether it is a typical latency. The longest gap is already the worst of many.
    pub(crate) fn is_median(self) -> bool {
        matches!(self, Self::Latency(_, metric, Percentile::P50) if metric != Metric::LongestGap)
    }

    pub(crate) fn is_tail(self) -> bool {
        matches!(self, Self::Latency(.., Percentile::P95 | Percentile::P99))
    }

    /// Its value in a run, if that is a sane number.
    pub(crate) fn value(self, run: &Summary) -> Option<f64> {
        let value = match self {
            Self::Delivery => run.delivery,
            Self::DeliveryOfSent => share(run.outcomes.ok, run.offered.saturating_sub(run.outcomes.dropped)),
            Self::Latency(shape, metric, percentile) => run.shapes.get(shape)?[metric].get(percentile),
        };
        value.filter(is_sane)
    }

    /// How much worse `after` is than `before`, as a natural logarithm.
    pub(crate) fn worsening(self, before: f64, after: f64) -> f64 {
        let rise = (after.max(LEAST) / before.max(LEAST)).ln();
        if matches!(self, Self::Latency(..)) { rise } else { -rise }
    }

    /// Its value in a candidate's run. A shape of which nothing was served stands at the timeout,
    /// because leaving the run out would reward it.
    pub(crate) fn value_or_timeout(self, run: &Summary) -> Option<f64> {
        let shape = self.shape().and_then(|shape| run.shapes.get(shape));
        let unserved =
            shape.is_some_and(|shape| shape[Metric::E2e].count > 0 && shape[Metric::ServedE2e].count == 0);
        self.value(run).or(unserved.then_some(run.timeout).filter(is_sane))
    }

    /// Whether `value` lands on unserved requests in this run.
    pub(crate) fn at_timeout(self, value: f64, run: &Summary) -> bool {
        matches!(self, Self::Latency(..)) && value >= run.timeout
    }

    /// The difference, in seconds, that the client's own timing could make in a run like this one.
    pub(crate) fn floor(self, run: &Summary) -> f64 {
        let Self::Latency(shape, metric, percentile) = self else { return 0.0 };
        let Some(shape) = run.shapes.get(shape) else { return 0.0 };
        // A hiccup delays whatever is under way: the longer that takes, the more of it is hit.
        let under_way = match metric {
            Metric::Ttft | Metric::ServedTtft => shape[Metric::ServedTtft].p50,
            Metric::Gap => shape[Metric::Gap].p50,
            _ => shape[Metric::ServedE2e].p50,
        };
        let count = shape[metric].count as f64;
        let hit = count * (under_way.unwrap_or(0.0) + HICCUP) / run.duration;
        let error = match self.is_median() {
            // A client that reads late sees two chunks at once. TPOT still watches the typical gap.
            true if metric == Metric::Gap => TAIL_JITTER,
            true => JITTER,
            false if count * above(percentile) < 2.0 + 3.0 * hit => HICCUP,
            false => TAIL_JITTER,
        };
        let tokens = share(shape.output_tokens, shape[Metric::ServedE2e].count).unwrap_or(1.0);
        if metric == Metric::Tpot { error / (tokens - 1.0).max(1.0) } else { error }
    }
}

fn is_sane(value: &f64) -> bool {
    (0.0..1e9).contains(value)
}

/// The share of observations above a percentile.
fn above(percentile: Percentile) -> f64 {
    (100 - percentile.percent()) as f64 / 100.0
}

/// The shapes in the baseline's runs.
pub(crate) fn shapes<'a>(paired: &Paired<'a>) -> BTreeSet<&'a str> {
    paired.partners().flat_map(|run| run.shapes.keys()).map(String::as_str).collect()
}

/// The observations of a metric in the baseline's typical run.
pub(crate) fn count(paired: &Paired<'_>, shape: &str, metric: Metric) -> f64 {
    let count = |run: &Summary| run.shapes.get(shape).map_or(0, |shape| shape[metric].count) as f64;
    median(paired.partners().map(count)).unwrap_or(0.0)
}

/// Whether `count` observations are enough for a percentile: one lies above it. Half as many do for
/// p95, so that a short run still has a tail.
pub(crate) fn resolves(count: f64, percentile: Percentile) -> bool {
    count
        >= match percentile {
            Percentile::P50 => 2.0,
            Percentile::P95 => 10.0,
            Percentile::P99 => 100.0,
        }
}

/// The cells of a pattern that the baseline's runs can resolve.
pub(crate) fn gated<'a>(paired: &Paired<'a>) -> Vec<Key<'a>> {
    let overloads = paired.overloads();
    let mut keys = vec![Key::Delivery];
    keys.extend(overloads.then_some(Key::DeliveryOfSent));
    for shape in shapes(paired) {
        let unserved = |run: &Summary| {
            let shape = run.shapes.get(shape)?;
            share(
                shape[Metric::E2e].count.saturating_sub(shape[Metric::ServedE2e].count),
                shape[Metric::E2e].count,
            )
        };
        let unserved = paired.partners().filter_map(unserved).fold(0.0, f64::max);
        for metric in [Metric::Ttft, Metric::E2e, Metric::Tpot, Metric::Gap, Metric::LongestGap] {
            for &percentile in Percentile::ALL {
                // Near the unserved share a quantile flips between a latency and the timeout by luck.
                let metric =
                    if overloads || unserved > above(percentile) / 4.0 { metric.served() } else { metric };
                if resolves(count(paired, shape, metric), percentile) {
                    keys.push(Key::Latency(shape, metric, percentile));
                }
            }
        }
    }
    keys
}
