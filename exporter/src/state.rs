//! What workers write and the web server reads. Locks are held only to copy or swap.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use infercanary_model::{ServerReading, Summary, Usage, config::Secret, gpu::GpuSample};
use strum::VariantArray;

use crate::{
    answers::Watch,
    budget::Budget,
    devices::Devices,
    heartbeat::{Beat, OwnTraffic},
    leases::LeaseSlot,
    live::{self, Counters, LivePattern},
    lock,
    plan::Plan,
    published::Published,
    shard::Shard,
    tails::{Judged, Tails},
};

/// What a target's worker is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Activity {
    #[default]
    Waiting,
    Running,
    Silent,
    Unleased,
    OverBudget,
}

/// The changing part of a target's series.
#[derive(Clone, Default)]
pub(crate) struct Status {
    pub activity: Activity,
    /// By the worker's own requests. Unknown until the target has been asked.
    pub up: Option<bool>,
    /// The same by its heartbeats.
    pub has_pulse: Option<bool>,
    /// Why the target cannot be measured.
    pub problem: Option<String>,
    pub running: Option<String>,
    /// Why a pattern is left out, by its name.
    pub unfit: BTreeMap<String, String>,
    /// The latest readings. There are none between runs, when nothing is read.
    pub server: ServerReading,
    pub gpus: Vec<GpuSample>,
    pub cold_start_seconds: Option<f64>,
    /// By pattern.
    pub last_runs: BTreeMap<String, Arc<Published>>,
    pub tails: Arc<Judged>,
    pub own: OwnTraffic,
    /// Its worker has ended, which only a bug can cause.
    pub is_dead: bool,
    /// Rounds begun, which decides the next seed.
    pub rounds: u64,
    pub budget: Budget,
    pub answers: Arc<Watch>,
}

impl Status {
    /// A server may serve one token and fail every real request, or fail long after its last run.
    pub(crate) fn is_up(&self) -> Option<bool> {
        self.up.into_iter().chain(self.has_pulse).min()
    }
}

pub(crate) struct Entry {
    pub plan: Plan,
    /// In the order of the plan's patterns.
    pub live: Vec<Arc<LivePattern>>,
    pub setup_tokens: Counters<&'static str>,
    pub heartbeats: Counters<Beat>,
    /// None until they have been read from the store.
    pub tails: Arc<Mutex<Option<Tails>>>,
    /// By whether the server woke in time.
    pub cold_starts: Counters<bool>,
    pub lease_slot: LeaseSlot,
    pub devices: Arc<Mutex<Devices>>,
    status: Mutex<Status>,
}

impl Entry {
    /// The entry for a plan. It carries on from `before`, so a reload loses no run, count, tail or spent budget.
    pub(crate) fn new(plan: Plan, before: Option<&Self>) -> Self {
        let live = |pattern| {
            let before = before.filter(|before| {
                before.plan.objectives == plan.objectives
                    && before.plan.target.streams() == plan.target.streams()
            });
            let kept = before.and_then(|before| {
                Some(&before.live[before.plan.patterns.iter().position(|old| old == pattern)?])
            });
            kept.inspect(|live| live.set_in_flight(0))
                .cloned()
                .unwrap_or_else(|| LivePattern::new(&plan.target, pattern, &plan.objectives))
        };
        let same_server = before.filter(|before| before.plan.target.url == plan.target.url);
        let tails = same_server.map(|before| before.status().tails).unwrap_or_default();
        let Status { mut last_runs, rounds, budget, answers, .. } =
            before.map(Self::status).unwrap_or_default();
        last_runs.retain(|name, run| match run.summary.answers {
            Some(_) => plan.answers.is_some(),
            None => plan.patterns.iter().any(|pattern| pattern.name == *name),
        });
        Self {
            live: plan.patterns.iter().map(live).collect(),
            setup_tokens: before.map_or_else(live::token_counters, |before| before.setup_tokens.clone()),
            heartbeats: before.map_or_else(
                || Counters::new(Beat::VARIANTS.iter().copied()),
                |before| before.heartbeats.clone(),
            ),
            tails: same_server.map(|before| before.tails.clone()).unwrap_or_default(),
            cold_starts: Counters::new([false, true]),
            lease_slot: LeaseSlot::default(),
            devices: before.map(|before| before.devices.clone()).unwrap_or_default(),
            status: Mutex::new(Status { last_runs, rounds, budget, answers, tails, ..Status::default() }),
            plan,
        }
    }

    pub(crate) fn status(&self) -> Status {
        lock(&self.status).clone()
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        change(&mut lock(&self.status))
    }

    /// Counts the tokens of a request outside any run.
    pub(crate) fn count_setup(&self, usage: Usage) {
        self.setup_tokens.add("prompt", usage.prompt_tokens.into());
        self.setup_tokens.add("output", usage.output_tokens.into());
    }

    /// Swaps in all of a run's gauges at once.
    pub(crate) fn publish(&self, summary: Arc<Summary>) {
        let run = Published::new(summary);
        self.update(|status| status.last_runs.insert(run.summary.pattern.clone(), Arc::new(run)));
    }
}

#[derive(Clone, Default)]
pub(crate) struct ExporterState {
    pub targets: BTreeMap<String, Arc<Entry>>,
    pub control_token: Option<Secret>,
    pub shard: Shard,
    /// The config has no targets, so this is no replica of a fleet.
    pub gpu_only: bool,
    pub reload_failed: bool,
    /// When the config was last loaded, in Unix seconds.
    pub loaded: f64,
    /// When Prometheus last began a scrape.
    pub scraped: Option<Instant>,
}

pub(crate) type Shared = Arc<Mutex<ExporterState>>;
