//! How much runs of the same code differ. A spread is twice the standard deviation of the
//! logarithm of their ratio.

use std::collections::BTreeMap;

use infercanary_model::{Metric, Percentile, Summary};

use crate::{
    Case, cells,
    cells::Key,
    evidence::Evidence,
    pairs::Paired,
    statistics::{deviation, median, root_mean_square},
};

/// Fewer repeats than this give a worse spread than the defaults.
pub const FEWEST_REPEATS: usize = 10;
/// Older ones describe another machine.
const MOST_REPEATS: usize = 30;
/// The bar's allowance for a lucky deployment, in a calm pattern's latency.
const DEFAULT_LUCK: f64 = 0.2;
/// Deployment luck must not reach the bar in one pull request of a thousand: 3.2 standard deviations.
pub(crate) const LUCK_SPREADS: f64 = 1.6;

/// Two runs of one revision with the same seed, the earlier first.
type Repeat<'a> = (&'a Summary, &'a Summary);

/// What one pattern's history holds, the latest first.
#[derive(Default)]
struct History<'a> {
    runs: Vec<&'a Summary>,
    within_a_deployment: Vec<Repeat<'a>>,
    across_restarts: Vec<Repeat<'a>>,
}

impl<'a> History<'a> {
    fn new(paired: &Paired<'a>, all: &[&'a Summary]) -> Self {
        let mut history = Self::default();
        let Some(like) = paired.partners().last() else { return history };
        let is_like = |run: &&&Summary| {
            (&run.pattern, &run.workload, &run.identity.gpu, run.identity.simulated)
                == (&like.pattern, &like.workload, &like.identity.gpu, like.identity.simulated)
        };
        let mut later = BTreeMap::new();
        for run in all.iter().rev().filter(is_like) {
            let identity = &run.identity;
            let code = (run.seed, &identity.revision, &run.target, &identity.version, &identity.model);
            let Some(next) = later.insert(code, *run) else { continue };
            let same = next.identity.deployment == identity.deployment;
            let repeats = if same { &mut history.within_a_deployment } else { &mut history.across_restarts };
            if repeats.len() < MOST_REPEATS {
                repeats.push((*run, next));
                history.runs.push(*run);
            }
        }
        // Many repeats across one restart are still one draw of luck.
        if deployments(history.across_restarts.iter().map(|(run, _)| *run)) < FEWEST_REPEATS as f64 / 2.0 {
            history.across_restarts.clear();
        }
        history
    }
}

/// How the sides' luck with their deployments adds up.
#[derive(Clone, Copy, PartialEq)]
enum Luck {
    /// The sides take turns, and both restart for every round.
    RestartEveryRound,
    /// It is as if each side had this many deployments.
    Deployments(f64),
}

/// What is known about one cell's noise.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    /// The spread on a usual day.
    pub usual: f64,
    /// The spread today, which is never less.
    pub today: f64,
    /// What `today` might be, given how few runs it rests on.
    pub at_most: f64,
    /// What luck with deployments could add, however many pairs there are.
    pub luck: f64,
    pub learnt: bool,
}

/// What is known about the noise of a comparison.
pub(crate) struct Noise<'a> {
    histories: BTreeMap<&'a str, History<'a>>,
    luck: Luck,
    /// How much the baseline's speed scatters today, beyond the usual.
    extra: f64,
    /// What that might be, given how few runs it rests on.
    extra_at_most: f64,
}

impl<'a> Noise<'a> {
    pub(crate) fn new(case: &Case<'a>, evidence: &Evidence<'a>, patterns: &[Paired<'a>]) -> Self {
        let all = evidence.history(case);
        let histories = patterns.iter().map(|paired| (paired.pattern, History::new(paired, &all))).collect();
        let mut noise = Self { histories, luck: luck(patterns), extra: 0.0, extra_at_most: 0.0 };

        let calm = patterns.iter().any(|paired| paired.count > 1 && !paired.overloads());
        let telling = patterns.iter().filter(|paired| paired.count > 1 && !(calm && paired.overloads()));
        let freedom: usize = telling.clone().map(|paired| paired.count - 1).sum();
        let (today, usual): (Vec<_>, Vec<_>) = telling.filter_map(|paired| noise.scatter(paired)).unzip();
        if let Some((today, usual)) = root_mean_square(today).zip(root_mean_square(usual)) {
            noise.extra = beyond(today, usual);
            noise.extra_at_most = beyond(today * (1.0 + 3.0 / freedom as f64), usual);
        }
        noise
    }

    /// The spread of the baseline's speed today and on a usual day. Its runs differ by seed as well
    /// as by noise, so this errs on the wide side.
    fn scatter(&self, paired: &Paired<'a>) -> Option<(f64, f64)> {
        let commonest = |a: &&str, b: &&str| {
            cells::count(paired, a, Metric::E2e).total_cmp(&cells::count(paired, b, Metric::E2e))
        };
        let shape = cells::shapes(paired).into_iter().max_by(commonest)?;
        let metric =
            if cells::count(paired, shape, Metric::Tpot) > 0.0 { Metric::Tpot } else { Metric::ServedTtft };
        let key = Key::Latency(shape, metric, Percentile::P50);
        let scatter = |runs: &mut dyn Iterator<Item = &Summary>| {
            let logs: Vec<_> = runs.filter_map(|run| Some(key.worsening(1.0, key.value(run)?))).collect();
            Some(deviation(&logs)? * 8_f64.sqrt())
        };
        let usual = match self.learn(paired, key).0 {
            // So few runs often scatter a third more than usual by chance.
            Some(usual) => {
                1.3 * scatter(&mut self.histories[paired.pattern].runs.iter().copied())?.max(usual)
            }
            None => default_spread(paired, key),
        };
        let gain = gain(paired, key);
        Some((scatter(&mut paired.partners())? / gain, usual / gain))
    }

    /// The spread that history gives a cell, and what it could be within one deployment and across restarts.
    fn learn(&self, paired: &Paired<'_>, key: Key<'_>) -> (Option<f64>, Option<f64>, Option<f64>) {
        let history = &self.histories[paired.pattern];
        let (within, across) =
            (learn(&history.within_a_deployment, key), learn(&history.across_restarts, key));
        let fitting =
            if self.luck == Luck::RestartEveryRound { across.or(within) } else { within.or(across) };
        (fitting, within, across)
    }

    pub(crate) fn of(&self, paired: &Paired<'_>, key: Key<'_>) -> Spread {
        let (learnt, within, across) = self.learn(paired, key);
        let usual = learnt.unwrap_or(default_spread(paired, key));
        let gain = gain(paired, key);
        let mut luck = gain * DEFAULT_LUCK * if key.is_tail() { 1.25 } else { 1.0 };
        if let Some(across) = across {
            // Repeats across restarts hold both kinds of noise, so they bound luck from both sides.
            let least = within.map_or(0.0, |within| beyond(across, within));
            luck = luck.min(LUCK_SPREADS * across).max(LUCK_SPREADS * least);
        }
        luck /= match self.luck {
            Luck::Deployments(count) => count.sqrt(),
            // Each pair has new luck. Only a spread that was learnt without restarts lacks it.
            Luck::RestartEveryRound if learnt.is_some() && across.is_none() => (paired.count as f64).sqrt(),
            Luck::RestartEveryRound => f64::INFINITY,
        };
        let today = usual.hypot(gain * self.extra);
        let at_most =
            if learnt.is_some() { 1.1 * today } else { (1.5 * usual).hypot(gain * self.extra_at_most) };
        Spread { usual, today, at_most, luck, learnt: learnt.is_some() }
    }

    pub(crate) fn is_widened(&self) -> bool {
        self.extra > 0.01
    }

    pub(crate) fn restarts_every_round(&self) -> bool {
        self.luck == Luck::RestartEveryRound
    }
}

fn learn(repeats: &[Repeat<'_>], key: Key<'_>) -> Option<f64> {
    let size =
        |(first, second): &Repeat<'_>| Some(key.worsening(key.value(first)?, key.value(second)?).abs());
    let sizes: Vec<_> = repeats.iter().filter_map(size).collect();
    if sizes.len() < FEWEST_REPEATS {
        return None;
    }
    let least = if matches!(key, Key::Latency(..)) { 0.022 } else { 0.005 };
    // One stalled run must not blunt the gate for weeks.
    let cap = 4.0 * median(sizes.iter().copied())?.max(least / 2.0);
    Some((2.0 * root_mean_square(sizes.iter().map(|size| size.min(cap)))?).max(least))
}

/// The part of a spread that another does not account for.
fn beyond(whole: f64, part: f64) -> f64 {
    (whole.powi(2) - part.powi(2)).max(0.0).sqrt()
}

/// How far a cell moves with the machine's speed, where a calm pattern's latency moves by 1.
fn gain(paired: &Paired<'_>, key: Key<'_>) -> f64 {
    match key {
        // It jumps between the lengths of steps with and without a prefill.
        Key::Latency(_, Metric::LongestGap, _) => 2.0,
        Key::Latency(..) if paired.overloads() => 2.0,
        Key::Latency(..) => 1.0,
        Key::Delivery if paired.overloads() => 0.75,
        // A server that sheds load by itself fails more when it is slower.
        Key::DeliveryOfSent if paired.partners().any(|run| key.value(run) < Some(0.99)) => 0.75,
        Key::Delivery | Key::DeliveryOfSent => 0.0,
    }
}

fn default_spread(paired: &Paired<'_>, key: Key<'_>) -> f64 {
    f64::max(gain(paired, key) * if key.is_tail() { 0.1 } else { 0.05 }, 0.005)
}

/// The number of equally used deployments that would average luck as well as those of these runs.
fn deployments<'a>(runs: impl Iterator<Item = &'a Summary>) -> f64 {
    let mut counts = BTreeMap::<_, f64>::new();
    runs.for_each(|run| *counts.entry(&run.identity.deployment).or_default() += 1.0);
    let squares: f64 = counts.values().map(|count| count * count).sum();
    counts.values().sum::<f64>().powi(2) / squares.max(1.0)
}

fn luck(patterns: &[Paired<'_>]) -> Luck {
    let Some(paired) = patterns.iter().max_by_key(|paired| paired.count) else {
        return Luck::Deployments(1.0);
    };
    let (baseline, candidate) = (paired.baseline(), paired.candidate());
    let ends_before = |a: &[&Summary], b: &[&Summary]| {
        a.last().zip(b.first()).is_none_or(|(last, first)| last.ended <= first.ended)
    };
    // Machines drift from day to day, which no restart averages out.
    if ends_before(&baseline, &candidate) || ends_before(&candidate, &baseline) {
        return Luck::Deployments(1.0);
    }
    match deployments(baseline.into_iter()).min(deployments(candidate.into_iter())) {
        count if count >= paired.count as f64 => Luck::RestartEveryRound,
        count => Luck::Deployments(count),
    }
}
