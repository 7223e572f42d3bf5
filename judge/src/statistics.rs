//! Small-sample figures. Each is missing where it has no values.

pub(crate) use infercanary_model::statistics::median;

pub(crate) fn root_mean_square(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), x| (sum + x * x, count + 1.0));
    (count > 0.0).then(|| f64::sqrt(sum / count))
}

pub(crate) fn deviation(values: &[f64]) -> Option<f64> {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (values.len() > 1).then(|| (squares / (count - 1.0)).sqrt())
}

pub(crate) fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// Whether enough of `pairs` agree: all of up to four, and four in five beyond.
pub(crate) fn most(agreeing: usize, pairs: usize) -> bool {
    agreeing >= pairs - pairs / 5
}
