//! The causes that can be named, and the facts that show them.

use infercanary_model::{Figure, Metric, Percentile, Reason};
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

/// What the evidence comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagnosis {
    Likely(Cause),
    Mixed,
    /// The server's own metrics could not be read.
    NoMetrics,
    /// Replies pause for longer than any prefill explains.
    Pauses,
    Unclear,
}

/// What is wrong with a run that has no baseline. Numbers are shares of its requests or of their time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symptom {
    Unserved(f64),
    MisleadingTtft,
    Queued(f64),
    Preempted,
}

/// Something that the explanation rests on. Pairs are the baseline's and the candidate's.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Moved(Quantity, f64, f64),
    Was(Figure, f64),
    Suspect(Cause, Box<Fact>),
    Errors(Vec<(Reason, u64)>),
    Failed { reasons: Vec<(Reason, u64)>, failed: u64, offered: u64 },
    Dropped { dropped: u64, offered: u64, in_flight: u64 },
    NoLookups { baseline_hits: f64 },
    PinnedBelow(f64, f64),
    Unqueued { running: f64 },
    SlowReplica { address: String, figure: Figure, time: f64, others: f64 },
    OtherGpu(String, String),
    OtherVersion(String, String),
    SelfMade { clients: u64, rate: f64, ttft: f64 },
}

/// What can move between the sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Figure(Figure),
    Latency(Metric, Percentile),
    FailedShare,
    PromptTokens,
    ReplyTokens,
    Replicas,
    /// The mean TTFT that the server's own clock does not see.
    Outside,
}

/// The likely cause of a regression or of a bad run, and what shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    pub symptom: Option<Symptom>,
    pub diagnosis: Diagnosis,
    pub facts: Vec<Fact>,
    /// The kind of server, whose settings the advice names.
    pub engine: String,
}

impl Explanation {
    pub(super) fn new(diagnosis: Diagnosis, facts: impl IntoIterator<Item = Option<Fact>>) -> Self {
        Self { symptom: None, diagnosis, facts: facts.into_iter().flatten().collect(), engine: String::new() }
    }

    pub(super) fn of(cause: Cause, facts: impl IntoIterator<Item = Option<Fact>>) -> Self {
        Self::new(Diagnosis::Likely(cause), facts)
    }

    /// There is none where the evidence is missing or mixed.
    pub fn cause(&self) -> Option<Cause> {
        if let Diagnosis::Likely(cause) = self.diagnosis { Some(cause) } else { None }
    }
}
