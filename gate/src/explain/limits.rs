//! Limits of the scheduler that the candidate meets and the baseline did not.

use infercanary_model::{figure::Figure, text::percent};

use super::{
    Cause, Explanation,
    change::{Change, count},
};

/// A slower server fills the same cache with more requests. In a smaller one, each takes a larger share.
pub(super) fn smaller_kv_cache(change: &Change<'_>) -> Option<Explanation> {
    let each =
        change.shift(|run| Some(run.figures.get(Figure::MeanKv)? / run.figures.get(Figure::MeanRunning)?))?;
    let told = [
        change.tell(Figure::PeakKv, "peak KV cache use", percent),
        change.tell(Figure::Preemptions, "preemptions", count),
        change.waiting(),
    ];
    (change.candidate.short_of_kv() && each.factor() >= 1.3).then(|| Explanation::of(Cause::Preemption, told))
}

pub(super) fn lower_sequence_limit(change: &Change<'_>) -> Option<Explanation> {
    let peak = change.figure(Figure::PeakRunning).filter(|peak| peak.factor() <= 0.9)?;
    let pinned =
        format!("running is pinned at {:.0} where the baseline reached {:.0}", peak.after, peak.before);
    let told = [Some(pinned), change.waiting(), change.queue_time(), change.gpu()];
    (change.candidate.pinned() && !change.within_replies())
        .then(|| Explanation::of(Cause::SequenceLimit, told))
}
