//! Series gathered by name, in the form that the encoders take.

use std::{collections::BTreeMap, fmt};

use prometheus_client::{
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge, histogram::Histogram},
};

type Labels<'a> = Vec<(&'a str, &'a str)>;

enum Value<'a> {
    Gauge(f64),
    Counter(f64),
    Histogram(&'a Histogram),
}

/// A family's name after `infercanary_`, in two parts.
type Name<'a> = (&'a str, &'a str);

/// A help text and its series.
type Family<'a> = (&'a str, Vec<(Labels<'a>, Value<'a>)>);

pub(super) struct Families<'a> {
    all: BTreeMap<Name<'a>, Family<'a>>,
    /// Its index among the parts of a page, and their number.
    part: (u64, u64),
}

/// A family's name after `infercanary_`, and its help text.
#[derive(Clone, Copy)]
pub(super) struct About<'a> {
    name: Name<'a>,
    help: &'a str,
}

impl<'a> About<'a> {
    pub(super) fn new(name: &'a str, help: &'a str) -> Self {
        Self::prefixed("", name, help)
    }

    pub(super) fn prefixed(prefix: &'a str, name: &'a str, help: &'a str) -> Self {
        Self { name: (prefix, name), help }
    }
}

impl<'a> Families<'a> {
    /// Takes only the families that fall into one part of a page.
    pub(super) fn part(index: u64, count: u64) -> Self {
        Self { all: BTreeMap::new(), part: (index, count) }
    }

    pub(super) fn takes(&self, About { name, .. }: About<'_>) -> bool {
        // Any sum will do that spreads the names and is quick.
        name.0.bytes().chain(name.1.bytes()).map(u64::from).sum::<u64>() % self.part.1 == self.part.0
    }

    /// Adds a number, unless it is missing. A name that ends in `_total` makes it a counter.
    pub(super) fn number(&mut self, about: About<'a>, labels: Labels<'a>, value: impl Into<Option<f64>>) {
        let kind = if about.name.1.ends_with("_total") { Value::Counter } else { Value::Gauge };
        if let Some(value) = value.into() {
            self.add(about, labels, kind(value));
        }
    }

    pub(super) fn flag(&mut self, about: About<'a>, labels: Labels<'a>, value: impl Into<Option<bool>>) {
        self.number(about, labels, value.into().map(|value| f64::from(u8::from(value))));
    }

    pub(super) fn histogram(&mut self, about: About<'a>, labels: Labels<'a>, histogram: &'a Histogram) {
        self.add(about, labels, Value::Histogram(histogram));
    }

    fn add(&mut self, about: About<'a>, labels: Labels<'a>, value: Value<'a>) {
        if self.takes(about) {
            self.all.entry(about.name).or_insert((about.help, Vec::new())).1.push((labels, value));
        }
    }

    pub(super) fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for ((prefix, name), (help, series)) in &self.all {
            let kind = match series[0].1 {
                Value::Gauge(_) => MetricType::Gauge,
                Value::Counter(_) => MetricType::Counter,
                Value::Histogram(_) => MetricType::Histogram,
            };
            // The encoders add a counter's suffix themselves.
            let name = format!("infercanary_{prefix}{}", name.trim_end_matches("_total"));
            let mut family = encoder.encode_descriptor(&name, help, None, kind)?;
            for (labels, value) in series {
                let one = family.encode_family(labels)?;
                match value {
                    Value::Gauge(value) => ConstGauge::new(*value).encode(one),
                    Value::Counter(value) => ConstCounter::new(*value).encode(one),
                    Value::Histogram(histogram) => histogram.encode(one),
                }?;
            }
        }
        Ok(())
    }
}

/// Labels with more after them.
pub(super) fn with<'a>(labels: &[(&'a str, &'a str)], more: &[(&'a str, &'a str)]) -> Labels<'a> {
    [labels, more].concat()
}

pub(super) fn truth(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}
