//! Reads the samples of a Prometheus text page.

/// Parsed, a page takes many times its bytes.
const MOST_SAMPLES_AND_LABELS: usize = 500_000;
const MOST_LINE_BYTES: usize = 64 << 10;
/// Sums of smaller values stay finite. DCGM marks a blank field with a larger one.
const MOST_VALUE: f64 = 1e18;

/// One sample. Label values keep their escapes, since they are only compared and shown.
#[derive(Debug, PartialEq)]
pub(super) struct Series<'a> {
    pub name: &'a str,
    pub labels: Vec<(&'a str, &'a str)>,
    pub value: f64,
}

impl<'a> Series<'a> {
    pub(super) fn label(&self, key: &str) -> Option<&'a str> {
        self.labels.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
    }
}

/// The samples whose names have one of these beginnings, or none if there are more than any server has.
pub(super) fn parse<'a>(page: &'a str, prefixes: &[&str]) -> Vec<Series<'a>> {
    let is_wanted = |line: &&str| prefixes.iter().any(|prefix| line.starts_with(prefix));
    let (mut all, mut size) = (Vec::new(), 0);
    for series in page.lines().map(str::trim_start).filter(is_wanted).filter_map(sample) {
        size += 1 + series.labels.len();
        if size > MOST_SAMPLES_AND_LABELS {
            return Vec::new();
        }
        all.push(series);
    }
    all
}

fn sample(line: &str) -> Option<Series<'_>> {
    let (name, mut rest) = line.split_at(line.find(['{', ' ', '\t'])?);
    // Buckets are most of a page and of no use here.
    if name.ends_with("_bucket") || line.len() > MOST_LINE_BYTES {
        return None;
    }
    let mut labels = Vec::new();
    if let Some(mut inside) = rest.trim_start().strip_prefix('{') {
        rest = loop {
            inside = inside.trim_start_matches([',', ' ']);
            if let Some(after) = inside.strip_prefix('}') {
                break after;
            }
            let (key, value) = inside.split_once('=')?;
            let value = value.trim_start().strip_prefix('"')?;
            let mut escaped = false;
            let end = value.bytes().position(|byte| {
                let closes = byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
                closes
            })?;
            labels.push((key.trim(), &value[..end]));
            inside = &value[end + 1..];
        };
    }
    let value =
        rest.split_whitespace().next()?.parse().ok().filter(|value: &f64| value.abs() < MOST_VALUE)?;
    Some(Series { name, labels, value })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;

    const PAGE: &str = "# HELP a x\r\na:b{m=\"x} \\\"é\\\\\", n=\"\",} 1e3 17\r\nc NaN\nc 1e308\nd_bucket{le=\"1\"} 2\ne 0.5";

    #[test]
    fn labels_may_hold_anything_and_a_missing_value_is_no_sample() {
        let first = Series { name: "a:b", labels: vec![("m", "x} \\\"é\\\\"), ("n", "")], value: 1000.0 };
        assert_eq!(
            parse(PAGE, &["a", "c", "d", "e"]),
            [first, Series { name: "e", labels: Vec::new(), value: 0.5 }]
        );
    }

    #[test]
    fn only_wanted_samples_count_towards_the_limit() {
        let page = "a 1\n".repeat(MOST_SAMPLES_AND_LABELS) + "b 1";
        assert_eq!((parse(&page, &["b"]).len(), parse(&page, &["a", "b"]).len()), (1, 0));
    }

    #[test]
    fn a_damaged_line_costs_only_itself() {
        let (mut random, characters) = (SmallRng::seed_from_u64(1), PAGE.chars().collect::<Vec<_>>());
        for _ in 0..5_000 {
            let mut damaged = characters.clone();
            for _ in 0..4 {
                damaged
                    .swap(random.random_range(0..characters.len()), random.random_range(0..characters.len()));
            }
            let page = format!("{}\nlast 7", String::from_iter(damaged));
            assert_eq!(parse(&page, &[""]).last().map(|series| series.value), Some(7.0));
        }
    }
}
