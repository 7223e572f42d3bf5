//! `/metrics` under vLLM's names, and `/gpu/metrics` under dcgm-exporter's.

use std::{fmt, sync::Arc};

use axum::{
    extract::State,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, prometheus_text},
    metrics::MetricType::{Counter, Gauge, Histogram},
    registry::Registry,
};

use super::{live::Live, reply::Failure};
use crate::{GpuReading, Profile, Stats};

pub(super) async fn server(State(live): State<Arc<Live>>) -> Result<Response, Failure> {
    let stats = live.state().stats;
    page(ServerPage { stats, profile: live.profile.clone(), started: live.started.as_secs_f64() })
}

pub(super) async fn gpu(State(live): State<Arc<Live>>) -> Result<Response, Failure> {
    let reading = live.state().engine.gpu(live.now());
    page(GpuPage {
        reading,
        // Two simulators on one machine are two GPUs.
        uuid: format!("GPU-simulated-{:x}", live.started.as_nanos()),
    })
}

fn page(collector: impl Collector) -> Result<Response, Failure> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(collector));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).map_err(|error| Failure(500, error.to_string()))?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response())
}

type Labels<'a> = Vec<(&'a str, &'a str)>;

fn gauge(out: &mut DescriptorEncoder, name: &str, help: &str, labels: &Labels, value: f64) -> fmt::Result {
    let mut metric = out.encode_descriptor(name, help, None, Gauge)?;
    if labels.is_empty() {
        return metric.encode_gauge(&value);
    }
    metric.encode_family(labels)?.encode_gauge(&value)
}

fn counter(out: &mut DescriptorEncoder, name: &str, help: &str, series: &[(Labels, u64)]) -> fmt::Result {
    let mut metric = out.encode_descriptor(name, help, None, Counter)?;
    series.iter().try_for_each(|(labels, value)| {
        metric.encode_family(labels)?.encode_counter::<NoLabelSet, _, f64>(value, None)
    })
}

fn mark_simulated(out: &mut DescriptorEncoder) -> fmt::Result {
    let help = "Every figure on this page is simulated.";
    gauge(out, "infercanary_simulated", help, &vec![], 1.0)
}

#[derive(Debug)]
struct ServerPage {
    stats: Stats,
    profile: Profile,
    started: f64,
}

impl Collector for ServerPage {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let (out, stats, profile) = (&mut out, &self.stats, &self.profile);
        mark_simulated(out)?;
        let help = "When the simulator started.";
        gauge(out, "process_start_time_seconds", help, &vec![], self.started)?;

        let labels = vec![("engine", "0"), ("model_name", profile.served_model_name.as_str())];
        #[rustfmt::skip]
        let gauges = [
            ("vllm:num_requests_running", "Requests in the batch.", stats.running as f64),
            ("vllm:num_requests_waiting", "Requests in the queue.", stats.waiting as f64),
            ("vllm:kv_cache_usage_perc", "Share of KV blocks in use, from 0 to 1.", stats.kv_usage),
        ];
        for (name, help, value) in gauges {
            gauge(out, name, help, &labels, value)?;
        }

        #[rustfmt::skip]
        let counters = [
            ("vllm:num_preemptions", "Preemptions.", stats.preemptions),
            ("vllm:prefix_cache_queries", "Tokens looked up in the cache.", stats.prefix_queries),
            ("vllm:prefix_cache_hits", "Tokens found in the cache.", stats.prefix_hits),
            ("vllm:prompt_tokens", "Prompt tokens processed.", stats.prompt_tokens),
            ("vllm:generation_tokens", "Tokens generated.", stats.generation_tokens),
        ];
        for (name, help, value) in counters {
            counter(out, name, help, &[(labels.clone(), value)])?;
        }
        let finished = [
            ("stop", stats.finished_stop),
            ("length", stats.finished_length),
            ("abort", stats.aborted),
            ("error", stats.finished_error),
        ]
        .map(|(reason, count)| ([&labels[..], &[("finished_reason", reason)]].concat(), count));
        counter(out, "vllm:request_success", "Finished requests.", &finished)?;

        #[rustfmt::skip]
        let histograms = [
            ("vllm:time_to_first_token_seconds", "Time to the first token.", &stats.ttft),
            ("vllm:inter_token_latency_seconds", "Time between tokens.", &stats.inter_token),
            ("vllm:e2e_request_latency_seconds", "Time to the last token.", &stats.e2e),
            ("vllm:request_queue_time_seconds", "Time in the queue.", &stats.queue_time),
            ("vllm:request_prefill_time_seconds", "Time in prefill.", &stats.prefill_time),
            ("vllm:request_decode_time_seconds", "Time in decoding.", &stats.decode_time),
        ];
        for (name, help, times) in histograms {
            out.encode_descriptor(name, help, None, Histogram)?
                .encode_family(&labels)?
                .encode_histogram::<NoLabelSet>(times.sum, times.count, &times.buckets(), None)?;
        }

        let [block_size, blocks, tokens] =
            [profile.block_size, profile.num_gpu_blocks_override, profile.kv_tokens()]
                .map(|number| number.to_string());
        let caching = if profile.enable_prefix_caching { "True" } else { "False" };
        let config = vec![
            ("block_size", block_size.as_str()),
            ("enable_prefix_caching", caching),
            ("engine", "0"),
            ("kv_cache_size_tokens", &tokens),
            ("num_gpu_blocks", &blocks),
        ];
        gauge(out, "vllm:cache_config_info", "The KV cache's settings.", &config, 1.0)
    }
}

#[derive(Debug)]
struct GpuPage {
    reading: GpuReading,
    uuid: String,
}

impl Collector for GpuPage {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        mark_simulated(&mut out)?;
        let gpu = &self.reading;
        let labels = vec![
            ("gpu", "0"),
            ("UUID", self.uuid.as_str()),
            ("device", "nvidia0"),
            ("modelName", "Simulated GPU"),
            ("Hostname", "infercanary-sim"),
        ];
        // Energy is typed as a gauge here, because a counter's name would gain `_total`.
        #[rustfmt::skip]
        let fields = [
            ("DEV_GPU_UTIL", "Busy share of the last second (%).", gpu.utilization * 100.0),
            ("DEV_FB_USED", "Memory used (MiB).", gpu.memory_used_mib),
            ("DEV_FB_FREE", "Memory free (MiB).", gpu.memory_free_mib),
            ("DEV_POWER_USAGE", "Power (W).", gpu.watts),
            ("DEV_TOTAL_ENERGY_CONSUMPTION", "Energy since the start (mJ).", gpu.joules * 1000.0),
            ("DEV_SM_CLOCK", "SM clock (MHz).", gpu.clock_mhz),
            ("DEV_GPU_TEMP", "Temperature (C).", gpu.celsius),
            ("DEV_CLOCK_THROTTLE_REASONS", "NVML's throttle bits.", gpu.throttle_reasons as f64),
            ("PROF_SM_OCCUPANCY", "SM occupancy, from 0 to 1.", gpu.sm_occupancy),
        ];
        fields.into_iter().try_for_each(|(name, help, value)| {
            gauge(&mut out, &format!("DCGM_FI_{name}"), help, &labels, value)
        })
    }
}
