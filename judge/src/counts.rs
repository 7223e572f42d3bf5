//! The measures that are counted over all pairs: failures, stalls and goodput.
//!
//! They are pooled, because a median over runs would outvote the one run that matters.

use std::collections::BTreeMap;

use infercanary_model::{Figure, Metric, Percentile, Summary};
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal};

use crate::{
    Count, Estimate, Statistic, Status,
    declared::{Cell, Declared},
    pairs::Pair,
    sequential::{INTERVAL_LEVEL, Interval, Look},
};

/// A tail that is this many times the other side's, beyond what their medians differ by, is a stall.
const STALL_FACTOR: f64 = 1.5;
/// It must also be this many seconds longer, which is more than a hiccup of the client.
const STALL_SECONDS: f64 = 0.1;
/// An excess of stalls that is less likely than this is not put down to freezes of the machine.
const FREEZE_LEVEL: f64 = 0.1;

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

/// Judges a measure, unless a side has nothing to count.
pub(crate) fn estimate(measure: &Declared<'_>, look: Look) -> Option<Estimate> {
    let Declared { statistic, allowance, ref cells, .. } = *measure;
    let of_cells = |cells: &[Cell<'_>]| match statistic {
        Statistic::Stalls(metric) => stalls(metric, cells),
        Statistic::Goodput => (not_good(cells), None),
        _ => (failures(cells), None),
    };
    let ([before, after], longest_stall) = of_cells(cells);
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
    };
    // Ruling out a rare event would take hours. So a count is also clear where the baseline's explains it, or
    // at the last pair chance does. A machine may freeze on either side, but it fails no requests.
    let (by_chance, by_interval) = match statistic {
        Statistic::Stalls(_) => (chance(before, after) >= FREEZE_LEVEL, Look { last: false, ..look }),
        _ => (before.events > 0 && !interval.significant, look),
    };
    let status = match interval.status(by_interval) {
        Status::Open if change <= 0.0 || (look.last && by_chance) => Status::Clear,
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
        longest_stall,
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

/// The rounds in which each side stalled, and both sides' tails in the candidate's longest stall. A round
/// counts once, for the side with the longer stall, so that one freeze of the machine is one event.
fn stalls(metric: Metric, cells: &[Cell<'_>]) -> ([Count; 2], Option<[f64; 2]>) {
    let mut rounds = BTreeMap::<_, Option<Stall>>::new();
    for cell in cells {
        for pair in &cell.paired.pairs {
            let longest = rounds.entry(pair.round).or_default();
            let found = [Percentile::P95, Percentile::P99]
                .into_iter()
                .filter_map(|at| Stall::of(metric, at, pair, cell.shape));
            *longest = found.chain(*longest).max_by(|a, b| a.seconds.total_cmp(&b.seconds));
        }
    }
    let on = |candidate| rounds.values().flatten().filter(move |stall| stall.on_candidate == candidate);
    let counts = [false, true]
        .map(|candidate| Count { events: on(candidate).count() as u64, of: rounds.len() as u64 });
    (counts, on(true).max_by(|a, b| a.seconds.total_cmp(&b.seconds)).map(|stall| stall.tails))
}

#[derive(Clone, Copy)]
struct Stall {
    on_candidate: bool,
    seconds: f64,
    tails: [f64; 2],
}

impl Stall {
    fn of(metric: Metric, percentile: Percentile, pair: &Pair<'_>, shape: Option<&str>) -> Option<Self> {
        let values = |percentile| {
            Statistic::Quantile(metric, percentile).values([pair.baseline, pair.candidate], shape)
        };
        let (medians, tails) = (values(Percentile::P50)?, values(percentile)?);
        let (longer, other) = if tails[1] > tails[0] { (1, 0) } else { (0, 1) };
        // A side that is slower throughout has a longer tail for that reason alone.
        let expected = tails[other] * (medians[longer] / medians[other]).max(1.0);
        let seconds = tails[longer] - expected;
        (tails[longer] > STALL_FACTOR * expected && seconds > STALL_SECONDS).then_some(Self {
            on_candidate: longer == 1,
            seconds,
            tails,
        })
    }
}
