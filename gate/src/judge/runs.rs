//! Which runs count as evidence.

use std::collections::HashSet;

use infercanary_model::summary::Summary;

use super::{Case, Side};

/// What tells one run from another, wherever it was read from.
pub(super) fn id(run: &Summary) -> (u64, u64, u32, &str, &str, &str) {
    (run.ended.to_bits(), run.sequence, run.seed, &run.pattern, &run.origin, &run.target)
}

/// Each run once, the oldest first.
pub(super) fn distinct<'a>(runs: impl IntoIterator<Item = &'a Summary>) -> Vec<&'a Summary> {
    let mut runs: Vec<_> = runs.into_iter().collect();
    runs.sort_by(|a, b| a.ended.total_cmp(&b.ended).then_with(|| id(a).cmp(&id(b))));
    runs.dedup_by(|a, b| id(a) == id(b));
    runs
}

/// Whether a run says anything about the server.
pub(super) fn usable(run: &Summary) -> bool {
    run.valid && run.invalid_reason.is_none() && run.held_back == 0
}

/// One side's runs, each list with the oldest first.
pub(super) struct Runs<'a> {
    pub revision: &'a str,
    /// Of every revision.
    pub all: Vec<&'a Summary>,
    /// Of its own revision.
    pub own: Vec<&'a Summary>,
    /// Those of its own that may be paired.
    pub usable: Vec<&'a Summary>,
}

impl<'a> Runs<'a> {
    fn new(side: &Side<'a>, patterns: &[String]) -> Self {
        let all = distinct(side.runs);
        let revision = side.revision.or(all.last().map(|run| &*run.identity.revision)).unwrap_or_default();
        let is_own = |run: &&Summary| {
            run.identity.revision == revision && (patterns.is_empty() || patterns.contains(&run.pattern))
        };
        let own: Vec<_> = all.iter().copied().filter(is_own).collect();
        let usable = own.iter().copied().filter(|run| usable(run)).collect();
        Self { revision, all, own, usable }
    }

    /// The run that says what the side is now.
    pub(super) fn latest(&self) -> Option<&'a Summary> {
        self.usable.last().or(self.own.last()).copied()
    }
}

/// Both sides, without the runs that must not be compared.
pub(super) struct Evidence<'a> {
    pub baseline: Runs<'a>,
    pub candidate: Runs<'a>,
    /// The baseline's runs that are past `max_age`.
    pub too_old: Vec<&'a Summary>,
    /// The candidate's GPUs, if any of its runs names them.
    pub gpu: Option<&'a String>,
    /// The baseline's runs on other GPUs than the candidate's.
    pub other_gpu: Vec<&'a Summary>,
    /// The candidate's runs on a process that had served another revision.
    pub unchanged_process: Vec<&'a Summary>,
    /// The candidate has no others, so those are judged. They can show a regression but never a pass.
    pub only_unchanged_process: bool,
}

impl<'a> Evidence<'a> {
    pub(super) fn new(case: &Case<'a>) -> Self {
        let mut baseline = Runs::new(&case.baseline, case.patterns);
        let mut candidate = Runs::new(&case.candidate, case.patterns);

        let oldest = case.now - case.config.gate.max_age.as_secs_f64();
        let too_old = baseline.usable.extract_if(.., |run| run.ended < oldest).collect();
        let gpu = candidate.usable.iter().rev().map(|run| &run.identity.gpu).find(|gpu| !gpu.is_empty());
        let differs = |other: &String| !other.is_empty() && gpu.is_some_and(|gpu| gpu != other);
        let other_gpu = baseline.usable.extract_if(.., |run| differs(&run.identity.gpu)).collect();

        let taken = processes_of_other_revisions(case, &baseline, &candidate);
        let (unchanged_process, fresh): (Vec<_>, Vec<_>) =
            candidate.usable.iter().partition(|run| taken.contains(&*run.identity.deployment));
        let only_unchanged_process = fresh.is_empty() && !unchanged_process.is_empty();
        if !only_unchanged_process {
            candidate.usable = fresh;
        }
        Self { baseline, candidate, too_old, gpu, other_gpu, unchanged_process, only_unchanged_process }
    }
}

/// The deployments that are the baseline's, or that served another revision before the candidate's.
fn processes_of_other_revisions<'a>(
    case: &Case<'a>,
    baseline: &Runs<'a>,
    candidate: &Runs<'a>,
) -> HashSet<&'a str> {
    let last = candidate.usable.last().map_or(f64::MIN, |run| run.ended);
    let all = baseline.all.iter().chain(&candidate.all).copied().chain(case.history);
    // A run that spans a restart may carry the old revision and the new process.
    all.filter(|run| run.valid && run.ended <= last)
        .chain(baseline.usable.iter().copied())
        .filter(|run| run.identity.revision != candidate.revision && !run.identity.deployment.is_empty())
        .map(|run| &*run.identity.deployment)
        .collect()
}
