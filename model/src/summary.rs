//! A run's counts, quantiles and evidence: all that the judge sees.

use std::{
    collections::BTreeMap,
    ops::{Index, IndexMut},
};

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::{
    Calibration, Figure, Figures, Kind, Metric, Outcome, Pattern, Percentile, Reason, answers::Answers,
    config::Target, named_enum,
};

/// Below this share of the server's tokens, other traffic has shaped a run.
pub(crate) const ALONE_SHARE: f64 = 0.95;

named_enum! {
    /// Why a run says nothing about the server.
    Invalid {
        /// The client sent late or stalled.
        ClientLate = "client_late",
        /// The client ran out of sockets or memory.
        ClientResources = "client_resources",
        /// The wall clock jumped or the machine slept.
        ClockJump = "clock_jump",
        /// The server restarted or changed its version, model or revision.
        ServerChanged = "server_changed",
        /// The server did not start, so nothing was sent.
        DidNotStart = "did_not_start",
    }
}

/// What was measured. Empty text is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// What is deployed: a commit, tag or profile hash.
    pub revision: String,
    /// One life of the server process: its start time in Unix seconds, or a hash of its replicas'.
    pub deployment: String,
    pub version: String,
    /// `vllm`, `sglang` or `llamacpp`.
    #[serde(default)]
    pub engine: String,
    pub model: String,
    /// The kind and number of its GPUs.
    pub gpu: String,
    pub simulated: bool,
    /// No users share the target.
    pub dedicated: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcomes {
    pub ok: u64,
    /// Never sent.
    pub dropped: u64,
    pub timeout: u64,
    pub error: u64,
}

impl Outcomes {
    /// The count of one outcome.
    pub fn of(&mut self, outcome: Outcome) -> &mut u64 {
        match outcome {
            Outcome::Ok => &mut self.ok,
            Outcome::Dropped => &mut self.dropped,
            Outcome::Timeout => &mut self.timeout,
            Outcome::Error => &mut self.error,
        }
    }
}

/// One metric of one shape, in seconds. Without observations the quantiles are missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quantiles {
    pub count: u64,
    pub p50: Option<f64>,
    pub p95: Option<f64>,
    pub p99: Option<f64>,
    /// The geometric mean of the middle 60%. Only the metrics of served requests have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub typical: Option<f64>,
}

impl Quantiles {
    pub fn get(mut self, percentile: Percentile) -> Option<f64> {
        *self.slot(percentile)
    }

    /// Where one of the three is kept.
    pub fn slot(&mut self, percentile: Percentile) -> &mut Option<f64> {
        match percentile {
            Percentile::P50 => &mut self.p50,
            Percentile::P95 => &mut self.p95,
            Percentile::P99 => &mut self.p99,
        }
    }
}

/// One shape of a run. Token counts are sums over its served requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShapeSummary {
    /// Prompt tokens, by the server's count.
    pub prompt_tokens: u64,
    /// Output tokens, by the server's count.
    pub output_tokens: u64,
    /// Output tokens that were asked for.
    pub asked_tokens: u64,
    /// Replies with fewer tokens than were asked for.
    pub short_replies: u64,
    /// Prompt tokens that an earlier request of the run had sent: the cache hits that were meant.
    pub repeated_tokens: u64,
    /// Prompt tokens that came from the prefix cache, where replies say.
    pub cached_tokens: Option<u64>,
    /// Replies without any text, and replies that call a tool. Format 1 has neither.
    pub empty_replies: Option<u64>,
    pub tool_replies: Option<u64>,
    #[serde(flatten, deserialize_with = "every_metric")]
    pub metrics: BTreeMap<Metric, Quantiles>,
}

/// A stored run must have every metric, so a new one needs a migration. Other keys are passed over.
fn every_metric<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<Metric, Quantiles>, D::Error> {
    let keys = serde_json::Map::deserialize(from)?;
    let read = |metric: &Metric| {
        let stored = keys.get(metric.name()).ok_or_else(|| Error::missing_field(metric.name()))?;
        Ok((*metric, Quantiles::deserialize(stored).map_err(Error::custom)?))
    };
    Metric::ALL.iter().map(read).collect()
}

/// A metric that a run lacks has no observations.
impl Index<Metric> for ShapeSummary {
    type Output = Quantiles;

    fn index(&self, metric: Metric) -> &Quantiles {
        self.metrics.get(&metric).unwrap_or(&Quantiles {
            count: 0,
            p50: None,
            p95: None,
            p99: None,
            typical: None,
        })
    }
}

impl IndexMut<Metric> for ShapeSummary {
    fn index_mut(&mut self, metric: Metric) -> &mut Quantiles {
        self.metrics.entry(metric).or_default()
    }
}

/// One pattern against one target, once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub target: String,
    pub pattern: String,
    /// What decided when requests were sent.
    pub kind: Kind,
    /// The pattern was declared to overload the server.
    #[serde(default)]
    pub overload: bool,
    /// Whether it may be judged.
    pub valid: bool,
    pub invalid_reason: Option<Invalid>,
    /// A random id of the process that measured it. Sequence numbers count within one.
    pub origin: String,
    /// Counts this target's runs of this pattern, from 1 and without gaps.
    pub sequence: u64,
    pub seed: u32,
    /// The workload fingerprint. Runs are comparable only if it is equal.
    pub workload: String,
    /// When it ended, in Unix seconds.
    pub ended: f64,
    /// Its seconds, from its start to the end of its last request or stage.
    pub duration: f64,
    /// The pattern's timeout in seconds. A quantile this high is only a lower bound.
    pub timeout: f64,
    #[serde(flatten)]
    pub identity: Identity,
    /// Requests that were due and not held back.
    pub offered: u64,
    pub delivery: Option<f64>,
    pub outcomes: Outcomes,
    /// Errors by reason, where there were any.
    pub errors: BTreeMap<Reason, u64>,
    /// Those of the dropped requests that were turns of a conversation which had failed.
    #[serde(default)]
    pub prevented: u64,
    /// Requests sent again because an idle connection had closed.
    pub resends: u64,
    /// Requests kept from a busy shared server. A run with any is never gated.
    pub held_back: u64,
    /// Most requests in flight, as the client counted them.
    pub peak_in_flight: u64,
    /// Latency and tokens by shape.
    pub shapes: BTreeMap<String, ShapeSummary>,
    /// Throughput, and the evidence from the server and its GPUs.
    pub figures: Figures,
    /// The server's evidence by replica, where the target has several.
    pub replicas: BTreeMap<String, Figures>,
    /// Only a check of answers has these, and it has no traffic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<Box<Answers>>,
}

impl Summary {
    /// The record of a failed start, which keeps a second try from erasing it.
    pub fn failed_start(target: &Target, pattern: &Pattern, revision: &str, seed: u32, now: f64) -> Self {
        Self {
            target: target.name.clone(),
            pattern: pattern.name.clone(),
            invalid_reason: Some(Invalid::DidNotStart),
            // An origin of its own, so that it takes no number from the target's runs.
            origin: format!("{now:.3}"),
            sequence: 1,
            seed,
            workload: target.workload(pattern),
            ended: now,
            identity: Identity { revision: revision.into(), ..Identity::default() },
            ..Self::default()
        }
    }

    /// How its server counted a prompt, if that is known.
    pub fn calibration(&self) -> Option<Calibration> {
        let figure = |figure| self.figures.get(figure);
        Some(Calibration {
            template_tokens: figure(Figure::TemplateTokens)?,
            tokens_per_word: figure(Figure::TokensPerWord).filter(|tokens| *tokens > 0.0)?,
            context: figure(Figure::FittedContext).map(|tokens| tokens as u32),
        })
    }

    /// Whether the server is known to have had other traffic.
    pub fn shared_the_server(&self) -> bool {
        self.figures.get(Figure::OurShare).is_some_and(|share| share < ALONE_SHARE)
    }
}
