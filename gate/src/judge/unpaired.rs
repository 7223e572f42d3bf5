//! Candidate runs without a partner. They cannot show a regression, but they can bar a pass.

use infercanary_model::summary::Summary;

use super::{cells::Key, fairness, pairs::Paired};
use crate::verdict::{Effect, Finding, Kind};

fn finding(kind: Kind, paired: &Paired<'_>, run: &Summary, what: &str) -> Finding {
    let message = format!(
        "{}: a candidate run without a partner {what}. Measure the baseline under seed {} too.",
        paired.pattern, run.seed
    );
    Finding::new(kind, Effect::NeedsPairs, message)
}

/// One that failed most of its requests.
pub(super) fn dead(paired: &Paired<'_>) -> Option<Finding> {
    let run = paired.unpaired.iter().find(|run| fairness::is_dead(run))?;
    let what = format!("served only {} of {} requests", run.outcomes.ok, run.offered);
    Some(finding(Kind::Collapsed, paired, run, &what))
}

/// One that is worse than each of the baseline's runs by `floor` seconds, and by more than `allowed`, as a
/// logarithm, on top of what seeds differ by. Tails differ too much to be held against another seed's.
pub(super) fn far_worse(paired: &Paired<'_>, key: Key<'_>, allowed: f64, floor: f64) -> Option<Finding> {
    (key.is_median() || key.shape().is_none()).then_some(())?;
    let workload = &paired.partners().last()?.workload;
    let values = || paired.partners().filter_map(|run| key.value(run));
    let (lowest, highest) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
    let allowed = allowed + key.worsening(lowest, highest).abs();
    let is_far_worse = |run: &&&Summary| {
        let Some(after) = key.value_or_timeout(run).filter(|_| run.workload == *workload) else {
            return false;
        };
        values().all(|before| (after - before).abs() > floor && key.worsening(before, after) > allowed)
    };
    let run = paired.unpaired.iter().find(is_far_worse)?;
    Some(finding(
        Kind::Erratic,
        paired,
        run,
        &format!("has a far worse {} than any of the baseline's", key.title()),
    ))
}
