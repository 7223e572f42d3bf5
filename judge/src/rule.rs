//! The rule for one cell. All changes here are natural logarithms, and positive is worse.

use infercanary_model::{Measure, Metric, config::Tolerance};

use crate::{
    Cell, FEWEST_PAIRS, Finding, Status,
    cells::Key,
    pairs::Paired,
    spread::{LUCK_SPREADS, Noise, Spread},
    statistics::{median, most},
    unpaired,
};

/// Without history, doubt about the spread never excuses a median that is this much worse (65%).
const PLAINLY_WORSE_MEDIAN: f64 = 0.5;
/// Nor a tail that is three times as long.
const PLAINLY_WORSE_TAIL: f64 = 1.1;
/// A noisy day widens a limit no further than this (42%).
const WIDEST_FOR_TODAY: f64 = 0.35;
/// An estimate of more pairs than this is no help to anyone.
const MOST_PAIRS: usize = 30;

/// A cell, and what the verdict needs to know beyond it.
pub(crate) struct Judged {
    pub cell: Cell,
    /// Orders cells of one status.
    pub severity: f64,
    /// A run without a partner is far worse in it.
    pub unpaired: Option<Finding>,
    /// The further pairs after which it would be clear, if its change stayed as it is.
    until_clear: Option<usize>,
    /// The same for a regression.
    until_worse: Option<usize>,
}

/// How much worse a cell may get.
struct Allowance {
    tolerance: f64,
    budget: f64,
    /// The budget holds however noisy the cell is.
    firm: bool,
    ignored: bool,
}

impl Allowance {
    fn new(paired: &Paired<'_>, key: Key<'_>, before: f64, rules: &[Tolerance]) -> Self {
        let default = match key {
            Key::Latency(..) => 0.05,
            _ if before < 0.95 => 0.03,
            _ => 0.01,
        };
        // A rule for `ttft_p95` also holds where the served figure stands in for it.
        let stands_for = match key {
            Key::Latency(_, Metric::ServedTtft, percentile) => Measure::Latency(Metric::Ttft, percentile),
            Key::Latency(_, Metric::ServedE2e, percentile) => Measure::Latency(Metric::E2e, percentile),
            _ => key.measure(),
        };
        let (mut tolerance, mut budget, mut ignored) = (None, None, false);
        for rule in rules {
            if rule.pattern.as_ref().is_none_or(|name| name == paired.pattern)
                && rule.shape.as_deref().is_none_or(|name| Some(name) == key.shape())
                && rule.measure.is_none_or(|measure| measure == key.measure() || measure == stands_for)
            {
                tolerance = rule.tolerance.map(|share| share.0).or(tolerance);
                budget = rule.budget.map(|share| share.0).or(budget);
                ignored = rule.ignore;
            }
        }
        let tolerance = tolerance.unwrap_or(budget.map_or(default, |budget| f64::min(default, budget / 2.0)));
        Self {
            tolerance: tolerance.ln_1p(),
            budget: budget.unwrap_or(2.0 * tolerance.max(default)).ln_1p(),
            firm: budget.is_some(),
            ignored,
        }
    }
}

/// The two thresholds of a cell.
struct Thresholds {
    spread: Spread,
    tolerance: f64,
    ceiling: f64,
    limit: f64,
}

impl Thresholds {
    fn new(paired: &Paired<'_>, key: Key<'_>, spread: Spread, allowance: &Allowance) -> Self {
        let limit = match allowance.budget {
            budget if allowance.firm => budget,
            budget if key.is_median() && paired.anchor => budget.max(0.7 * spread.luck),
            budget => {
                let noise = f64::max(1.5 * spread.usual, f64::min(1.5 * spread.today, WIDEST_FOR_TODAY));
                budget.max(noise).max(0.7 * spread.luck)
            }
        };
        let ceiling = match key {
            Key::Latency(..) if !spread.learnt => {
                let calm = if key.is_median() { PLAINLY_WORSE_MEDIAN } else { PLAINLY_WORSE_TAIL };
                if paired.overloads() { 1.2 * calm } else { calm }
            }
            _ => f64::INFINITY,
        };
        Self { spread, tolerance: allowance.tolerance, ceiling, limit }
    }

    /// The change beyond which `pairs` show a regression.
    fn bar(&self, pairs: usize) -> f64 {
        let spreads = 0.5 + 1.5 / (pairs.max(FEWEST_PAIRS) - 2) as f64;
        (spreads * self.spread.at_most).hypot(self.spread.luck).min(self.ceiling).max(self.tolerance)
    }

    /// The change that one run alone may show.
    fn for_one_run(&self) -> f64 {
        self.bar(FEWEST_PAIRS).max(self.limit) + self.spread.today
    }

    /// The largest true change that fits what was seen.
    fn at_worst(&self, change: f64, pairs: usize) -> f64 {
        change + (self.spread.today / (pairs as f64).sqrt()).hypot(self.spread.luck / LUCK_SPREADS)
    }

    fn rules_out(&self, change: f64, pairs: usize) -> bool {
        change + self.spread.today / (pairs as f64).sqrt() < self.limit
    }
}

/// Judges one cell, unless no pair has it. Only a `fair` comparison can show an improvement.
pub(crate) fn judge(
    paired: &Paired<'_>,
    key: Key<'_>,
    noise: &Noise<'_>,
    rules: &[Tolerance],
    fair: bool,
) -> Option<Judged> {
    let like = paired.partners().last()?;
    let both =
        || paired.pairs.iter().map(|pair| (key.value(pair.baseline), key.value_or_timeout(pair.candidate)));
    let values: Vec<_> = both().filter_map(|(before, after)| before.zip(after)).collect();
    let before = median(paired.partners().filter_map(|run| key.value(run)));
    let after = median(values.iter().map(|(_, after)| *after));
    let (before, after) = before.zip(after)?;

    let floor = key.floor(like);
    let diffs: Vec<_> = values
        .iter()
        .map(
            |&(before, after)| {
                if (after - before).abs() <= floor { 0.0 } else { key.worsening(before, after) }
            },
        )
        .collect();
    let change = median(diffs.iter().copied())?;
    let pairs = paired.count.min(diffs.len());
    let allowance = Allowance::new(paired, key, before, rules);
    let thresholds = Thresholds::new(paired, key, noise.of(paired, key), &allowance);
    let (bar, limit) = (thresholds.bar(pairs), thresholds.limit);

    let count = |test: &dyn Fn(f64) -> bool| diffs.iter().filter(|diff| test(**diff)).count();
    let agreeing = count(&|diff| diff > bar / 2.0);
    // Pairs that all lie far inside the limit need no margin, whatever spread was assumed.
    let far_inside = most(count(&|diff| diff < limit / 3.0), diffs.len());
    // A median would let good runs outvote bad ones, so that running again until green paid.
    let far_worse = count(&|diff| diff > limit + thresholds.spread.today);
    let outvoted = |pairs: usize| far_worse <= usize::max(1, pairs / 4);
    let clear = outvoted(diffs.len()) && (far_inside || thresholds.rules_out(change, pairs));
    let at_timeout = key.at_timeout(after, like);
    let status = match () {
        () if allowance.ignored => Status::Ignored,
        () if pairs < FEWEST_PAIRS => Status::Open,
        () if change > bar && most(agreeing, diffs.len()) => Status::Worse,
        () if at_timeout || !clear => Status::Open,
        () if fair && -change > bar && most(count(&|diff| -diff > bar / 2.0), diffs.len()) => Status::Better,
        () => Status::Clear,
    };

    let until = |decided: &dyn Fn(usize) -> bool| (1..=MOST_PAIRS).find(|more| decided(pairs + more));
    let open = status == Status::Open;
    let shown = median(values.iter().map(|&(before, after)| key.worsening(before, after)))?;
    Some(Judged {
        severity: change.abs()
            / if status == Status::Worse { bar.max(f64::EPSILON) } else { limit.max(f64::EPSILON) },
        unpaired: unpaired::far_worse(paired, key, thresholds.for_one_run(), floor)
            .filter(|_| !allowance.ignored),
        until_clear: open
            .then(|| until(&|pairs| outvoted(pairs) && thresholds.rules_out(change, pairs)))
            .flatten(),
        until_worse: open.then(|| until(&|pairs| change > thresholds.bar(pairs))).flatten(),
        cell: Cell {
            pattern: paired.pattern.into(),
            shape: key.shape().map(Into::into),
            measure: key.measure(),
            of_sent: matches!(key, Key::DeliveryOfSent),
            status,
            values,
            before,
            after,
            at_timeout,
            change: shown.exp_m1(),
            spread: thresholds.spread.today.exp_m1(),
            learnt: thresholds.spread.learnt,
            bar: bar.exp_m1(),
            limit: limit.exp_m1(),
            anchor: key.is_median() && paired.anchor,
            ruled_out: thresholds.at_worst(change, pairs).max(limit).exp_m1(),
            floor,
            agreeing,
            far_worse,
        },
    })
}

/// The further pairs after which all open cells would be clear or one would be worse.
pub(crate) fn more_pairs(judged: &[Judged]) -> Option<usize> {
    let open = || judged.iter().filter(|judged| judged.cell.status == Status::Open);
    let all_clear = open().map(|judged| judged.until_clear).reduce(|a, b| Some(a?.max(b?))).flatten();
    open().filter_map(|judged| judged.until_worse).chain(all_clear).min()
}
