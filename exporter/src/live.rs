//! The cumulative series of one pattern on one target. They all exist, at zero, before any traffic.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use infercanary_model::{
    Attempt, Ending, Invalid, Metric, Outcome, Pattern, Reason, Reply,
    config::{Objective, Target},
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
#[derive(Clone)]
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
    /// Each metric's served requests, and its unserved ones where it counts them.
    pub histograms: Vec<(Metric, bool, Histogram)>,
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
    pub buffered: Counter,
    pub is_burst: bool,
    pub in_flight: AtomicU32,
}

impl LivePattern {
    pub(crate) fn new(target: &Target, pattern: &Pattern, objectives: &[Objective]) -> Arc<Self> {
        // Unserved requests all enter at the timeout, so lower buckets would stay empty and add nothing to a sum.
        let below = REQUEST_BUCKETS.partition_point(|bound| *bound < pattern.timeout.as_secs_f64());
        let unserved = &REQUEST_BUCKETS[below.saturating_sub(1)..];
        let histograms = |metric: Metric| match metric {
            Metric::Ttft | Metric::E2e => {
                vec![(metric, false, histogram(unserved)), (metric, true, histogram(REQUEST_BUCKETS))]
            }
            Metric::ServedTtft | Metric::ServedE2e => Vec::new(),
            Metric::Tpot | Metric::Gap | Metric::LongestGap => vec![(metric, true, histogram(TOKEN_BUCKETS))],
        };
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
                histograms: Metric::ALL
                    .iter()
                    .filter(|metric| target.has(**metric))
                    .flat_map(|metric| histograms(*metric))
                    .collect(),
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
            buffered: Counter::default(),
            is_burst: pattern.is_burst(),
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
        self.buffered.inc_by(ending.reply().is_some_and(Reply::was_buffered).into());
        shape.requests.add(ending.outcome(), 1);
        if let Ending::Error(reason) = ending {
            self.errors.add(*reason, 1);
        }
        for live in &shape.objectives {
            live.objective.is_met_by(ending).into_iter().for_each(|met| live.requests.add(met, 1));
        }
        for (metric, served, histogram) in &shape.histograms {
            match (ending.reply(), served) {
                (Some(reply), true) => {
                    metric.observations(reply).for_each(|time| histogram.observe(time.as_secs_f64()))
                }
                (None, false) => histogram.observe(self.timeout.as_secs_f64()),
                _ => {}
            }
        }
    }
}
