//! Figures that are missing, and not zero, where nothing was measured.

/// The mean and the peak of a gauge.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Level {
    sum: f64,
    count: u64,
    peak: Option<f64>,
}

impl Level {
    pub(crate) fn add(&mut self, value: Option<f64>) {
        if let Some(value) = value {
            self.sum += value;
            self.count += 1;
            self.peak = Some(self.peak.map_or(value, |peak| peak.max(value)));
        }
    }

    pub(crate) fn mean(&self) -> Option<f64> {
        ratio(Some(self.sum), Some(self.count as f64))
    }

    pub(crate) fn peak(&self) -> Option<f64> {
        self.peak
    }
}

/// How far a counter rose. One that vanished or fell tells nothing.
pub(crate) fn rise(first: Option<f64>, last: Option<f64>) -> Option<f64> {
    Some(last? - first?).filter(|rise| *rise >= 0.0)
}

/// A quotient, missing unless the divisor is positive.
pub(crate) fn ratio(dividend: Option<f64>, divisor: Option<f64>) -> Option<f64> {
    Some(dividend? / divisor.filter(|divisor| *divisor > 0.0)?)
}

/// A sum, missing if it has no parts or any part is missing.
pub fn total(parts: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    parts.reduce(|sum, part| Some(sum? + part?)).flatten()
}

/// The median, missing if there are no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[values.len() / 2]))
}
