//! Changes that make one thing worse to make another better, and that users gain from.

use infercanary_model::{Measure, Metric, config::Objective};

use crate::{
    Estimate, Statistic, Status,
    declared::{Cell, Declared, END_TO_END, PACE},
    rounds::mean_change,
};

/// Takes out of the measures of token pace the cells in which tokens come more slowly or in bundles, but
/// replies start no later and end sooner. They are returned as measures of their own.
pub(crate) fn split_off_pace<'a>(measures: &mut Vec<Declared<'a>>) -> Vec<Declared<'a>> {
    let mut traded = Vec::new();
    for measure in
        measures.iter_mut().filter(|measure| is_pace(measure.statistic) && !measure.allowance.ignored)
    {
        let tolerance = measure.allowance.tolerance.ln_1p();
        let is_traded = |cell: &Cell<'a>| {
            let change = |statistic| mean_change(statistic, &[*cell]).unwrap_or(f64::NAN);
            // Under overload a large batch delays the first replies to end, but clears the backlog sooner.
            let backlog = if cell.paired.overloads { change(Statistic::Capacity) } else { f64::NAN };
            let (start, end) =
                (change(Statistic::Typical(Metric::ServedTtft)), change(END_TO_END).min(backlog));
            // Without a gain beyond the tolerance, the sign of some noise would decide.
            change(measure.statistic) > tolerance
                && start <= tolerance
                && end < 0.0
                && start.min(end) < -tolerance
        };
        let (cells, rest): (Vec<_>, Vec<_>) = measure.cells.iter().copied().partition(is_traded);
        if !cells.is_empty() {
            measure.partial |= !rest.is_empty();
            traded.push(Declared { cells, ..measure.clone() });
            measure.cells = rest;
        }
    }
    measures.retain(|measure| !measure.cells.is_empty());
    traded
}

fn is_pace(statistic: Statistic) -> bool {
    statistic == PACE || matches!(statistic, Statistic::Quantile(Metric::Tpot | Metric::Gap, _))
}

/// Where something is better and goodput is no lower, a latency may get worse within its objective. The
/// caller has found that no objective is missed.
pub(crate) fn within_objectives(estimates: &mut [Estimate], objectives: &[Objective], is_last: bool) {
    let goodput = estimates.iter().find(|estimate| estimate.statistic == Statistic::Goodput);
    let is_speed =
        |estimate: &&Estimate| !estimate.statistic.is_counted() && estimate.status != Status::Ignored;
    let status = match () {
        () if goodput.is_none_or(|goodput| goodput.high < 0.0) => return,
        () if estimates.iter().filter(is_speed).any(|estimate| estimate.status == Status::Better) => {
            Status::Traded
        }
        // The gain may need more pairs to show than the loss does.
        () if !is_last && estimates.iter().filter(is_speed).any(|estimate| estimate.severity < -1.0) => {
            Status::Open
        }
        () => return,
    };
    for estimate in estimates
        .iter_mut()
        .filter(|estimate| estimate.status <= Status::Open && !estimate.statistic.is_counted())
    {
        let Measure::Latency(metric, _) = estimate.statistic.measure() else { continue };
        let has_objective = |(pattern, shape): &(String, Option<String>)| {
            objectives.iter().any(|objective| {
                objective.covers(pattern, shape.as_deref().unwrap_or_default())
                    && matches!(objective.measure, Measure::Latency(limited, _) if limited.served() == metric)
            })
        };
        if estimate.severity > 0.0 && estimate.cells.iter().all(has_objective) {
            estimate.status = status;
        }
    }
}
