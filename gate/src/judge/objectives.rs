//! Absolute limits, which hold whatever the baseline does.

use infercanary_model::{
    cell::Measure,
    config::Objective,
    text::{percent, seconds},
};

use super::{
    FEWEST_PAIRS,
    cells::{self, Key},
    pairs::Paired,
};
use crate::{
    matrix::spread::CENSORED,
    statistics::{median, most},
    verdict::{Effect, Finding, Kind},
};

/// The objectives that the candidate misses in one pattern.
pub(super) fn missed(paired: &Paired<'_>, objectives: &[Objective]) -> Vec<Finding> {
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
    let show = |value: f64| match objective.under {
        Some(_) if key.at_timeout(value, paired.pairs[0].candidate) => CENSORED.into(),
        Some(_) => seconds(value),
        None => percent(value),
    };
    let message = format!(
        "{}{}: the objective of {} is missed in {count} of {} candidate runs ({}).{}",
        paired.pattern,
        key.shape().map(|shape| format!(", {shape}")).unwrap_or_default(),
        objective.title(),
        values.len(),
        show(after),
        before.map(|before| format!(" The baseline misses it too ({}).", show(before))).unwrap_or_default()
    );
    let agreed = count >= FEWEST_PAIRS && most(count, values.len());
    Some(Finding::new(Kind::Objective, if agreed { Effect::Regression } else { Effect::NeedsPairs }, message))
}
