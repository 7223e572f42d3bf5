//! What one side's runs show, as medians over the runs.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use infercanary_model::{Figure, Metric, Reason, Summary, statistics::median};

use super::cause::Fact;

/// Admission stops when the next prompt does not fit, which is well before every block is taken.
const KV_FULL: f64 = 0.9;
/// Below this share of readings, a queue is a passing one.
const QUEUEING: f64 = 0.02;
/// A replica is pointed out when it takes this many times as long as the median of the others.
const SLOW_REPLICA: f64 = 1.4;

#[derive(Clone, Copy)]
pub(super) struct Evidence<'a>(pub &'a [&'a Summary]);

impl Evidence<'_> {
    /// Missing unless at least half of the runs have it.
    pub(super) fn median(self, value: impl Fn(&Summary) -> Option<f64>) -> Option<f64> {
        let values: Vec<_> =
            self.0.iter().filter_map(|run| value(run)).filter(|value| value.is_finite()).collect();
        (values.len() * 2 >= self.0.len()).then(|| median(values)).flatten()
    }

    pub(super) fn figure(self, figure: Figure) -> Option<f64> {
        self.median(|run| run.figures.get(figure))
    }

    pub(super) fn queues(self) -> bool {
        self.figure(Figure::Queueing) >= Some(QUEUEING)
    }

    /// Whether requests waited or were preempted for want of KV blocks.
    pub(super) fn short_of_kv(self) -> bool {
        let full = self.figure(Figure::PeakKv) >= Some(KV_FULL);
        self.figure(Figure::Preemptions) > Some(0.0) || (full && self.queues())
    }

    /// Whether requests waited mostly while running stood at one number, with KV blocks and tokens to spare.
    pub(super) fn pinned(self) -> bool {
        let share =
            self.median(|run| Some(run.figures.get(Figure::Pinned)? / run.figures.get(Figure::Queueing)?));
        self.queues() && share >= Some(0.6) && !self.short_of_kv() && !self.short_of_budget()
    }

    /// Whether prompts spent at least as much time in prefill as there was a queue.
    pub(super) fn always_prefilling(self) -> bool {
        self.median(|run| Some(in_prefill(run)? / run.figures.get(Figure::Queueing)?)) >= Some(0.9)
    }

    /// A token budget that is always spent admits at an even pace, which holds running at one number too.
    /// Its mark is that each prompt takes several steps, or that the batch is mostly prompts.
    fn short_of_budget(self) -> bool {
        let steps = self.median(|run| Some(prefill_time(run)? / step_time(run)?));
        let prompts = self.median(|run| Some(in_prefill(run)? / run.figures.get(Figure::MeanRunning)?));
        self.always_prefilling() && (steps >= Some(2.5) || prompts >= Some(0.5))
    }
}

/// The mean number of requests in prefill, by Little's law.
fn in_prefill(run: &Summary) -> Option<f64> {
    Some(prefill_time(run)? * run.figures.get(Figure::Throughput)?)
}

/// The part of the mean TTFT that the server's own clock does not see. It needs both to time the same requests.
pub(super) fn outside(run: &Summary) -> Option<f64> {
    let alike = run.figures.get(Figure::OurShare)? > 0.98 && run.outcomes.timeout + run.outcomes.error == 0;
    alike.then_some(run.figures.get(Figure::MeanTtft)? - run.figures.get(Figure::ServerTtft)?)
}

/// The mean time from a request's first step to its first token.
pub(super) fn prefill_time(run: &Summary) -> Option<f64> {
    let figure = |figure| run.figures.get(figure);
    figure(Figure::PrefillTime).or_else(|| Some(figure(Figure::ServerTtft)? - figure(Figure::QueueTime)?))
}

/// The mean time of an engine step: by the server's clock, else the commonest shape's median TPOT.
pub(super) fn step_time(run: &Summary) -> Option<f64> {
    let commonest = || run.shapes.values().max_by_key(|shape| shape[Metric::Tpot].count)?[Metric::Tpot].p50;
    run.figures.get(Figure::ServerGap).or_else(commonest)
}

/// Why requests of these runs failed, the commonest reason first.
pub fn error_reasons(runs: &[&Summary]) -> Vec<(Reason, u64)> {
    let mut counts = BTreeMap::new();
    runs.iter()
        .flat_map(|run| &run.errors)
        .for_each(|(reason, count)| *counts.entry(*reason).or_default() += count);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts
}

/// The replica that is much slower than the others, if there is one.
pub fn slow_replica(runs: &[&Summary]) -> Option<Fact> {
    let addresses: BTreeSet<_> = runs.iter().flat_map(|run| run.replicas.keys()).collect();
    [Figure::ServerGap, Figure::ServerTtft].into_iter().find_map(|figure| {
        let time =
            |address| median(runs.iter().filter_map(|run| run.replicas.get::<String>(address)?.get(figure)));
        let mut times: Vec<_> =
            addresses.iter().filter_map(|address| Some((*address, time(address)?))).collect();
        times.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (address, time) = times.pop()?;
        let others = median(times.iter().map(|(_, time)| *time))?;
        (time >= SLOW_REPLICA * others).then(|| Fact::SlowReplica {
            address: address.clone(),
            figure,
            time,
            others,
        })
    })
}
