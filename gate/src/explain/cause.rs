//! The causes that can be named.

use serde::Serialize;

/// Why requests were slow or unserved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Requests wait for a place in the batch.
    SequenceLimit,
    /// Requests wait for prompts to be prefilled.
    Prefill,
    /// Prompts or replies are longer.
    Lengths,
    /// Other requests' work in the same steps delays tokens.
    BatchInterference,
    /// Other clients load the server.
    OtherTraffic,
    /// The KV cache is full, so requests wait or are preempted.
    Preemption,
    /// Fewer prompt tokens come from the prefix cache.
    CacheHits,
    /// There are fewer replicas, or one is slow.
    Replicas,
    /// Heat or power lowers the GPU's clock.
    Throttling,
    /// Time is lost between the client and the engine.
    Network,
    /// The same work takes longer.
    SlowerDecoding,
    /// The server refuses or breaks off requests.
    Errors,
    /// More is offered than the server completes, and the client's cap drops the rest.
    Overload,
    /// A closed loop's own concurrency sets its TTFT.
    ClosedLoop,
}

impl Cause {
    /// The cause in a sentence.
    pub(super) const fn title(self) -> &'static str {
        match self {
            Self::SequenceLimit => "queueing at the sequence limit",
            Self::Prefill => "queueing behind prefill",
            Self::Lengths => "longer prompts or replies",
            Self::BatchInterference => "batch interference",
            Self::OtherTraffic => "other traffic on the server",
            Self::Preemption => "a full KV cache",
            Self::CacheHits => "fewer prefix cache hits",
            Self::Replicas => "a missing or slow replica",
            Self::Throttling => "a throttled GPU",
            Self::Network => "time lost outside the engine",
            Self::SlowerDecoding => "slower decoding",
            Self::Errors => "failed requests",
            Self::Overload => "more load than the server completes",
            Self::ClosedLoop => "the closed loop itself",
        }
    }

    /// Settings have vLLM's names; docs/causes.md gives other servers'.
    pub(super) const fn advice(self) -> &'static str {
        match self {
            Self::SequenceLimit => "Look at max-num-seqs and the number of replicas.",
            Self::Prefill => {
                "Look at max-num-batched-tokens and at what sets prefill speed, such as the attention backend."
            }
            Self::Lengths => "Look at the chat template, the tokenizer and whatever ends replies.",
            Self::BatchInterference => {
                "Look at max-num-batched-tokens and max-num-seqs, which bound a step's work."
            }
            Self::OtherTraffic => "Look at who else uses the server, and measure again without them.",
            Self::Preemption => "Look at gpu-memory-utilization, kv-cache-dtype and num-gpu-blocks-override.",
            Self::CacheHits => "Look at enable-prefix-caching, and at routing between replicas.",
            Self::Replicas => "Look at the number of replicas, and at the node of a slow one.",
            Self::Throttling => "Look at the machine's cooling and power limit, not at the profile.",
            Self::Network => "Look at the network, proxies and the server's HTTP front end.",
            Self::SlowerDecoding => {
                "Look at the image, dtype, quantization, enforce-eager and the kind of GPU."
            }
            Self::Errors => "Look at the server's log, and at the limits of any gateway before it.",
            Self::Overload => "Look at the number of replicas, or at the pattern's rate and max_in_flight.",
            Self::ClosedLoop => "Compare in an open loop, at one rate that both sides sustain.",
        }
    }
}
