//! Tells apart the series of different exporters and Prometheus replicas, and rebuilds their runs.
//!
//! The sequence gauge has no labels but `target` and `pattern`, so its others are those that
//! scraping added. A series came the same way if it has them too.

use infercanary_model::{
    Summary,
    series::{self, Gauge, Sample},
};

use super::query::{Millis, Series};

/// What tells a target's runs apart, wherever they were stored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RunId {
    pub sequence: u64,
    pub pattern: String,
    pub origin: String,
}

impl RunId {
    pub fn new(info: &Sample, source: &Series, sequence: f64) -> Self {
        let (pattern, origin) = (source.label("pattern").into(), info.label("origin").into());
        Self { sequence: sequence.round() as u64, pattern, origin }
    }

    /// What its number counts within.
    pub fn series(&self) -> (&str, &str) {
        (&self.origin, &self.pattern)
    }
}

/// The index of the sequence series that came from the same exporter and replica as `series`.
pub(super) fn source_of(series: &Series, sources: &[Series]) -> Option<usize> {
    // An external label gives way to a series' own, and `replica` is a common name for both.
    let hidden = |key: &str| key == "replica" && series.name.starts_with("replica_");
    let same = |(key, value): (&String, &String)| series.labels.get(key) == Some(value);
    let fits = |source: &Series| source.labels.iter().all(|label| same(label) || hidden(label.0));
    let fitting = sources.iter().enumerate().filter(|(_, source)| fits(source));
    let closest = fitting.max_by_key(|(_, source)| source.labels.iter().filter(|label| same(*label)).count());
    closest.map(|(index, _)| index)
}

/// A sample with the labels that the exporter gave it.
pub(super) fn as_exported(series: &Series, source: &Series, value: f64) -> Sample {
    let own = series.labels.iter().filter(|(key, value)| source.labels.get(*key) != Some(value));
    // Where a scrape's label collides with the exporter's, Prometheus renames the exporter's.
    let labels = own.map(|(key, value)| (key.trim_start_matches("exported_").into(), value.clone()));
    Sample { name: series.name.clone(), labels: labels.collect(), value }
}

/// The runs in the scrapes at `time`, each from one scrape of one replica.
pub(super) fn runs_at(time: Millis, mut series: Vec<Series>) -> Vec<(RunId, Result<Summary, String>)> {
    series.retain(|series| series.at(time).is_some());
    let (sources, others): (Vec<_>, Vec<_>) =
        series.into_iter().partition(|series| series.name == Gauge::Sequence.name());
    let mut scrapes = vec![Vec::new(); sources.len()];
    for series in sources.iter().chain(&others) {
        if let (Some(index), Some(value)) = (source_of(series, &sources), series.at(time)) {
            scrapes[index].push(as_exported(series, &sources[index], value));
        }
    }
    let run = |(source, samples): (&Series, Vec<Sample>)| {
        let info = samples.iter().find(|sample| sample.name == Gauge::Info.name())?;
        let id = RunId::new(info, source, source.at(time)?);
        Some((id, series::from_samples(source.label("target"), source.label("pattern"), &samples)))
    };
    sources.iter().zip(scrapes).filter_map(run).collect()
}
