//! The body of a scrape.

mod families;
mod target;
mod traffic;

use std::fmt;

use infercanary_model::gpu::GpuSample;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, prometheus_protobuf, prometheus_text},
    registry::Registry,
};

use self::families::{About, Families};
use crate::state::ExporterState;

const PROTOBUF: &str =
    "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited";
const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) struct Scrape {
    pub state: ExporterState,
    pub gpus: Vec<GpuSample>,
}

impl Scrape {
    /// The content type and the body for an `Accept` header. Only protobuf carries native histograms.
    pub(crate) fn answer(self, accept: &str) -> Option<(&'static str, Vec<u8>)> {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self));
        if prefers_protobuf(accept) {
            return Some((PROTOBUF, prometheus_protobuf::encode_to_vec(&registry).ok()?));
        }
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).ok()?;
        Some((TEXT, text.into_bytes()))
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

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        // One copy of each status, so that a run's gauges are all from the same run.
        let statuses: Vec<_> = self.state.targets.values().map(|entry| (entry, entry.status())).collect();
        let shard = self.state.shard.index.to_string();
        let mut families = Families::default();
        let version = vec![("version", env!("CARGO_PKG_VERSION"))];
        families.number(About::new("build_info", "The exporter's version."), version, 1.0);
        let about = About::new(
            "config_last_reload_successful",
            "Whether the last attempt to load the config succeeded.",
        );
        families.flag(about, Vec::new(), !self.state.reload_failed);
        let about =
            About::new("config_last_reload_success_timestamp_seconds", "When the config was last loaded.");
        families.number(about, Vec::new(), self.state.loaded);
        let about = About::new("shards", "How many replicas split the targets.");
        let count = (!self.state.gpu_only).then_some(f64::from(self.state.shard.count));
        families.number(about, vec![("shard", &shard)], count);
        target::add_gpus(&mut families, "gpu_", &[], &self.gpus);
        for (entry, status) in &statuses {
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

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrape").finish_non_exhaustive()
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
