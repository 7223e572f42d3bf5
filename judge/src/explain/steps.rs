//! Causes within the engine's steps, once its inputs and limits are known to be the same.

use infercanary_model::{Figure, Metric, Percentile, ShapeSummary, Summary, tokens::sum};

use super::{
    cause::{Cause, Diagnosis, Explanation, Fact, Quantity},
    change::Change,
    evidence::{prefill_time, step_time},
};

/// No step of prefill is this many times as long as the prefill of the longest prompts.
const PAUSE: f64 = 6.0;

pub(super) fn cause(change: &Change<'_>) -> Option<Explanation> {
    if let Some(pauses) = pauses(change) {
        return Some(pauses);
    }
    let gap = change.quantile(Metric::Gap, Percentile::P50).map_or(1.0, |gap| gap.factor());
    let step = change.shift(step_time).map_or(1.0, |step| step.factor());
    let (prefill, ttft) = (change.shift(prefill_time)?.factor(), change.figure(Figure::MeanTtft)?.factor());
    // Slower steps of any kind lengthen prefill too, but no more than they lengthen the others.
    if prefill >= 1.2 * gap.max(1.0) && prefill >= 1.1 * step && ttft > 1.0 {
        return Some(Explanation::of(
            Cause::Prefill,
            [change.prefill_time(), change.moved(Figure::QueueTime), change.gap()],
        ));
    }
    // Prompts that come in more slowly than replies end leave a queue beside a smaller batch, which has no flat top.
    let is_starved = change.figure(Figure::MeanRunning).is_some_and(|running| running.factor() <= 0.5)
        && change.figure(Figure::PeakWaiting).is_some_and(|waiting| waiting.factor() >= 2.0)
        && change.figure(Figure::Pinned).is_some_and(|pinned| pinned.after < 0.2);
    if is_starved {
        let told =
            [change.moved(Figure::PeakWaiting), change.moved(Figure::MeanRunning), change.prefill_time()];
        return Some(Explanation::of(Cause::Prefill, told));
    }
    // With a larger token budget, prompts finish in fewer steps, and each of those is longer.
    let longest = change.quantile(Metric::LongestGap, Percentile::P95)?;
    if change.within_replies() && longest.factor() >= 1.2 * gap.max(1.0) && ttft <= 1.05 {
        let told = [
            longest.of(Quantity::Latency(Metric::LongestGap, Percentile::P95)),
            change.prefill_time(),
            change.gap(),
        ];
        return Some(Explanation::of(Cause::BatchInterference, told));
    }
    let told = [
        change.gap(),
        change.moved(Figure::MeanRunning),
        changed(change, Fact::OtherGpu, |run| &run.identity.gpu),
        changed(change, Fact::OtherVersion, |run| &run.identity.version),
    ];
    (gap >= 1.08 && prefill <= (1.15 * gap).min(1.07 * step) && ttft > 1.0)
        .then(|| Explanation::of(Cause::SlowerDecoding, told))
}

/// A pause looks like interference in the gaps and like slow prefill in TTFT, and is neither.
fn pauses(change: &Change<'_>) -> Option<Explanation> {
    let longest = change.shift(|run| {
        run.shapes.values().filter_map(|shape| shape[Metric::LongestGap].p99).reduce(f64::max)
    })?;
    let longest_prefill = change.candidate.median(|run| {
        let prompt =
            |shape: &ShapeSummary| shape.prompt_tokens as f64 / shape[Metric::ServedE2e].count as f64;
        let mean = sum(run, |shape| shape.prompt_tokens) / run.outcomes.ok as f64;
        Some(prefill_time(run)? * run.shapes.values().map(prompt).reduce(f64::max)? / mean)
    })?;
    let told = [longest.of(Quantity::Latency(Metric::LongestGap, Percentile::P99)), change.prefill_time()];
    (longest.factor() >= 3.0 && longest.after >= PAUSE * longest_prefill)
        .then(|| Explanation::new(Diagnosis::Pauses, told))
}

fn changed(
    change: &Change<'_>,
    fact: fn(String, String) -> Fact,
    text: fn(&Summary) -> &String,
) -> Option<Fact> {
    let (before, after) = (text(change.baseline.0.last()?), text(change.candidate.0.last()?));
    let known = !before.is_empty() && !after.is_empty();
    (known && before != after).then(|| fact(before.clone(), after.clone()))
}
