//! The figures of a run that may be missing. Each is a key in run files and a last-run gauge.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::named_enum;

named_enum! {
    /// One number about a run.
    Figure {
        /// Mean requests in flight, as the client counted them.
        MeanInFlight = "mean_in_flight",
        /// How long at least one request was in flight.
        Busy = "busy_seconds",
        /// Tokens that the server's chat template adds to a prompt.
        TemplateTokens = "template_tokens",
        /// Tokens that the server counts for a word of a generated prompt.
        TokensPerWord = "tokens_per_word",
        /// The context that the pattern `agent` is fitted to.
        FittedContext = "fitted_context_tokens",
        /// How many steps the client's requests were made plainer to suit the server.
        Plainness = "plainer_request_steps",
        /// How long the server took to start, in the first run after `compare --serve` has started it.
        Start = "start_seconds",
        /// How long its first reply then took.
        FirstReply = "first_reply_seconds",
        /// Failed requests that were turned away with a 429, a 503 or an error event.
        Shed = "shed_requests",
        /// Served requests per second.
        Throughput = "served_requests_per_second",
        /// Output tokens of served requests per second.
        TokenThroughput = "output_tokens_per_second",
        /// Requests per second that were served within every latency objective.
        Goodput = "good_requests_per_second",
        /// From the start of the silence to the end of the last request sent before it.
        Drain = "drain_seconds",
        /// TTFT of the first request after the silence, or the timeout if it was not served.
        Recovery = "recovery_ttft_seconds",
        /// How late the client sent its requests, at the 99th percentile.
        SendLag = "send_lag_p99_seconds",
        /// Mean requests that the server was running.
        MeanRunning = "mean_running",
        /// Most requests that the server was running.
        PeakRunning = "peak_running",
        /// Mean requests in the server's queue.
        MeanWaiting = "mean_waiting",
        /// Most requests in the server's queue.
        PeakWaiting = "peak_waiting",
        /// Share of readings in which requests waited.
        Queueing = "queueing_ratio",
        /// Share of readings in which requests waited while running stood within 5% of its peak.
        Pinned = "pinned_ratio",
        /// Mean share of the KV cache in use.
        MeanKv = "mean_kv_usage_ratio",
        /// Largest share of the KV cache in use.
        PeakKv = "peak_kv_usage_ratio",
        /// Requests that the server preempted.
        Preemptions = "preemptions",
        /// Share of prompt tokens that the server found in its prefix cache.
        CacheHits = "cache_hit_ratio",
        /// Mean time that a request spent in the server's queue.
        QueueTime = "mean_queue_seconds",
        /// Mean time that the server spent on a request's prefill.
        PrefillTime = "mean_prefill_seconds",
        /// Mean TTFT by the server's own clock.
        ServerTtft = "mean_server_ttft_seconds",
        /// Mean interval between tokens by the server's own clock.
        ServerGap = "mean_server_gap_seconds",
        /// Output tokens that the server counted, for all of its clients.
        ServerOutputTokens = "server_output_tokens",
        /// Share of the server's tokens that were ours.
        OurShare = "our_share_ratio",
        /// Mean TTFT of served requests by the client's clock.
        MeanTtft = "mean_served_ttft_seconds",
        /// Mean GPU utilisation over the target's devices.
        MeanGpu = "mean_gpu_utilization_ratio",
        /// Highest GPU utilisation, as a mean over the target's devices.
        PeakGpu = "peak_gpu_utilization_ratio",
        /// Mean SM occupancy over the target's devices.
        MeanOccupancy = "mean_gpu_sm_occupancy_ratio",
        /// Mean SM clock over the target's devices.
        MeanClock = "mean_gpu_sm_clock_hertz",
        /// Highest temperature of any of the target's devices.
        PeakTemperature = "peak_gpu_temperature_celsius",
        /// Share of readings in which heat or power slowed one of the target's devices.
        Throttled = "gpu_throttled_ratio",
        /// Energy that the target's devices used, for all of their clients.
        Energy = "gpu_energy_joules",
        /// Energy per million output tokens. Missing where others may have shared the server.
        EnergyPerMillion = "joules_per_million_tokens",
        /// Cost per million output tokens, in the price's currency. Missing where others may have shared the server.
        CostPerMillion = "cost_per_million_tokens",
    }
}

/// The figures that were measured. A missing one is unknown, never zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Figures(BTreeMap<Figure, f64>);

impl Figures {
    /// A figure, if it was measured.
    pub fn get(&self, figure: Figure) -> Option<f64> {
        self.0.get(&figure).copied()
    }

    /// Keeps a figure if it is a finite number.
    pub fn set(&mut self, figure: Figure, value: Option<f64>) {
        self.0.extend(value.filter(|value| value.is_finite()).map(|value| (figure, value)));
    }

    pub fn iter(&self) -> impl Iterator<Item = (Figure, f64)> {
        self.0.iter().map(|(figure, value)| (*figure, *value))
    }
}
