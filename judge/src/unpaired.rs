//! Candidate runs without a partner. They cannot show a regression, but they can bar a pass.

use infercanary_model::Summary;

use crate::{Effect, Finding, Problem, cells::Key, evidence::is_dead, pairs::Paired};

/// One that failed most of its requests.
pub(crate) fn dead(paired: &Paired<'_>) -> Option<Finding> {
    let run = paired.unpaired.iter().find(|run| is_dead(run))?;
    let problem =
        Problem::DeadWithoutPartner { seed: run.seed, served: run.outcomes.ok, offered: run.offered };
    Some(Finding::new(Effect::NeedsPairs, problem).within(paired.pattern))
}

/// One that is worse than each of the baseline's runs by `floor` seconds, and by more than `allowed`, as a
/// logarithm, on top of what seeds differ by. Tails differ too much to be held against another seed's.
pub(crate) fn far_worse(paired: &Paired<'_>, key: Key<'_>, allowed: f64, floor: f64) -> Option<Finding> {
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
    let problem = Problem::WorseWithoutPartner { seed: run.seed, figure: key.figure() };
    Some(Finding::new(Effect::NeedsPairs, problem).within(paired.pattern))
}
