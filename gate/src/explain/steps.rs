//! Causes within the engine's steps, once its inputs and limits are known to be the same.

use infercanary_model::{
    cell::{Metric, Percentile},
    figure::Figure,
    text::seconds,
};

use super::{Cause, Explanation, change::Change};

pub(super) fn cause(change: &Change<'_>) -> Option<Explanation> {
    let gap = change.quantile(Metric::Gap, Percentile::P50)?.factor();
    let prefill = change.figure(Figure::PrefillTime)?.factor();
    let longest = change.quantile(Metric::LongestGap, Percentile::P95)?;
    if gap >= 1.08 && (1.04..=gap * 1.1).contains(&prefill) {
        return Some(Explanation::of(Cause::SlowerDecoding, [change.gap(), change.running()]));
    }
    if change.within_replies() && longest.factor() >= 1.3 * gap {
        let told = [Some(longest.tell("the p95 of a reply's longest gap", seconds)), change.gap()];
        return Some(Explanation::of(Cause::BatchInterference, told));
    }
    let told = [change.prefill_time(), change.queue_time(), change.gap()];
    (!change.within_replies() && prefill >= 1.2 * gap.max(1.0)).then(|| Explanation::of(Cause::Prefill, told))
}
