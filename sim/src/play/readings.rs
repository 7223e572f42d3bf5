//! What the probe would read from the simulator's metrics pages.

use infercanary_model::{
    ServerReading, ServerSample, Timer,
    gpu::{Field, GpuSample},
};

use crate::{GpuReading, Histogram, Stats};

pub(super) fn server(stats: &Stats) -> ServerReading {
    let timer =
        |histogram: &Histogram| Timer { sum: Some(histogram.sum), count: Some(histogram.count as f64) };
    let sample = ServerSample {
        started: None,
        running: Some(stats.running as f64),
        waiting: Some(stats.waiting as f64),
        kv_usage: Some(stats.kv_usage),
        preemptions: Some(stats.preemptions as f64),
        cache_hits: Some(stats.prefix_hits as f64),
        cache_queries: Some(stats.prefix_queries as f64),
        cache_hit_rate: None,
        prompt_tokens: Some(stats.prompt_tokens as f64),
        output_tokens: Some(stats.generation_tokens as f64),
        queue: timer(&stats.queue_time),
        prefill: timer(&stats.prefill_time),
        ttft: timer(&stats.ttft),
        gap: timer(&stats.inter_token),
    };
    [(String::new(), sample)].into()
}

pub(super) fn gpu(reading: GpuReading) -> GpuSample {
    let fields = [
        (Field::Utilization, reading.utilization),
        (Field::SmOccupancy, reading.sm_occupancy),
        (Field::Power, reading.watts),
        (Field::Energy, reading.joules),
        (Field::SmClock, reading.clock_mhz * 1e6),
        (Field::Temperature, reading.celsius),
    ];
    GpuSample {
        name: "Simulated GPU".into(),
        fields: fields.into(),
        throttle_reasons: Some(reading.throttle_reasons),
        ..GpuSample::default()
    }
}
