//! The measures that are counted over all pairs: failures, flawed replies, stalls and goodput.
//!
//! They are pooled, because a median over runs would outvote the one run that matters.

use std::collections::BTreeMap;

use infercanary_model::{Figure, Metric, Percentile, Summary};
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal};

use crate::{
    Count, Estimate, Flaw, Statistic, Status,
    declared::{Cell, Declared},
    pairs::Pair,
    sequential::{INTERVAL_LEVEL, Interval, Look},
};

/// A tail that is this many times the other side's, beyond what their medians differ by, is a stall.
const STALL_FACTOR: f64 = 1.5;
/// It must also be this many seconds longer, which is more than a hiccup of the client.
const STALL_SECONDS: f64 = 0.1;
/// A stall of more seconds is not put down to the machine, unless the baseline has one like it.
const LONGEST_FREEZE: f64 = 5.0;
/// An excess that is less likely than this is not put down to chance, though it is not proven either.
const CHANCE_LEVEL: f64 = 0.1;
/// Tokens may come in bundles where replies take at most this share of the other side's time.
const SOONER: f64 = 0.95;

impl Count {
    fn share(self) -> f64 {
        self.events as f64 / self.of as f64
    }

    /// How far Wilson's score interval reaches below and above the share.
    fn reach(self) -> (f64, f64) {
        let (share, count, z) =
            (self.share(), self.of as f64, -Normal::standard().inverse_cdf(INTERVAL_LEVEL));
        let centre = (share + z * z / (2.0 * count)) / (1.0 + z * z / count);
        let half_width =
            z * (share * (1.0 - share) / count + (z / (2.0 * count)).powi(2)).sqrt() / (1.0 + z * z / count);
        (share - (centre - half_width), centre + half_width - share)
    }

    fn sum(counts: impl Iterator<Item = (u64, u64)>) -> Self {
        counts.fold(Self::default(), |sum, (events, of)| Self {
            events: sum.events.saturating_add(events.min(of)),
            of: sum.of.saturating_add(of),
        })
    }
}

/// Judges a measure over all its patterns. Where one pattern alone gives a worse result, that one stands, so
/// that a gain in one does not cancel a loss in another.
pub(crate) fn estimate(measure: &Declared<'_>, look: Look) -> Option<Estimate> {
    let patterns: Vec<_> = measure.cells.chunk_by(|a, b| a.paired.pattern == b.paired.pattern).collect();
    let alone = |cells: &&[Cell<'_>]| {
        let part = Declared { cells: cells.to_vec(), partial: true, ..measure.clone() };
        let estimate = pooled(&part, Look { among: patterns.len(), ..look })?;
        // Where both sides fail now and then, some pattern always has a few more.
        let [before, after] = estimate.counts?;
        (matches!(measure.statistic, Statistic::Stalls(_))
            || chance(before, after) < CHANCE_LEVEL / patterns.len() as f64)
            .then_some(estimate)
    };
    let parts = patterns.iter().filter(|_| patterns.len() > 1).filter_map(alone);
    let parts = parts.filter(|part| part.status <= Status::Open);
    pooled(measure, look).into_iter().chain(parts).min_by_key(|estimate| estimate.status)
}

/// None where a side has nothing to count.
fn pooled(measure: &Declared<'_>, look: Look) -> Option<Estimate> {
    let Declared { statistic, allowance, ref cells, .. } = *measure;
    let of_cells = |cells: &[Cell<'_>]| match statistic {
        Statistic::Stalls(metric) => stalls(metric, cells),
        Statistic::Goodput => (not_good(cells), [None; 2]),
        Statistic::Flawed(flaw) => (flawed(flaw, cells), [None; 2]),
        _ => (failures(cells), [None; 2]),
    };
    let ([before, after], longest) = of_cells(cells);
    (before.of > 0 && after.of > 0).then_some(())?;
    // Newcombe's interval for a difference of shares.
    let (change, (before_low, before_high), (after_low, after_high)) =
        (after.share() - before.share(), before.reach(), after.reach());
    let interval = Interval {
        change,
        low: change - after_low.hypot(before_high),
        high: change + after_high.hypot(before_low),
        significant: chance(before, after) < look.level(),
        tolerance: allowance.tolerance,
        margin: allowance.margin,
        irreducible: 0.0,
        firm: allowance.firm,
    };
    // Ruling out a rare event would take hours. So a count is also clear where the baseline's explains it, or
    // at the last pair chance does. A machine may freeze on either side, but it fails no requests.
    let [usual, worst] = longest.map(|stall| stall.map_or(0.0, |stall| stall.seconds));
    let is_longer = worst > STALL_FACTOR * usual;
    let (by_chance, by_interval) = match statistic {
        Statistic::Stalls(_) => {
            (chance(before, after) >= CHANCE_LEVEL / look.among as f64, Look { last: false, ..look })
        }
        _ => (before.events > 0 && !interval.significant, look),
    };
    let status = match interval.status(by_interval) {
        Status::Worse => Status::Worse,
        _ if is_longer && worst > LONGEST_FREEZE => Status::Open,
        // Replies that end by themselves differ in every run, so chance need not wait for the last pair.
        Status::Open
            if matches!(statistic, Statistic::Flawed(_))
                && before.events > 0
                && chance(before, after) >= CHANCE_LEVEL =>
        {
            Status::Clear
        }
        Status::Open if (change <= 0.0 && !is_longer) || (look.last && by_chance) => Status::Clear,
        status => status,
    };
    let shown =
        |count: Count| if statistic == Statistic::Goodput { 1.0 - count.share() } else { count.share() };
    let excess = |index: &usize| {
        let ([before, after], _) = of_cells(&cells[*index..=*index]);
        after.events.saturating_sub(before.events)
    };
    Some(Estimate {
        before: shown(before),
        after: shown(after),
        counts: Some([before, after]),
        longest_stall: longest[1].map(|stall| stall.tails),
        worst_cell: (0..cells.len()).rev().filter(|_| status <= Status::Open).max_by_key(excess).unwrap_or(0),
        ..Estimate::new(measure, status, interval, |worsening| statistic.direction() * worsening)
    })
}

/// The exact test: the chance that so many of both sides' events fall on the candidate, if the sides are alike.
fn chance(before: Count, after: Count) -> f64 {
    let share = after.of as f64 / (before.of as f64 + after.of as f64);
    let events = Binomial::new(share, before.events.saturating_add(after.events)).ok();
    events.zip(after.events.checked_sub(1)).map_or(1.0, |(events, fewer)| events.sf(fewer))
}

fn failures(cells: &[Cell<'_>]) -> [Count; 2] {
    let before =
        cells.iter().flat_map(|Cell { paired, .. }| paired.partners().map(|run| paired.failures(run)));
    let after = cells.iter().flat_map(|Cell { paired, .. }| {
        let judged = paired.candidate().into_iter().chain(paired.unpaired.iter().copied());
        // A late client spoils a run's timings, but the server's errors in it are still the server's.
        judged.map(|run| paired.failures(run)).chain(paired.mistimed.iter().map(|run| paired.errors(run)))
    });
    [Count::sum(before), Count::sum(after)]
}

/// Counts nothing where no reply on either side has the flaw, so that it takes no row in a verdict.
fn flawed(flaw: Flaw, cells: &[Cell<'_>]) -> [Count; 2] {
    let mut all = Vec::new();
    for Cell { paired, .. } in cells {
        for name in paired.shapes() {
            let calls_tools = paired
                .partners()
                .any(|run| run.shapes.get(name).and_then(|shape| shape.tool_replies) > Some(0));
            let count = |run: &Summary| {
                let shape = run.shapes.get(name)?;
                let served = shape[Metric::ServedE2e].count;
                let events = match flaw {
                    Flaw::Empty => shape.empty_replies?,
                    Flaw::Cut => shape.short_replies,
                    Flaw::NoCall => served.saturating_sub(shape.tool_replies.filter(|_| calls_tools)?),
                };
                Some((events, served))
            };
            all.extend(
                paired.pairs.iter().filter_map(|pair| count(pair.baseline).zip(count(pair.candidate))),
            );
        }
    }
    let counts = [Count::sum(all.iter().map(|pair| pair.0)), Count::sum(all.iter().map(|pair| pair.1))];
    if counts.iter().any(|count| count.events > 0) { counts } else { Default::default() }
}

fn not_good(cells: &[Cell<'_>]) -> [Count; 2] {
    let missed = |run: &Summary| {
        let good = (run.figures.get(Figure::Goodput)? * run.duration).round() as u64;
        Some((run.offered.saturating_sub(good), run.offered))
    };
    let pairs = || {
        cells
            .iter()
            .flat_map(|cell| &cell.paired.pairs)
            .filter_map(|pair| missed(pair.baseline).zip(missed(pair.candidate)))
    };
    [Count::sum(pairs().map(|pair| pair.0)), Count::sum(pairs().map(|pair| pair.1))]
}

/// The rounds in which each side stalled, and each side's longest stall. A round counts once, so that one freeze
/// of the machine is one event.
fn stalls(metric: Metric, cells: &[Cell<'_>]) -> ([Count; 2], [Option<Stall>; 2]) {
    let mut rounds = BTreeMap::<_, Vec<Stall>>::new();
    for cell in cells {
        for pair in &cell.paired.pairs {
            let found = [Percentile::P95, Percentile::P99].map(|at| Stall::of(metric, at, pair, cell.shape));
            rounds.entry(pair.round).or_default().extend(found.into_iter().flatten());
        }
    }
    let count = |candidate| {
        let stalled =
            rounds.values().filter(|round| round.iter().any(|stall| stall.on_candidate == candidate));
        Count { events: stalled.count() as u64, of: rounds.len() as u64 }
    };
    let longest = |candidate| {
        let own = rounds.values().flatten().filter(|stall| stall.on_candidate == candidate);
        own.max_by(|a, b| a.seconds.total_cmp(&b.seconds)).copied()
    };
    ([false, true].map(count), [false, true].map(longest))
}

#[derive(Clone, Copy)]
struct Stall {
    on_candidate: bool,
    seconds: f64,
    tails: [f64; 2],
}

impl Stall {
    fn of(metric: Metric, percentile: Percentile, pair: &Pair<'_>, shape: Option<&str>) -> Option<Self> {
        let values =
            |metric, at| Statistic::Quantile(metric, at).values([pair.baseline, pair.candidate], shape);
        let tails = values(metric, percentile)?;
        let (longer, other) = if tails[1] > tails[0] { (1, 0) } else { (0, 1) };
        let ratio = |metric| values(metric, Percentile::P50).map_or(1.0, |both| both[longer] / both[other]);
        // A side that is slower throughout has a longer tail for that reason alone, and other measures judge that.
        let slower = match metric {
            Metric::LongestGap if ratio(Metric::ServedE2e) <= SOONER => {
                ratio(Metric::Tpot).max(ratio(Metric::Gap))
            }
            Metric::LongestGap => ratio(Metric::Tpot),
            _ => ratio(metric),
        };
        let expected = tails[other] * slower.max(1.0);
        let seconds = tails[longer] - expected;
        (tails[longer] > STALL_FACTOR * expected && seconds > STALL_SECONDS).then_some(Self {
            on_candidate: longer == 1,
            seconds,
            tails,
        })
    }
}
