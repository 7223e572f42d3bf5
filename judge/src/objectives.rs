//! Absolute limits, which hold whatever the baseline does.

use infercanary_model::{Measure, Summary, config::Objective, statistics::median};

use crate::{Effect, FEWEST_PAIRS, Miss, pairs::Paired, statistic::is_sane};

/// A miss is a regression when this share of the candidate's runs has it, or most of them at the last pair.
const AGREEING: f64 = 0.8;

/// The objectives that hold for these runs, and those that do not.
pub(crate) fn split(all: &[Objective], patterns: &[Paired<'_>]) -> (Vec<Objective>, Vec<Objective>) {
    let runs =
        || patterns.iter().flat_map(|paired| &paired.pairs).flat_map(|pair| [pair.baseline, pair.candidate]);
    let holds = |objective: &Objective| {
        let has_measure = |run: &Summary| match objective.measure {
            Measure::Delivery => true,
            Measure::Latency(metric, _) => run.shapes.values().any(|shape| shape[metric].count > 0),
        };
        runs().any(has_measure)
            && objective.target.as_ref().is_none_or(|name| runs().any(|run| run.target == *name))
    };
    all.iter().cloned().partition(|objective| runs().next().is_none() || holds(objective))
}

/// The objectives that any of the candidate's runs misses in one pattern.
pub(crate) fn misses(paired: &Paired<'_>, objectives: &[Objective]) -> Vec<Miss> {
    let mut all = Vec::new();
    for objective in objectives {
        let shapes = match objective.measure {
            Measure::Delivery => vec![None],
            Measure::Latency(..) => paired.shapes().into_iter().map(Some).collect(),
        };
        let covered =
            shapes.into_iter().filter(|shape| objective.covers(paired.pattern, shape.unwrap_or_default()));
        all.extend(covered.filter_map(|shape| miss(paired, shape, objective)));
    }
    all
}

/// What a miss does to the verdict, unless most runs meet the objective.
pub(crate) fn effect(miss: &Miss, is_last: bool) -> Option<Effect> {
    let agreed = miss.count >= FEWEST_PAIRS && miss.count as f64 >= AGREEING * miss.runs as f64;
    (2 * miss.count > miss.runs).then_some(if agreed || is_last {
        Effect::Regression
    } else {
        Effect::NeedsPairs
    })
}

fn miss(paired: &Paired<'_>, shape: Option<&str>, objective: &Objective) -> Option<Miss> {
    let value = |run: &Summary| match objective.measure {
        Measure::Delivery => run.delivery.filter(is_sane),
        Measure::Latency(metric, percentile) => {
            run.shapes.get(shape?)?[metric].get(percentile).filter(is_sane)
        }
    };
    let misses = |value: &f64| match objective.under {
        Some(limit) => *value >= limit.as_secs_f64(),
        None => *value < objective.share(),
    };
    let values: Vec<_> = paired.candidate().into_iter().filter_map(value).collect();
    let after = median(values.iter().copied().filter(misses))?;
    let known = |value: f64| (shape.is_none() || value < paired.pairs[0].candidate.timeout).then_some(value);
    Some(Miss {
        objective: objective.clone(),
        shape: shape.map(Into::into),
        count: values.iter().filter(|value| misses(value)).count(),
        runs: values.len(),
        after: known(after),
        before: median(paired.partners().filter_map(value)).filter(misses).map(known),
    })
}
