//! The body of a scrape.

mod families;
mod target;
mod traffic;

use std::{fmt, sync::Arc};

use axum::BoxError;
use infercanary_model::gpu::GpuSample;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, prometheus_protobuf, prometheus_text},
    registry::Registry,
};

use self::families::{About, Families};
use crate::state::{ExporterState, Status};

const PROTOBUF: &str =
    "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited";
const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A page is written in a part for every so many targets, so that a fleet's is never in memory at once.
const TARGETS_A_PART: usize = 64;

pub(crate) struct Scrape {
    state: ExporterState,
    gpus: Vec<GpuSample>,
    /// One copy of each, so that a run's gauges are all from the same run.
    statuses: Vec<Status>,
}

/// Some of a scrape's families, each whole.
struct Part {
    scrape: Arc<Scrape>,
    index: u64,
    count: u64,
}

impl Scrape {
    pub(crate) fn new(state: ExporterState, gpus: Vec<GpuSample>) -> Self {
        Self { statuses: state.targets.values().map(|entry| entry.status()).collect(), state, gpus }
    }

    /// The content type and the parts of the body for an `Accept` header. Only protobuf carries native histograms.
    pub(crate) fn answer(
        self,
        accept: &str,
    ) -> (&'static str, impl Iterator<Item = Result<Vec<u8>, BoxError>> + use<>) {
        let count = self.statuses.len().div_ceil(TARGETS_A_PART).max(1) as u64;
        let (scrape, is_protobuf) = (Arc::new(self), prefers_protobuf(accept));
        let encode = move |index| {
            let (mut registry, mut text) = (Registry::default(), String::new());
            registry.register_collector(Box::new(Part { scrape: scrape.clone(), index, count }));
            if is_protobuf {
                return Ok(prometheus_protobuf::encode_to_vec(&registry)?);
            }
            prometheus_text::encode(&mut text, &registry)?;
            Ok(text.into_bytes())
        };
        (if is_protobuf { PROTOBUF } else { TEXT }, (0..count).map(encode))
    }
}

fn prefers_protobuf(accept: &str) -> bool {
    let (mut protobuf, mut text) = (0.0_f64, 0.0_f64);
    for offer in accept.split(',') {
        let parts: Vec<_> = offer.split(';').map(str::trim).collect();
        let quality = parts.iter().find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0);
        match parts[0] {
            "application/vnd.google.protobuf" if parts.contains(&"encoding=delimited") => {
                protobuf = protobuf.max(quality)
            }
            "text/plain" | "text/*" | "*/*" => text = text.max(quality),
            _ => {}
        }
    }
    protobuf > 0.0 && protobuf >= text
}

impl Collector for Part {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Scrape { state, gpus, statuses } = &*self.scrape;
        let shard = state.shard.index.to_string();
        let mut families = Families::part(self.index, self.count);
        let version = vec![("version", env!("CARGO_PKG_VERSION"))];
        families.number(About::new("build_info", "The exporter's version."), version, 1.0);
        let about = About::new(
            "config_last_reload_successful",
            "Whether the last attempt to load the config succeeded.",
        );
        families.flag(about, Vec::new(), !state.reload_failed);
        let about =
            About::new("config_last_reload_success_timestamp_seconds", "When the config was last loaded.");
        families.number(about, Vec::new(), state.loaded);
        let about = About::new("shards", "How many replicas split the targets.");
        let count = (!state.gpu_only).then_some(f64::from(state.shard.count));
        families.number(about, vec![("shard", &shard)], count);
        target::add_gpus(&mut families, "gpu_", &[], gpus);
        for (entry, status) in state.targets.values().zip(statuses) {
            target::add(&mut families, entry, status);
            if entry.plan.answers.is_some() {
                traffic::add_last_run(
                    &mut families,
                    &entry.plan.target.name,
                    infercanary_model::answers::PATTERN,
                    status,
                );
            }
            for live in &entry.live {
                traffic::add(&mut families, &entry.plan.target.name, live, status);
            }
        }
        families.encode(encoder)
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Part").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scrapers_preference_decides_the_format() {
        let protobuf =
            "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited";
        assert!(prefers_protobuf(&format!("{protobuf};q=0.5,text/plain;version=0.0.4;q=0.2,*/*;q=0.1")));
        assert!(prefers_protobuf(PROTOBUF));
        assert!(!prefers_protobuf(&format!("text/plain;q=0.5,{protobuf};q=0.2")));
        assert!(!prefers_protobuf(&format!("{protobuf};q=0")));
        assert!(!prefers_protobuf("*/*") && !prefers_protobuf(""));
    }
}
