//! Limits of the scheduler that differ between the sides.

use infercanary_model::{Figure, Metric, Percentile};

use super::{
    cause::{Cause, Explanation, Fact},
    change::Change,
};

/// A median gap under this many seconds times the reading of chunks that came together, and not a step.
const SHORTEST_STEP: f64 = 0.002;

/// A slower server fills the same cache with more requests. In a smaller one, each takes a larger share.
pub(super) fn smaller_kv_cache(change: &Change<'_>) -> Option<Explanation> {
    let each =
        change.shift(|run| Some(run.figures.get(Figure::MeanKv)? / run.figures.get(Figure::MeanRunning)?))?;
    let told =
        [change.moved(Figure::PeakKv), change.moved(Figure::Preemptions), change.moved(Figure::PeakWaiting)];
    (change.candidate.short_of_kv() && each.factor() >= 1.3).then(|| Explanation::of(Cause::Preemption, told))
}

pub(super) fn lower_sequence_limit(change: &Change<'_>) -> Option<Explanation> {
    let peak = change.figure(Figure::PeakRunning).filter(|peak| peak.factor() <= 0.9)?;
    let told = [
        Some(Fact::PinnedBelow(peak.before, peak.after)),
        change.moved(Figure::PeakWaiting),
        change.moved(Figure::QueueTime),
        change.moved(Figure::MeanGpu),
    ];
    (change.candidate.pinned() && !change.within_replies())
        .then(|| Explanation::of(Cause::SequenceLimit, told))
}

/// A limit held the baseline's batches small, and the candidate trades its queue for slower tokens.
pub(super) fn larger_batches(change: &Change<'_>) -> Option<Explanation> {
    change.figure(Figure::PeakRunning).filter(|peak| peak.factor() >= 1.2)?;
    let held = change.baseline.pinned() || change.baseline.short_of_kv();
    let told = [change.moved(Figure::PeakRunning), change.moved(Figure::PeakWaiting), change.gap()];
    (held && change.within_replies()).then(|| Explanation::of(Cause::BatchInterference, told))
}

/// A lower limit makes batches smaller, so steps that are slower all the same have a second cause.
pub(super) fn slower_despite_a_limit(change: &Change<'_>) -> Option<Explanation> {
    lower_sequence_limit(change)?;
    let gap = change.quantile(Metric::Gap, Percentile::P50)?;
    let slower = gap.before >= SHORTEST_STEP && gap.factor() >= 1.25;
    let no_larger = change.figure(Figure::MeanRunning)?.factor() <= 1.25;
    (slower && no_larger).then(|| Explanation::of(Cause::SlowerDecoding, [change.gap()]))
}
