//! Causes outside the scheduler: what it is given, and the machine around it.

use infercanary_model::{
    Figure, Measure, Metric, Percentile, Summary,
    tokens::{hit_ratio, sum},
};

use super::{
    cause::{Cause, Explanation, Fact, Quantity},
    change::{Change, Shift},
    evidence::{error_reasons, outside, prefill_time, slow_replica},
    limits,
};

pub(super) fn errors(change: &Change<'_>) -> Option<Explanation> {
    // Pooled, as a median over runs would miss errors that are rare or that come in one run.
    let pooled = |count: fn(&Summary) -> u64| {
        let share = |runs: &[&Summary]| {
            runs.iter().map(|run| count(run) as f64 / run.offered as f64).sum::<f64>() / runs.len() as f64
        };
        Shift { before: share(change.baseline.0), after: share(change.candidate.0) }
    };
    let (failed, delivery) =
        (pooled(|run| run.outcomes.error), pooled(|run| run.outcomes.ok.saturating_add(run.prevented)));
    let told = [failed.of(Quantity::FailedShare), Some(Fact::Errors(error_reasons(change.candidate.0)))];
    (change.about_unserved() && failed.rise() > 0.0 && failed.rise() >= -delivery.rise() / 2.0)
        .then(|| Explanation::of(Cause::Errors, told))
}

pub(super) fn lengths(change: &Change<'_>) -> Option<Explanation> {
    // Each shape is held against itself, because unserved requests can change the mix.
    let per_request = |tokens: fn(&_) -> u64| {
        let names = change.baseline.0.first()?.shapes.keys();
        let mean = |name: &String| {
            let pooled = |runs: &[&Summary]| {
                let shapes = || runs.iter().filter_map(|run| run.shapes.get(name));
                let served: f64 = shapes().map(|shape| shape[Metric::ServedE2e].count as f64).sum();
                (served >= 10.0).then(|| shapes().map(|shape| tokens(shape) as f64).sum::<f64>() / served)
            };
            Some(Shift { before: pooled(change.baseline.0)?, after: pooled(change.candidate.0)? })
        };
        names
            .filter_map(mean)
            .max_by(|a, b| a.factor().total_cmp(&b.factor()))
            .filter(|mean| mean.factor() >= 1.15)
    };
    let told = [
        per_request(|shape| shape.prompt_tokens).and_then(|mean| mean.of(Quantity::PromptTokens)),
        per_request(|shape| shape.output_tokens).and_then(|mean| mean.of(Quantity::ReplyTokens)),
    ];
    told.iter().any(Option::is_some).then(|| Explanation::of(Cause::Lengths, told))
}

pub(super) fn other_traffic(change: &Change<'_>) -> Option<Explanation> {
    change.figure(Figure::OurShare).filter(|share| share.factor() <= 0.93)?;
    // Our share also falls when the server serves less of ours, so the others must have grown.
    let others = change.shift(|run| {
        Some(
            (run.figures.get(Figure::ServerOutputTokens)? - sum(run, |shape| shape.output_tokens))
                / run.duration,
        )
    })?;
    let told = [change.moved(Figure::OurShare), change.moved(Figure::MeanRunning)];
    (others.after > 1.2 * others.before).then(|| Explanation::of(Cause::OtherTraffic, told))
}

pub(super) fn cache_hits(change: &Change<'_>) -> Option<Explanation> {
    let meant = change
        .shift(|run| Some(sum(run, |shape| shape.repeated_tokens) / sum(run, |shape| shape.prompt_tokens)))?;
    let before =
        change.baseline.median(hit_ratio).filter(|hits| hits.min(meant.before).min(meant.after) >= 0.1)?;
    let slower_prefill = change.shift(prefill_time).is_some_and(|time| time.factor() >= 1.1);
    let told = match change.candidate.median(hit_ratio) {
        // A smaller cache evicts prefixes too.
        Some(after) if after > 0.0 && limits::smaller_kv_cache(change).is_some() => return None,
        Some(after) if after / meant.after <= 0.7 * before / meant.before => {
            Shift { before, after }.of(Quantity::Figure(Figure::CacheHits))?
        }
        // With caching off, vLLM counts no lookups, so it has no ratio.
        None if slower_prefill && !change.candidate.0.iter().any(|run| run.shared_the_server()) => {
            Fact::NoLookups { baseline_hits: before }
        }
        _ => return None,
    };
    Some(Explanation::of(Cause::CacheHits, [Some(told), change.prefill_time()]))
}

pub(super) fn replicas(change: &Change<'_>) -> Option<Explanation> {
    let read =
        change.shift(|run| run.figures.get(Figure::MeanRunning).map(|_| run.replicas.len().max(1) as f64))?;
    let fewer = (read.rise() < 0.0).then_some(Fact::Moved(Quantity::Replicas, read.before, read.after));
    let slow = slow_replica(change.candidate.0).filter(|_| slow_replica(change.baseline.0).is_none());
    (fewer.is_some() || slow.is_some()).then(|| Explanation::of(Cause::Replicas, [fewer, slow]))
}

pub(super) fn throttling(change: &Change<'_>) -> Option<Explanation> {
    change.figure(Figure::Throttled).filter(|throttled| throttled.after >= 0.2)?;
    // Many cards sit at their power cap whenever they work, so only a lower clock counts.
    change.figure(Figure::MeanClock).filter(|clock| clock.factor() <= 0.95)?;
    let told = [
        change.moved(Figure::MeanClock),
        change.moved(Figure::Throttled),
        change.moved(Figure::PeakTemperature),
    ];
    Some(Explanation::of(Cause::Throttling, told))
}

pub(super) fn network(change: &Change<'_>) -> Option<Explanation> {
    let (outside, ttft) = (change.shift(outside)?, change.figure(Figure::MeanTtft)?);
    let e2e = change.quantile(Metric::ServedE2e, Percentile::P50)?;
    let needed = match change.measure {
        _ if change.within_replies() => return None,
        // A delay of one request in a hundred moves the p99 by all of it, and the mean by a hundredth.
        Measure::Latency(metric, percentile) if !change.about_unserved() => {
            change.quantile(metric, percentile)?.rise() * (100 - percentile.percent()) as f64 / 100.0
        }
        // Slow round trips keep requests in flight, so a backlog clears later and the cap drops others.
        _ => e2e.rise() / 2.0,
    };
    let told = [outside.of(Quantity::Outside), change.moved(Figure::ServerTtft)];
    (outside.rise() >= needed.max(ttft.rise() / 2.0).max(0.002))
        .then(|| Explanation::of(Cause::Network, told))
}
