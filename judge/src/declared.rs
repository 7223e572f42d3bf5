//! The measures that a comparison is judged on, and how much worse each may get.
//!
//! They follow from the config and the baseline's runs, so a candidate cannot choose its own test.

use infercanary_model::{
    Measure, Metric, Shape,
    config::{Gate, Tolerance},
};

use crate::{Flaw, Scope, Statistic, pairs::Paired};

/// A shape with fewer served requests in a run counts only together with the others.
pub(crate) const FEWEST_REQUESTS: f64 = 3.0;
/// The margin of delivery under overload. No setting for latency changes it.
const DELIVERY_MARGIN: f64 = 0.1;
/// The margin of flawed replies, as a share of those served. A sound model has one now and then.
const FLAW_MARGIN: f64 = 0.02;
/// The margin of stalls, as a share of the rounds. A machine that freezes that often measures nothing.
const STALL_MARGIN: f64 = 0.5;
/// The same under overload. It is for pauses that the load itself brings about, in nearly every round.
const OVERLOAD_STALL_MARGIN: f64 = 0.9;
/// How much more than a typical latency a quantile that a rule names moves with the machine's speed.
const QUANTILE_SENSITIVITY: f64 = 2.0;

const TTFT: Statistic = Statistic::Typical(Metric::ServedTtft);
pub(crate) const END_TO_END: Statistic = Statistic::Typical(Metric::ServedE2e);
pub(crate) const PACE: Statistic = Statistic::Typical(Metric::Tpot);

/// Each measure of speed: its margin in units of `gate.margin`, and how far it moves when the machine's
/// speed does, where a calm latency moves by 1.
const SPEED: [(Statistic, Scope, f64, f64); 8] = [
    (PACE, Scope::All, 1.0, 1.0),
    (TTFT, Scope::Calm, 2.0, 1.0),
    (END_TO_END, Scope::Calm, 2.0, 1.0),
    (TTFT, Scope::Shape, 5.0, 1.5),
    (END_TO_END, Scope::Shape, 2.5, 1.2),
    (Statistic::Capacity, Scope::Overload, 1.5, 0.7),
    (END_TO_END, Scope::Overload, 5.0, 2.0),
    (TTFT, Scope::Overload, 10.0, 4.0),
];

/// A shape of a pattern, or the whole pattern.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub paired: &'a Paired<'a>,
    pub shape: Option<&'a str>,
}

/// How much worse a measure may get.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Allowance {
    /// A smaller change is never a regression.
    pub tolerance: f64,
    /// A pass rules out a change this large.
    pub margin: f64,
    /// The user has set the margin, so no noise widens it.
    pub firm: bool,
    pub ignored: bool,
}

/// One statistic, averaged over its cells.
#[derive(Clone)]
pub(crate) struct Declared<'a> {
    pub statistic: Statistic,
    pub scope: Scope,
    pub cells: Vec<Cell<'a>>,
    /// Rules or a trade have set some of the scope's cells apart.
    pub partial: bool,
    pub allowance: Allowance,
    pub sensitivity: f64,
}

pub(crate) fn all<'a>(patterns: &'a [Paired<'a>], gate: &Gate) -> Vec<Declared<'a>> {
    let mut declared = Vec::new();
    let mut declare = |statistic, scope, cells: &[Cell<'a>], margin, sensitivity| {
        let first = declared.len();
        for cell in cells {
            let allowance = allowance(statistic, *cell, margin, gate);
            match declared[first..].iter_mut().find(|known: &&mut Declared<'a>| known.allowance == allowance)
            {
                Some(known) => known.cells.push(*cell),
                None => declared.push(Declared {
                    statistic,
                    scope,
                    cells: vec![*cell],
                    partial: false,
                    allowance,
                    sensitivity,
                }),
            }
        }
        declared[first..].iter_mut().for_each(|known| known.partial = known.cells.len() < cells.len());
    };
    let has_pace = !cells(patterns, PACE, Scope::All).is_empty();
    for (statistic, scope, margins, sensitivity) in SPEED {
        // Replies of one token have no pace, so their whole time takes its place.
        let margins =
            if (statistic, scope, has_pace) == (END_TO_END, Scope::Calm, false) { 1.0 } else { margins };
        let cells = cells(patterns, statistic, scope);
        let together = if scope == Scope::Shape { 1 } else { cells.len().max(1) };
        cells
            .chunks(together)
            .for_each(|cells| declare(statistic, scope, cells, margins * gate.margin.0, sensitivity));
    }
    for (statistic, scope, margin, sensitivity) in [
        (Statistic::Delivery, Scope::Overload, DELIVERY_MARGIN, 0.5),
        (Statistic::Failures, Scope::All, 0.0, 0.0),
        (Statistic::Flawed(Flaw::Empty), Scope::All, FLAW_MARGIN, 0.0),
        (Statistic::Flawed(Flaw::Cut), Scope::All, FLAW_MARGIN, 0.0),
        (Statistic::Flawed(Flaw::NoCall), Scope::All, FLAW_MARGIN, 0.0),
        (Statistic::Stalls(Metric::ServedTtft), Scope::Calm, STALL_MARGIN, 0.0),
        (Statistic::Stalls(Metric::ServedE2e), Scope::Calm, STALL_MARGIN, 0.0),
        (Statistic::Stalls(Metric::LongestGap), Scope::Calm, STALL_MARGIN, 0.0),
        // A queue explains a late start, but no pause within a reply.
        (Statistic::Stalls(Metric::LongestGap), Scope::Overload, OVERLOAD_STALL_MARGIN, 0.0),
    ] {
        declare(statistic, scope, &cells(patterns, statistic, scope), margin, sensitivity);
    }
    for (statistic, cell) in named_quantiles(patterns, &gate.tolerances) {
        declare(statistic, Scope::Shape, &[cell], gate.margin.0, QUANTILE_SENSITIVITY);
    }
    declared
}

/// The cells of a scope in which the baseline has this statistic.
pub(crate) fn cells<'a>(patterns: &'a [Paired<'a>], statistic: Statistic, scope: Scope) -> Vec<Cell<'a>> {
    let in_scope = |paired: &&Paired<'_>| match scope {
        Scope::All => true,
        Scope::Calm | Scope::Shape => !paired.overloads,
        Scope::Overload => paired.overloads,
    };
    let patterns = patterns.iter().filter(|paired| paired.is_judged()).filter(in_scope);
    let Measure::Latency(metric, _) = statistic.measure() else {
        return patterns.map(|paired| Cell { paired, shape: None }).collect();
    };
    let shapes = patterns.flat_map(|paired| paired.shapes().into_iter().map(move |shape| (paired, shape)));
    let mut shapes: Vec<_> = shapes
        .filter(|(paired, shape)| {
            paired.partners().any(|run| run.shapes.get(*shape).is_some_and(|shape| shape[metric].count > 0))
        })
        .collect();
    if scope == Scope::Shape {
        let is_one_of_several = shapes.len() > 1;
        shapes.retain(|(paired, shape)| {
            is_one_of_several && paired.observations(shape, metric) >= FEWEST_REQUESTS
        });
    }
    shapes.into_iter().map(|(paired, shape)| Cell { paired, shape: Some(shape) }).collect()
}

/// The quantiles that rules name and that no typical latency stands for. They are of served requests.
fn named_quantiles<'a>(patterns: &'a [Paired<'a>], rules: &[Tolerance]) -> Vec<(Statistic, Cell<'a>)> {
    let mut named = Vec::new();
    for rule in rules {
        let Some(Measure::Latency(metric, percentile)) = rule.measure else { continue };
        let statistic = Statistic::Quantile(metric.served(), percentile);
        if [PACE, TTFT, END_TO_END].iter().any(|typical| typical.measure() == statistic.measure()) {
            continue;
        }
        for cell in cells(patterns, statistic, Scope::All).into_iter().filter(|cell| covers(rule, *cell)) {
            let is_it = |(known, other): &(Statistic, Cell<'_>)| {
                (*known, other.paired.pattern, other.shape) == (statistic, cell.paired.pattern, cell.shape)
            };
            if !named.iter().any(is_it) {
                named.push((statistic, cell));
            }
        }
    }
    named
}

fn covers(rule: &Tolerance, cell: Cell<'_>) -> bool {
    rule.pattern.as_ref().is_none_or(|name| name == cell.paired.pattern)
        && rule
            .shape
            .as_deref()
            .is_none_or(|name| cell.shape.is_some_and(|shape| Shape::is_named(shape, name)))
}

pub(crate) fn allowance(statistic: Statistic, cell: Cell<'_>, default_margin: f64, gate: &Gate) -> Allowance {
    let (mut tolerance, mut margin, mut ignored) = (None, None, false);
    for rule in gate.tolerances.iter().filter(|rule| covers(rule, cell)) {
        let named = rule.measure.map(|measure| match measure {
            Measure::Latency(metric, percentile) => {
                Measure::Latency(metric.served(), percentile) == statistic.measure()
            }
            Measure::Delivery => {
                matches!(statistic, Statistic::Failures | Statistic::Flawed(_) | Statistic::Delivery)
            }
        });
        match (named, statistic) {
            (Some(false), _) => {}
            // The rule's own p99 is judged in the place of the stalls.
            (Some(true), Statistic::Stalls(_)) => ignored = true,
            // A rule without a measure is about speed, unless it leaves out everything.
            (
                None,
                Statistic::Failures | Statistic::Flawed(_) | Statistic::Delivery | Statistic::Stalls(_),
            ) => ignored |= rule.ignore,
            _ => {
                // A broad rule that loosens the narrowest measure must not tighten the wide ones beside it.
                let loosens = |share: f64| match statistic {
                    Statistic::Delivery | Statistic::Flawed(_) => true,
                    _ => named.is_none() && share >= gate.margin.0 / 2.0,
                };
                let widened =
                    |share: f64| if loosens(share) { share.max(default_margin / 2.0) } else { share };
                tolerance = rule.tolerance.map(|share| widened(share.0)).or(tolerance);
                margin = rule.budget.map(|share| share.0).or(margin);
                ignored = rule.ignore;
            }
        }
    }
    let firm = margin.is_some();
    let margin = margin
        .or(tolerance.map(|tolerance| f64::max(2.0 * tolerance, default_margin)))
        .unwrap_or(default_margin);
    Allowance { tolerance: tolerance.unwrap_or(margin / 2.0), margin, firm, ignored }
}
