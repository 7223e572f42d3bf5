//! A partner for each of the candidate's runs: a baseline run of the same workload and seed.

use std::collections::BTreeMap;

use infercanary_model::{Summary, builtin};

use crate::{
    Case,
    evidence::{Evidence, is_sound},
};

#[derive(Clone, Copy)]
pub(crate) struct Pair<'a> {
    pub baseline: &'a Summary,
    pub candidate: &'a Summary,
}

/// The pairs of one pattern.
pub(crate) struct Paired<'a> {
    pub pattern: &'a str,
    /// Its medians are held to the budget however noisy they are: `steady`, or else the first pattern.
    pub anchor: bool,
    /// The oldest first. Where the baseline has too few runs of a seed, pairs share one, so that a
    /// second attempt adds to the first and never replaces it.
    pub pairs: Vec<Pair<'a>>,
    /// The baseline's runs in those pairs, each once.
    partners: Vec<&'a Summary>,
    /// How many independent pairs that makes.
    pub count: usize,
    /// The candidate's runs without a partner.
    pub unpaired: Vec<&'a Summary>,
    /// The baseline's sound runs that have no partner yet.
    unused: Vec<&'a Summary>,
}

impl<'a> Paired<'a> {
    fn new(pattern: &'a str, anchor: bool, baseline: &[&'a Summary], candidate: &[&'a Summary]) -> Self {
        let workload = candidate.last().or(baseline.last()).map(|run| &run.workload);
        let mut seeds = BTreeMap::<_, [Vec<_>; 2]>::new();
        for (side, runs) in [baseline, candidate].into_iter().enumerate() {
            for run in runs.iter().rev().filter(|run| Some(&run.workload) == workload) {
                seeds.entry(run.seed).or_default()[side].push(*run);
            }
        }
        let (mut pairs, mut partners, mut unused) = (Vec::new(), Vec::new(), Vec::new());
        for [mut baseline, candidate] in seeds.into_values() {
            let sound = |run: &&Summary| is_sound(run);
            if baseline.iter().any(sound) {
                baseline.retain(sound);
                unused.extend(baseline.iter().skip(candidate.len()));
            }
            let both = baseline.iter().cycle().zip(&candidate);
            pairs.extend(both.map(|(baseline, candidate)| Pair { baseline, candidate }));
            partners.extend(baseline.iter().take(candidate.len()));
        }
        pairs.sort_by(|a, b| a.candidate.ended.total_cmp(&b.candidate.ended));
        partners.sort_by(|a: &&Summary, b| a.ended.total_cmp(&b.ended));
        let has_partner = |run: &&Summary| {
            Some(&run.workload) == workload && partners.iter().any(|partner| partner.seed == run.seed)
        };
        let unpaired = candidate.iter().copied().filter(|run| !has_partner(run)).collect();
        Self { pattern, anchor, count: partners.len(), unpaired, pairs, partners, unused }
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

    /// Whether the baseline leaves requests unserved, by more than the odd failure.
    fn sheds(&self) -> bool {
        self.partners().any(|run| run.outcomes.dropped > 0)
            || self.partners().all(|run| run.delivery < Some(0.95))
    }

    /// Whether it takes the server to its capacity or is meant to. There a little luck moves much.
    pub(crate) fn overloads(&self) -> bool {
        builtin::OVERLOADING.contains(&self.pattern) || self.sheds()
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
    let anchor = names.iter().find(|name| **name == builtin::STEADY).or(names.first()).copied();
    let paired = |name: &'a String| {
        let of = |runs: &[&'a Summary]| -> Vec<_> {
            runs.iter().copied().filter(|run| run.pattern == *name).collect()
        };
        Paired::new(name, Some(name) == anchor, &of(&baseline.usable), &of(&candidate.usable))
    };
    names.into_iter().map(paired).collect()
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
