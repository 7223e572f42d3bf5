//! A cause and its evidence, in words.

use std::fmt;

use infercanary_judge::explain::{Cause, Diagnosis, Explanation, Fact, Quantity, Symptom};
use infercanary_model::{
    Figure, Metric, Reason,
    text::{number, percent, seconds},
};
use serde::Serialize;

use crate::matrix::group::name;

/// The share of a closed loop's throughput that an open loop can offer without a standing queue.
const FAIR_LOAD: f64 = 0.7;

/// An explanation as plain text, which may hold names from a config.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Worded {
    /// There is none where the evidence is missing or mixed.
    pub cause: Option<Cause>,
    /// The finding in a few words.
    pub headline: String,
    /// The figures that show it.
    pub evidence: Vec<String>,
    /// What to look at next, as a sentence.
    pub advice: String,
}

impl From<&Explanation> for Worded {
    fn from(explanation: &Explanation) -> Self {
        let (headline, advice) = match explanation.diagnosis {
            Diagnosis::Likely(cause) => {
                (&*format!("Likely cause: {}", title(cause)), &*advice(cause, &explanation.engine))
            }
            Diagnosis::Mixed => ("The evidence is mixed", "Change one thing at a time."),
            Diagnosis::NoMetrics => (
                "No cause is named, because the server's evidence is missing",
                "Let infercanary read the server's /metrics, or each replica's behind a load balancer.",
            ),
            Diagnosis::Pauses => (
                "Replies pause for longer than any prefill explains, and the evidence does not say why",
                "Look for garbage collection, compilation, CPU limits and buffering proxies.",
            ),
            Diagnosis::Unclear => (
                "No single cause shows in the evidence",
                "Look at the server's log and the report's timeline.",
            ),
        };
        let headline = match explanation.symptom {
            None => headline.into(),
            Some(Symptom::Unserved(share)) => {
                format!("{} of requests went unserved. {headline}", percent(share))
            }
            Some(Symptom::MisleadingTtft) => format!("This TTFT misleads. {headline}"),
            Some(Symptom::Queued(share)) => {
                format!("Requests spent {} of their time queued. {headline}", percent(share))
            }
            Some(Symptom::Preempted) => format!("Requests were preempted. {headline}"),
        };
        let advice = match explanation.facts.first() {
            Some(Fact::SelfMade { rate, .. }) => {
                format!("{advice}: here at most {} req/s.", number(FAIR_LOAD * rate))
            }
            _ => advice.into(),
        };
        Self {
            cause: explanation.cause(),
            headline,
            evidence: explanation.facts.iter().map(fact).collect(),
            advice,
        }
    }
}

impl fmt::Display for Worded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let evidence = self.evidence.join("; ");
        match (self.cause, evidence.split_at_checked(1)) {
            (Some(_), Some((first, rest))) => write!(f, "{}. {}{rest}.", self.headline, first.to_uppercase()),
            (_, _) if evidence.is_empty() => write!(f, "{}.", self.headline),
            _ => write!(f, "{}: {evidence}.", self.headline),
        }?;
        write!(f, " {}", self.advice)
    }
}

/// `3 http_5xx, 1 reset`.
pub(crate) fn reasons(counts: &[(Reason, u64)]) -> String {
    counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect::<Vec<_>>().join(", ")
}

pub(crate) fn fact(fact: &Fact) -> String {
    match *fact {
        Fact::Moved(Quantity::Figure(Figure::MeanGpu), before, after) if (after - before).abs() < 0.05 => {
            "the GPU is no busier".into()
        }
        Fact::Moved(quantity, before, after) => {
            let (subject, show) = subject(quantity);
            match (show(before), show(after)) {
                (before, after) if before == after => format!("{subject} stayed at {after}"),
                (before, after) => format!("{subject} went from {before} to {after}"),
            }
        }
        Fact::Was(Figure::PeakWaiting, count) => format!("up to {count:.0} requests waited"),
        Fact::Was(Figure::OurShare, share) => {
            format!("only {} of the server's tokens were ours", percent(share))
        }
        Fact::Was(Figure::Throttled, share) => {
            format!("heat or power throttled the GPU {} of the time", percent(share))
        }
        Fact::Was(Figure::PeakKv, share) => format!("KV cache use reached {}", percent(share)),
        Fact::Was(Figure::Preemptions, count) => format!("there were {count:.0} preemptions"),
        Fact::Was(Figure::PeakRunning, count) => format!("running was pinned at {count:.0}"),
        Fact::Was(Figure::PrefillTime, time) => {
            format!("prompts took {} each, and there was always one in prefill", seconds(time))
        }
        Fact::Was(figure, value) => {
            let (subject, show) = subject(Quantity::Figure(figure));
            format!("{subject} was {}", show(value))
        }
        Fact::Suspect(cause, ref first) => format!("{} ({})", title(cause), self::fact(first)),
        Fact::Errors(ref counts) => format!("the candidate's errors were {}", reasons(counts)),
        Fact::Failed { reasons: ref counts, failed, offered } => {
            format!("{failed} of {offered} requests failed: {}", reasons(counts))
        }
        Fact::Dropped { dropped, offered, in_flight } => {
            format!("{dropped} of {offered} requests were dropped with {in_flight} in flight")
        }
        Fact::NoLookups { baseline_hits: hits } => format!(
            "the baseline had {} of prompt tokens cached, and the candidate looks none up",
            percent(hits)
        ),
        Fact::PinnedBelow(before, after) => {
            format!("running is pinned at {after:.0} where the baseline reached {before:.0}")
        }
        Fact::Unqueued { running: count } => {
            format!("the server ran up to {count:.0} at once, without a lasting queue")
        }
        Fact::SlowReplica { ref address, figure, time, others } => {
            let (address, time, others) = (name(address), seconds(time), seconds(others));
            let title = if figure == Figure::ServerGap { "gap" } else { "TTFT" };
            format!("replica {address} is slow, with a mean {title} of {time} against the others' {others}")
        }
        Fact::OtherGpu(ref before, ref after) => {
            format!("the GPU went from {} to {}", name(before), name(after))
        }
        Fact::OtherVersion(ref before, ref after) => {
            format!("the server's version went from {} to {}", name(before), name(after))
        }
        Fact::SelfMade { clients, rate, ttft } => {
            let (turn, rate, ttft) = (seconds(clients as f64 / rate), number(rate), seconds(ttft));
            format!(
                "its TTFT is just concurrency / throughput: {clients} / {rate} req/s = {turn}, against a mean TTFT of \
                 {ttft}; nearly all clients are waiting for a first token at any time"
            )
        }
    }
}

/// A quantity's name, and how its values read.
fn subject(quantity: Quantity) -> (String, fn(f64) -> String) {
    let count = |value| format!("{value:.0}");
    let (subject, show): (_, fn(f64) -> String) = match quantity {
        Quantity::Latency(Metric::Gap, _) => ("the median gap between tokens", seconds),
        Quantity::Latency(metric, at) => {
            return (format!("the {at} of a reply's {}", metric.title()), seconds);
        }
        Quantity::FailedShare => ("the share that failed", percent),
        Quantity::PromptTokens => ("tokens in a prompt", count),
        Quantity::ReplyTokens => ("tokens in a reply", count),
        Quantity::Replicas => ("replicas", count),
        Quantity::Outside => ("mean TTFT beyond the server's own clock", seconds),
        Quantity::Figure(Figure::MeanRunning) => ("the mean batch", number),
        Quantity::Figure(Figure::PeakRunning) => ("the largest batch", count),
        Quantity::Figure(Figure::PeakWaiting) => ("the longest queue", count),
        Quantity::Figure(Figure::QueueTime) => ("mean queue time", seconds),
        Quantity::Figure(Figure::PrefillTime) => ("mean prefill time", seconds),
        Quantity::Figure(Figure::ServerTtft) => ("the server's own mean TTFT", seconds),
        Quantity::Figure(Figure::PeakKv) => ("peak KV cache use", percent),
        Quantity::Figure(Figure::Preemptions) => ("preemptions", count),
        Quantity::Figure(Figure::CacheHits) => ("the cached share of prompt tokens", percent),
        Quantity::Figure(Figure::OurShare) => ("our share of the server's tokens", percent),
        Quantity::Figure(Figure::MeanGpu) => ("GPU utilisation", percent),
        Quantity::Figure(Figure::MeanClock) => ("the GPU's clock", |hertz| format!("{:.0} MHz", hertz / 1e6)),
        Quantity::Figure(Figure::Throttled) => ("time throttled by heat or power", percent),
        Quantity::Figure(Figure::PeakTemperature) => {
            ("peak temperature", |celsius| format!("{celsius:.0} °C"))
        }
        Quantity::Figure(figure) => (figure.name(), number),
    };
    (subject.into(), show)
}

fn title(cause: Cause) -> &'static str {
    match cause {
        Cause::SequenceLimit => "queueing at the sequence limit",
        Cause::Prefill => "queueing behind prefill",
        Cause::Lengths => "longer prompts or replies",
        Cause::BatchInterference => "batch interference",
        Cause::OtherTraffic => "other traffic on the server",
        Cause::Preemption => "a full KV cache",
        Cause::CacheHits => "fewer prefix cache hits",
        Cause::Replicas => "a missing or slow replica",
        Cause::Throttling => "a throttled GPU",
        Cause::Network => "time lost outside the engine",
        Cause::SlowerDecoding => "slower decoding",
        Cause::Errors => "failed requests",
        Cause::Overload => "more load than the server completes",
        Cause::ClosedLoop => "the closed loop itself",
    }
}

fn advice(cause: Cause, engine: &str) -> String {
    // The names of vLLM, SGLang and llama.cpp, and words for any other server.
    let own = |names: [&'static str; 4]| {
        names[["vllm", "sglang", "llamacpp"].iter().position(|name| *name == engine).unwrap_or(3)]
    };
    let sequences =
        own(["max-num-seqs", "max-running-requests", "--parallel", "the limit on requests in a batch"]);
    let tokens = own([
        "max-num-batched-tokens",
        "chunked-prefill-size",
        "--batch-size, --ubatch-size",
        "the limit on tokens in a step",
    ]);
    let cache = own([
        "gpu-memory-utilization, kv-cache-dtype and num-gpu-blocks-override",
        "mem-fraction-static and kv-cache-dtype",
        "--ctx-size and --cache-type-k",
        "the size of the KV cache",
    ]);
    let prefixes = own([
        "enable-prefix-caching",
        "disable-radix-cache",
        "--no-cache-prompt",
        "the setting for prefix caching",
    ]);
    let speed = own([
        "dtype, quantization, enforce-eager",
        "dtype, quantization, disable-cuda-graph",
        "the model file, --threads, --n-gpu-layers",
        "data type, quantization",
    ]);
    match cause {
        Cause::SequenceLimit => format!("Look at {sequences} and the number of replicas."),
        Cause::Prefill => {
            format!("Look at {tokens} and at what sets prefill speed, such as the attention backend.")
        }
        Cause::Lengths => "Look at the chat template, the tokenizer and whatever ends replies.".into(),
        Cause::BatchInterference => format!("Look at {tokens} and {sequences}, which bound a step's work."),
        Cause::OtherTraffic => "Look at who else uses the server, and measure again without them.".into(),
        Cause::Preemption => format!("Look at {cache}."),
        Cause::CacheHits => format!("Look at {prefixes}, and at routing between replicas."),
        Cause::Replicas => "Look at the number of replicas, and at the node of a slow one.".into(),
        Cause::Throttling => "Look at the machine's cooling and power limit, not at the profile.".into(),
        Cause::Network => "Look at the network, proxies and the server's HTTP front end.".into(),
        Cause::SlowerDecoding => format!("Look at the image, {speed} and the kind of GPU."),
        Cause::Errors => "Look at the server's log, and at the limits of any gateway before it.".into(),
        Cause::Overload => {
            "Look at the number of replicas, or at the pattern's rate and max_in_flight.".into()
        }
        Cause::ClosedLoop => {
            "For a fair comparison, give every side one open-loop rate that the slowest sustains".into()
        }
    }
}
