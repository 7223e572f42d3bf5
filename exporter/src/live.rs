//! The cumulative series of one pattern on one target. They all exist, at zero, before any traffic.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use infercanary_model::{
    config::Objective,
    outcome::{Attempt, Ending, Outcome, Reason},
    pattern::Pattern,
    summary::Invalid,
};
use prometheus_client::metrics::{
    counter::Counter,
    histogram::{Histogram, NativeHistogramConfig},
};

/// Each native bucket is 2.2% wider than the last.
const SCHEMA: i8 = 5;
/// Tokens that arrive in one read are this close. They share the zero bucket.
const ZERO_SECONDS: f64 = 1e-5;
/// Classic buckets, for stores without native histograms.
const REQUEST_BUCKETS: &[f64] = &[
    0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 5.0, 7.0, 10.0, 15.0,
    20.0, 30.0, 60.0, 120.0, 180.0,
];
const TOKEN_BUCKETS: &[f64] = &[0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

fn histogram(buckets: &[f64]) -> Histogram {
    let native = NativeHistogramConfig::with_schema(SCHEMA).zero_threshold(ZERO_SECONDS);
    Histogram::new_classic_and_native(buckets.iter().copied(), native)
}

/// A counter for each variant of an enum.
pub(crate) struct Counters<K>(pub Vec<(K, Counter)>);

impl<K: Copy + PartialEq> Counters<K> {
    pub(crate) fn new(keys: impl IntoIterator<Item = K>) -> Self {
        Self(keys.into_iter().map(|key| (key, Counter::default())).collect())
    }

    pub(crate) fn add(&self, key: K, amount: u64) {
        for (_, counter) in self.0.iter().filter(|(known, _)| *known == key) {
            counter.inc_by(amount);
        }
    }
}

/// Prompt and output tokens.
pub(crate) fn token_counters() -> Counters<&'static str> {
    Counters::new(["prompt", "output"])
}

pub(crate) struct LiveObjective {
    pub objective: Objective,
    pub title: String,
    /// Requests by whether they met it.
    pub requests: Counters<bool>,
}

pub(crate) struct LiveShape {
    pub name: String,
    pub requests: Counters<Outcome>,
    pub tokens: Counters<&'static str>,
    /// Of unserved and of served requests.
    pub ttft: [Histogram; 2],
    pub e2e: [Histogram; 2],
    pub tpot: Histogram,
    pub gap: Histogram,
    pub longest_gap: Histogram,
    pub objectives: Vec<LiveObjective>,
}

pub(crate) struct LivePattern {
    pub name: String,
    timeout: Duration,
    pub shapes: Vec<LiveShape>,
    pub errors: Counters<Reason>,
    /// Runs by why they were invalid, if they were.
    pub runs: Counters<Option<Invalid>>,
    pub resends: Counter,
    pub held_back: Counter,
    pub distorted: Counter,
    pub in_flight: AtomicU32,
}

impl LivePattern {
    pub(crate) fn new(pattern: &Pattern, objectives: &[Objective]) -> Arc<Self> {
        // Unserved requests all enter at the timeout, so lower buckets would stay empty and add nothing to a sum.
        let below = REQUEST_BUCKETS.partition_point(|bound| *bound < pattern.timeout.as_secs_f64());
        let unserved = &REQUEST_BUCKETS[below.saturating_sub(1)..];
        let shape = |name: &String| {
            let mut covering: Vec<LiveObjective> = Vec::new();
            for objective in objectives.iter().filter(|objective| objective.covers(&pattern.name, name)) {
                // Two rules that say the same of a shape would be one series twice.
                if covering.iter().all(|known| known.title != objective.title()) {
                    let requests = Counters::new([false, true]);
                    covering.push(LiveObjective {
                        objective: objective.clone(),
                        title: objective.title(),
                        requests,
                    });
                }
            }
            LiveShape {
                name: name.clone(),
                requests: Counters::new(Outcome::ALL.iter().copied()),
                tokens: token_counters(),
                ttft: [unserved, REQUEST_BUCKETS].map(histogram),
                e2e: [unserved, REQUEST_BUCKETS].map(histogram),
                tpot: histogram(TOKEN_BUCKETS),
                gap: histogram(TOKEN_BUCKETS),
                longest_gap: histogram(TOKEN_BUCKETS),
                objectives: covering,
            }
        };
        Arc::new(Self {
            name: pattern.name.clone(),
            timeout: pattern.timeout,
            shapes: pattern.shapes.iter().map(|known| shape(&known.name)).collect(),
            errors: Counters::new(Reason::ALL.iter().copied().filter(|reason| *reason != Reason::Client)),
            runs: Counters::new(
                Invalid::ALL
                    .iter()
                    .copied()
                    .filter(|reason| *reason != Invalid::DidNotStart)
                    .map(Some)
                    .chain([None]),
            ),
            resends: Counter::default(),
            held_back: Counter::default(),
            distorted: Counter::default(),
            in_flight: AtomicU32::new(0),
        })
    }

    pub(crate) fn set_in_flight(&self, requests: u32) {
        self.in_flight.store(requests, Ordering::Relaxed);
    }

    pub(crate) fn record(&self, shape: usize, attempt: &Attempt) {
        let (shape, ending) = (&self.shapes[shape], &attempt.ending);
        self.resends.inc_by(attempt.resent.into());
        if let Some(reply) = ending.reply() {
            shape.tokens.add("prompt", reply.usage.prompt_tokens.into());
            shape.tokens.add("output", reply.usage.output_tokens.into());
        }
        // What the client itself delayed or broke is not blamed on the server.
        if attempt.distorted {
            self.distorted.inc();
            return;
        }
        shape.requests.add(ending.outcome(), 1);
        if let Ending::Error(reason) = ending {
            self.errors.add(*reason, 1);
        }
        for live in &shape.objectives {
            live.objective.is_met_by(ending).into_iter().for_each(|met| live.requests.add(met, 1));
        }
        let (ttft, e2e) =
            ending.reply().map_or((self.timeout, self.timeout), |reply| (reply.ttft, reply.e2e));
        let served = usize::from(ending.reply().is_some());
        shape.ttft[served].observe(ttft.as_secs_f64());
        shape.e2e[served].observe(e2e.as_secs_f64());
        if let Some(reply) = ending.reply() {
            reply.tpot.into_iter().for_each(|tpot| shape.tpot.observe(tpot.as_secs_f64()));
            reply.gaps.iter().for_each(|micros| shape.gap.observe(f64::from(*micros) / 1e6));
            reply.longest_gap().into_iter().for_each(|gap| shape.longest_gap.observe(gap.as_secs_f64()));
        }
    }
}
