//! A partner for each of the candidate's runs: a baseline run of the same workload and seed.

use std::collections::{BTreeMap, BTreeSet};

use infercanary_model::{Figure, Metric, Reason, Summary, statistics::median};

use crate::{
    Case,
    evidence::{Evidence, is_dead, is_mistimed, is_sound},
    history::Repeats,
};

/// A baseline that loses this share of a typical run to drops, timeouts and 429s is overloaded. Under overload, it
/// sheds load with any error that is as common.
const SHEDDING: f64 = 0.05;
/// So is one that has a queue in this share of its readings.
const QUEUEING: f64 = 0.5;

#[derive(Clone, Copy)]
pub(crate) struct Pair<'a> {
    pub baseline: &'a Summary,
    pub candidate: &'a Summary,
    /// The baseline's round: its seed, and how many later rounds have that seed.
    pub round: (u32, usize),
}

/// The pairs of one pattern.
pub(crate) struct Paired<'a> {
    pub pattern: &'a str,
    /// It is declared or plainly seen to offer more than the baseline can take.
    pub overloads: bool,
    /// The errors with which the baseline sheds load.
    shedding: Vec<Reason>,
    pub repeats: Repeats<'a>,
    /// The oldest first. Where the baseline has too few runs of a seed, pairs share one, so that a
    /// second attempt adds to the first and never replaces it.
    pub pairs: Vec<Pair<'a>>,
    /// The baseline's runs in those pairs, each once.
    partners: Vec<&'a Summary>,
    /// How many independent pairs that makes.
    pub count: usize,
    /// The candidate's runs without a partner.
    pub unpaired: Vec<&'a Summary>,
    /// The candidate's runs that are invalid for their timing alone.
    pub mistimed: Vec<&'a Summary>,
    /// The baseline's sound runs that have no partner yet.
    unused: Vec<&'a Summary>,
}

impl<'a> Paired<'a> {
    fn new(pattern: &'a str, evidence: &Evidence<'a>, history: &[&'a Summary]) -> Self {
        let of =
            |runs: &[&'a Summary]| Vec::from_iter(runs.iter().copied().filter(|run| run.pattern == pattern));
        let (baseline, candidate) = (&of(&evidence.baseline.usable), &of(&evidence.candidate.usable));
        let workload = candidate.last().or(baseline.last()).map(|run| &run.workload);
        let mut seeds = BTreeMap::<_, [Vec<_>; 2]>::new();
        for (side, runs) in [baseline, candidate].into_iter().enumerate() {
            for run in runs.iter().rev().filter(|run| Some(&run.workload) == workload) {
                seeds.entry(run.seed).or_default()[side].push(*run);
            }
        }
        let (mut pairs, mut partners, mut unused) = (Vec::new(), Vec::new(), Vec::new());
        for (seed, [mut baseline, candidate]) in seeds {
            let sound = |run: &&Summary| is_sound(run);
            if baseline.iter().any(sound) {
                baseline.retain(sound);
                unused.extend(baseline.iter().skip(candidate.len()));
            }
            let both = baseline.iter().enumerate().cycle().zip(&candidate);
            pairs.extend(both.map(|((later, baseline), candidate)| Pair {
                baseline,
                candidate,
                round: (seed, later),
            }));
            partners.extend(baseline.iter().take(candidate.len()));
        }
        pairs.sort_by(|a, b| a.candidate.ended.total_cmp(&b.candidate.ended));
        partners.sort_by(|a: &&Summary, b| a.ended.total_cmp(&b.ended));
        let has_partner = |run: &&Summary| {
            Some(&run.workload) == workload && partners.iter().any(|partner| partner.seed == run.seed)
        };
        let unpaired = candidate.iter().copied().filter(|run| !has_partner(run)).collect();
        let typically = |value: &dyn Fn(&Summary) -> Option<f64>| {
            median(partners.iter().map(|run| value(run).unwrap_or(0.0)))
        };
        let loses = |lost: &dyn Fn(&Summary) -> u64| {
            typically(&|run| Some(lost(run) as f64 / run.offered as f64)) >= Some(SHEDDING)
        };
        let overloads = pairs.iter().any(|pair| pair.baseline.overload || pair.candidate.overload)
            || loses(&|run| {
                (run.outcomes.dropped.saturating_sub(run.prevented).saturating_add(run.outcomes.timeout))
                    .saturating_add(run.errors.get(&Reason::RateLimited).copied().unwrap_or(0))
            })
            || typically(&|run| run.figures.get(Figure::Queueing)) >= Some(QUEUEING);
        let sheds_with = |reason: &Reason| {
            *reason == Reason::RateLimited || loses(&|run| run.errors.get(reason).copied().unwrap_or(0))
        };
        Self {
            pattern,
            overloads,
            shedding: Reason::ALL.iter().copied().filter(|reason| overloads && sheds_with(reason)).collect(),
            repeats: partners.last().map(|like| Repeats::like(like, history)).unwrap_or_default(),
            mistimed: of(&evidence.candidate.own).into_iter().filter(|run| is_mistimed(run)).collect(),
            count: partners.len(),
            unpaired,
            pairs,
            partners,
            unused,
        }
    }

    pub(crate) fn baseline(&self) -> Vec<&'a Summary> {
        self.partners.clone()
    }

    pub(crate) fn candidate(&self) -> Vec<&'a Summary> {
        self.pairs.iter().map(|pair| pair.candidate).collect()
    }

    /// The baseline's runs, each once.
    pub(crate) fn partners(&self) -> impl Iterator<Item = &'a Summary> + Clone {
        self.partners.iter().copied()
    }

    /// A baseline that fails most requests is idle for the rest, so its figures are no yardstick.
    pub(crate) fn is_judged(&self) -> bool {
        self.count > 0 && !self.partners().any(is_dead)
    }

    /// The shapes in the baseline's runs.
    pub(crate) fn shapes(&self) -> BTreeSet<&'a str> {
        self.partners().flat_map(|run| run.shapes.keys()).map(String::as_str).collect()
    }

    /// The observations of a metric in the baseline's typical run.
    pub(crate) fn observations(&self, shape: &str, metric: Metric) -> f64 {
        median(self.partners().map(|run| run.shapes.get(shape).map_or(0, |shape| shape[metric].count) as f64))
            .unwrap_or(0.0)
    }

    /// A run's failed and offered requests. What an overloaded server sheds counts against its delivery instead.
    pub(crate) fn failures(&self, run: &Summary) -> (u64, u64) {
        if self.overloads {
            self.errors(run)
        } else {
            // A failure that ends a conversation is still one event.
            let offered = run.offered.saturating_sub(run.prevented);
            (offered.saturating_sub(run.outcomes.ok), offered)
        }
    }

    /// A run's errors that are not load shedding, and the requests that it sent.
    pub(crate) fn errors(&self, run: &Summary) -> (u64, u64) {
        let shed = self
            .shedding
            .iter()
            .filter_map(|reason| run.errors.get(reason))
            .copied()
            .fold(0, u64::saturating_add);
        (run.outcomes.error.saturating_sub(shed), run.offered.saturating_sub(run.outcomes.dropped))
    }
}

/// The pairs of each pattern that must be judged.
pub(crate) fn of_patterns<'a>(case: &Case<'a>, evidence: &Evidence<'a>) -> Vec<Paired<'a>> {
    let Evidence { baseline, candidate, .. } = evidence;
    // A pattern that the baseline ran only long ago is no longer asked for.
    let recent = if baseline.usable.is_empty() { &baseline.own } else { &baseline.usable };
    let seen = candidate.own.iter().chain(recent).map(|run| &run.pattern);
    let mut names = Vec::new();
    for name in case.patterns.iter().chain(seen) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let history = evidence.history(case);
    names.into_iter().map(|name| Paired::new(name, evidence, &history)).collect()
}

/// The seeds that have an unused partner in every pattern, the latest first.
pub(crate) fn unused_seeds(patterns: &[Paired<'_>]) -> Vec<u32> {
    let mut runs = patterns.first().map(|paired| paired.unused.clone()).unwrap_or_default();
    runs.sort_by(|a, b| b.ended.total_cmp(&a.ended));
    let mut seeds = Vec::new();
    for seed in runs.iter().map(|run| run.seed) {
        let has_it = |paired: &Paired<'_>| paired.unused.iter().any(|run| run.seed == seed);
        if !seeds.contains(&seed) && patterns.iter().all(has_it) {
            seeds.push(seed);
        }
    }
    seeds
}
