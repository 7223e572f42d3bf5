//! Absolute limits, which hold whatever the baseline does.

use infercanary_model::{Measure, config::Objective};

use crate::{
    Effect, FEWEST_PAIRS, Finding, Miss, Problem,
    cells::{self, Key},
    pairs::Paired,
    statistics::{median, most},
};

/// The objectives that the candidate misses in one pattern.
pub(crate) fn missed(paired: &Paired<'_>, objectives: &[Objective]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for objective in objectives {
        let keys = match objective.measure {
            Measure::Delivery => vec![Key::Delivery],
            Measure::Latency(metric, percentile) => cells::shapes(paired)
                .into_iter()
                .map(|shape| Key::Latency(shape, metric, percentile))
                .collect(),
        };
        let covered = |key: &Key<'_>| objective.covers(paired.pattern, key.shape().unwrap_or_default());
        findings.extend(keys.into_iter().filter(covered).filter_map(|key| miss(paired, key, objective)));
    }
    findings
}

fn miss(paired: &Paired<'_>, key: Key<'_>, objective: &Objective) -> Option<Finding> {
    let misses = |value: &f64| match objective.under {
        Some(limit) => *value >= limit.as_secs_f64(),
        None => *value < objective.share(),
    };
    let values: Vec<_> = paired.pairs.iter().filter_map(|pair| key.value(pair.candidate)).collect();
    let after = median(values.iter().copied()).filter(misses)?;
    let count = values.iter().filter(|value| misses(value)).count();
    let before = median(paired.partners().filter_map(|run| key.value(run))).filter(misses);
    let known = |value: f64| (!key.at_timeout(value, paired.pairs[0].candidate)).then_some(value);
    let (objective, shape, runs) = (objective.clone(), key.figure().0, values.len());
    let problem = Problem::Objective(Miss {
        objective,
        shape,
        count,
        runs,
        after: known(after),
        before: before.map(known),
    });
    let effect =
        if count >= FEWEST_PAIRS && most(count, runs) { Effect::Regression } else { Effect::NeedsPairs };
    Some(Finding::new(effect, problem).within(paired.pattern))
}
