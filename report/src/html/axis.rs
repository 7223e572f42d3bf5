//! Scales, and round numbers along them.

/// Maps values to 0 at its start and 1 at its end.
pub(super) struct Axis {
    start: f64,
    end: f64,
    logarithmic: bool,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// An axis with ticks of the caller's own.
    pub(super) fn labelled(end: f64, ticks: impl IntoIterator<Item = (f64, String)>) -> Self {
        let ticks = ticks.into_iter().filter(|(value, _)| *value <= end).collect();
        Self { start: 0.0, end, logarithmic: false, ticks }
    }

    /// From 0 to exactly `end`, in round steps of at least `least_step`.
    pub(super) fn up_to(end: f64, least_step: f64, label: fn(f64) -> String) -> Self {
        let step = round_step(end).max(least_step);
        Self::labelled(
            end.max(step),
            (0..=4).map(|count| f64::from(count) * step).map(|value| (value, label(value))),
        )
    }

    /// From 0 to the next tick from `most` on.
    pub(super) fn covering(most: f64, least_step: f64, label: fn(f64) -> String) -> Self {
        let step = round_step(most).max(least_step);
        Self::up_to((most / step).ceil() * step, step, label)
    }

    /// For seconds: from zero, or logarithmic where they differ so much that the small ones would vanish.
    pub(super) fn latency(values: impl Iterator<Item = f64>) -> Self {
        const FLOOR: f64 = 1e-4;
        let (least, most) =
            values.fold((f64::MAX, FLOOR), |(least, most), value| (least.min(value), most.max(value)));
        if most < 20.0 * least.max(FLOOR) {
            return Self::covering(most, FLOOR, seconds);
        }
        let (start, end) = (least.max(FLOOR).log10().floor(), most.log10().ceil().min(9.0));
        let ticks = (start as i32..=end as i32).map(|power| 10_f64.powi(power));
        Self { start, end, logarithmic: true, ticks: ticks.map(|value| (value, seconds(value))).collect() }
    }

    pub(super) fn place(&self, value: f64) -> f64 {
        let value = if self.logarithmic { value.log10() } else { value };
        ((value - self.start) / (self.end - self.start)).clamp(0.0, 1.0)
    }
}

/// The smallest of 1, 2, 5, 10 and so on that reaches `span` in four steps.
fn round_step(span: f64) -> f64 {
    let least = (span / 4.0).max(f64::MIN_POSITIVE);
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|step| *step >= least).unwrap_or(10.0 * power)
}

pub(super) fn plain(value: f64) -> String {
    ((value * 1e3).round() / 1e3).to_string()
}

pub(super) fn seconds(value: f64) -> String {
    if value > 0.0 && value < 1.0 {
        format!("{} ms", plain(value * 1e3))
    } else {
        format!("{} s", plain(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        let labels = |values: &[f64]| {
            let axis = Axis::latency(values.iter().copied());
            axis.ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(", ")
        };
        assert_eq!(labels(&[0.02, 0.055]), "0 s, 20 ms, 40 ms, 60 ms");
        assert_eq!(labels(&[0.9, 1.3]), "0 s, 500 ms, 1 s, 1.5 s");
        assert_eq!(labels(&[0.02, 19.0]), "10 ms, 100 ms, 1 s, 10 s, 100 s");
        assert_eq!(labels(&[]), "0 s, 0.1 ms");
        assert_eq!(labels(&[0.0]), "0 s, 0.1 ms");
    }
}
