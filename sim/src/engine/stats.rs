//! The counters and gauges behind `/metrics`.

use std::time::Duration;

// vLLM's bucket bounds, in seconds.
const FIRST_TOKEN: &[f64] = &[
    0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0,
    80.0, 160.0, 640.0, 2560.0,
];
const INTER_TOKEN: &[f64] = &[
    0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0, 80.0,
];
const REQUEST: &[f64] = &[
    0.3, 0.5, 0.8, 1.0, 1.5, 2.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 40.0, 50.0, 60.0, 120.0, 240.0, 480.0,
    960.0, 1920.0, 7680.0,
];

/// The server's own view, as of the end of a step. Network delay and single requests' stalls
/// happen outside it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub running: usize,
    /// Requests that the scheduler has seen and left waiting.
    pub waiting: usize,
    /// The share of KV blocks that requests hold.
    pub kv_usage: f64,
    /// Times that a running request lost its KV blocks.
    pub preemptions: u64,
    /// Prompt tokens looked up in the prefix cache.
    pub prefix_queries: u64,
    pub prefix_hits: u64,
    /// Tokens of the prompts that reached their first token, cached or not.
    pub prompt_tokens: u64,
    pub generation_tokens: u64,
    /// Replies that reached their length.
    pub finished_length: u64,
    pub finished_stop: u64,
    /// Replies that ended in an error event.
    pub finished_error: u64,
    /// Requests abandoned by their client.
    pub aborted: u64,
    /// Times that the server woke from sleep.
    pub cold_starts: u64,
    /// From arrival to the first token.
    pub ttft: Histogram,
    /// Between the tokens of a reply.
    pub inter_token: Histogram,
    /// From arrival to the last token.
    pub e2e: Histogram,
    /// From the end of the step during which a request arrived, to its first step.
    pub queue_time: Histogram,
    /// From a request's first step to its first token.
    pub prefill_time: Histogram,
    /// From the first token to the last.
    pub decode_time: Histogram,
}

impl Stats {
    pub(super) fn new() -> Self {
        let with = |bounds| Histogram { bounds, ..Histogram::default() };
        Self {
            ttft: with(FIRST_TOKEN),
            inter_token: with(INTER_TOKEN),
            e2e: with(REQUEST),
            queue_time: with(REQUEST),
            prefill_time: with(REQUEST),
            decode_time: with(REQUEST),
            ..Self::default()
        }
    }
}

/// A classic Prometheus histogram of times.
#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    /// All observations together, in seconds.
    pub sum: f64,
    pub count: u64,
    bounds: &'static [f64],
    counts: [u64; FIRST_TOKEN.len() + 1],
}

impl Histogram {
    pub(super) fn observe(&mut self, time: Duration) {
        let seconds = time.as_secs_f64();
        self.sum += seconds;
        self.count += 1;
        // Nearly every observation is a gap between tokens, which lands in the first few buckets.
        let bucket = self.bounds.iter().take_while(|&&bound| bound < seconds);
        self.counts[bucket.count()] += 1;
    }

    /// Each bucket's upper bound and its own count.
    pub(crate) fn buckets(&self) -> Vec<(f64, u64)> {
        let bounds = self.bounds.iter().copied().chain([f64::MAX]);
        bounds.zip(self.counts).collect()
    }
}
