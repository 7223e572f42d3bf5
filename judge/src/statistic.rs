//! What is read from a run to be compared.

use infercanary_model::{Figure, Measure, Metric, Percentile, Summary};

/// What timers and the network stack add to a request on a busy client, in seconds.
const JITTER: f64 = 0.002;
/// Histograms count in microseconds, and a logarithm needs more than zero.
const LEAST: f64 = 1e-6;

/// A figure that both sides have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Statistic {
    /// Requests that were not served, but for those that an overloaded server sheds.
    Failures,
    /// Served replies that are of no use.
    Flawed(Flaw),
    /// The trimmed geometric mean of a latency of served requests.
    Typical(Metric),
    Quantile(Metric, Percentile),
    /// Requests served for each second that any was in flight.
    Capacity,
    /// Served over sent requests. What the client's cap drops says nothing that capacity does not.
    Delivery,
    /// Rounds in which a side's tail of this latency is far longer than the other's.
    Stalls(Metric),
    /// Requests that were served within every objective.
    Goodput,
}

/// What is wrong with a reply that ended normally.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    Empty,
    Cut,
    /// It is text, in a shape in which the baseline calls tools.
    NoCall,
}

impl Statistic {
    /// Its name in a config's tolerances and objectives.
    pub fn measure(self) -> Measure {
        match self {
            Self::Typical(metric) => Measure::Latency(metric, Percentile::P50),
            Self::Quantile(metric, percentile) => Measure::Latency(metric, percentile),
            Self::Stalls(metric) => Measure::Latency(metric, Percentile::P99),
            Self::Failures | Self::Flawed(_) | Self::Capacity | Self::Delivery | Self::Goodput => {
                Measure::Delivery
            }
        }
    }

    /// Whether it is a share of counts, whose change is a difference and not a ratio.
    pub fn is_counted(self) -> bool {
        matches!(self, Self::Failures | Self::Flawed(_) | Self::Stalls(_) | Self::Goodput)
    }

    /// 1 where more is worse, and -1 where less is.
    pub fn direction(self) -> f64 {
        if matches!(self, Self::Capacity | Self::Delivery | Self::Goodput) { -1.0 } else { 1.0 }
    }

    /// Its value in two runs, if both have a sane one. Runs of format 1 lack some figures, and then the
    /// nearest figure stands in on both sides.
    pub(crate) fn values(self, runs: [&Summary; 2], shape: Option<&str>) -> Option<[f64; 2]> {
        let both = |value: &dyn Fn(&Summary) -> Option<f64>| {
            let sane = |run| value(run).filter(is_sane).map(|value| value.max(LEAST));
            sane(runs[0]).zip(sane(runs[1])).map(<[f64; 2]>::from)
        };
        let of = |run: &Summary, metric: Metric| Some(run.shapes.get(shape?)?[metric]);
        // Half a request keeps a run that served none on the logarithmic scale.
        let served = |run: &Summary| (run.outcomes.ok as f64).max(0.5);
        match self {
            Self::Typical(metric) => {
                both(&|run| of(run, metric)?.typical).or_else(|| both(&|run| of(run, metric)?.p50))
            }
            Self::Quantile(metric, percentile) => both(&|run| of(run, metric)?.get(percentile)),
            Self::Capacity => both(&|run| Some(served(run) / run.figures.get(Figure::Busy)?))
                .or_else(|| both(&|run| Some(served(run) / run.duration))),
            Self::Delivery => {
                both(&|run| Some(served(run) / run.offered.saturating_sub(run.outcomes.dropped) as f64))
            }
            Self::Failures | Self::Flawed(_) | Self::Stalls(_) | Self::Goodput => None,
        }
    }

    /// The difference that the client's own timing could make to it, in a run like this one.
    pub(crate) fn timing_error(self, run: &Summary, shape: Option<&str>) -> f64 {
        match (self.measure(), shape.and_then(|shape| run.shapes.get(shape))) {
            (Measure::Latency(Metric::Tpot, _), Some(shape)) => {
                JITTER / (shape.output_tokens as f64 / shape[Metric::ServedE2e].count as f64 - 1.0).max(1.0)
            }
            (Measure::Latency(..), _) => JITTER,
            (Measure::Delivery, _) => 0.0,
        }
    }
}

pub(crate) fn is_sane(value: &f64) -> bool {
    (0.0..1e9).contains(value)
}
