//! One figure over several runs.

use infercanary_model::{statistics::median, text};

/// How a latency reads that lands on unserved requests.
pub(crate) const CENSORED: &str = "at least the timeout";

/// The median of runs and their range. From ten runs on, the range leaves out the outer tenths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
    /// The higher of the two runs that an even count has in its middle.
    pub upper_median: f64,
    runs: usize,
}

impl Spread {
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let (runs, last) = (values.len(), values.len().checked_sub(1)?);
        let (median, upper_median) = (median(values.iter().copied())?, values[runs / 2]);
        Some(Self { low: values[runs / 10], median, high: values[last - runs / 10], upper_median, runs })
    }

    fn half_range(self) -> Option<f64> {
        (self.runs > 1).then_some((self.high - self.low) / 2.0)
    }

    /// The median as `show` writes it, and the spread as a share of it.
    pub(crate) fn relative(self, show: fn(f64) -> String) -> String {
        let spread = self.half_range().filter(|_| self.median > 0.0);
        let spread = spread.map(|half| format!(" ±{:.0}%", half / self.median * 100.0));
        show(self.median) + &spread.unwrap_or_default()
    }

    /// A ratio as a percentage, and any spread in points.
    pub(crate) fn points(self) -> String {
        let spread =
            self.half_range().filter(|half| *half > 0.0).map(|half| format!(" ±{:.1}", half * 100.0));
        text::percent(self.median) + &spread.unwrap_or_default()
    }

    /// A latency in which unserved requests stand at `timeout`, so that no arithmetic on them holds.
    pub(crate) fn latency(self, timeout: f64) -> String {
        if self.upper_median >= timeout {
            CENSORED.into()
        } else if self.high >= timeout {
            format!("{} to timeout", text::seconds(self.median))
        } else {
            self.relative(text::seconds)
        }
    }
}
