//! Which runs count as evidence.

use std::collections::HashSet;

use infercanary_model::{Invalid, Kind, Reason, Summary, config::Target};

use crate::{Case, Side};

/// What tells one run from another, wherever it was read from.
pub(crate) fn id(run: &Summary) -> (u64, u64, u32, &str, &str, &str) {
    (run.ended.to_bits(), run.sequence, run.seed, &run.pattern, &run.origin, &run.target)
}

/// Each run once, the oldest first.
pub(crate) fn distinct<'a>(runs: impl IntoIterator<Item = &'a Summary>) -> Vec<&'a Summary> {
    let mut runs: Vec<_> = runs.into_iter().collect();
    runs.sort_by(|a, b| a.ended.total_cmp(&b.ended).then_with(|| id(a).cmp(&id(b))));
    runs.dedup_by(|a, b| id(a) == id(b));
    runs
}

/// Whether a run says anything about the server.
pub(crate) fn usable(run: &Summary) -> bool {
    run.valid && run.invalid_reason.is_none() && run.held_back == 0
}

/// Whether only the client's clock or lateness makes a run invalid.
pub(crate) fn is_mistimed(run: &Summary) -> bool {
    matches!(run.invalid_reason, Some(Invalid::ClientLate | Invalid::ClockJump))
}

/// Whether a server failed most of what it was sent. One that sheds load with 429 is alive.
pub(crate) fn is_dead(run: &Summary) -> bool {
    let shed = run.errors.get(&Reason::RateLimited).copied().unwrap_or(0);
    let failed = run.outcomes.error.saturating_sub(shed).saturating_add(run.outcomes.timeout);
    run.offered > 0 && (run.outcomes.ok == 0 || failed > run.outcomes.ok)
}

/// Whether a run can be the yardstick for another.
pub(crate) fn is_sound(run: &Summary) -> bool {
    !is_dead(run) && !run.shared_the_server()
}

/// One side's runs, each list with the oldest first.
pub(crate) struct Runs<'a> {
    pub revision: &'a str,
    /// Of every revision.
    pub all: Vec<&'a Summary>,
    /// Of its own revision.
    pub own: Vec<&'a Summary>,
    /// Those of its own that may be paired.
    pub usable: Vec<&'a Summary>,
    /// The valid checks of answers of its own revision. The other lists have none.
    pub answers: Vec<&'a Summary>,
}

impl<'a> Runs<'a> {
    fn new(side: &Side<'a>, patterns: &[String]) -> Self {
        let mut all = distinct(side.runs);
        let revision = side.revision.or(all.last().map(|run| &*run.identity.revision)).unwrap_or_default();
        let checks = all.extract_if(.., |run| run.kind == Kind::Answers);
        let answers = checks.filter(|run| run.valid && run.identity.revision == revision).collect();
        let is_own = |run: &&Summary| {
            run.identity.revision == revision && (patterns.is_empty() || patterns.contains(&run.pattern))
        };
        let own: Vec<_> = all.iter().copied().filter(is_own).collect();
        let usable = own.iter().copied().filter(|run| usable(run)).collect();
        Self { revision, all, own, usable, answers }
    }

    /// The run that says what the side is now.
    pub(crate) fn latest(&self) -> Option<&'a Summary> {
        self.usable.last().or(self.own.last()).or(self.answers.last()).copied()
    }
}

/// Both sides, without the runs that must not be compared.
pub(crate) struct Evidence<'a> {
    pub baseline: Runs<'a>,
    pub candidate: Runs<'a>,
    /// The baseline's runs that are past `max_age`.
    pub too_old: Vec<&'a Summary>,
    /// The candidate's runs that are.
    pub expired: Vec<&'a Summary>,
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
    pub(crate) fn new(case: &Case<'a>) -> Self {
        let mut baseline = Runs::new(&case.baseline, case.patterns);
        let mut candidate = Runs::new(&case.candidate, case.patterns);

        let oldest = case.now - case.config.gate.max_age.as_secs_f64();
        let too_old = baseline.usable.extract_if(.., |run| run.ended < oldest).collect();
        let expired = candidate.own.extract_if(.., |run| run.ended < oldest).collect();
        candidate.usable.retain(|run| run.ended >= oldest);
        [&mut baseline, &mut candidate]
            .into_iter()
            .for_each(|side| side.answers.retain(|run| run.ended >= oldest));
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
        Self {
            baseline,
            candidate,
            too_old,
            expired,
            gpu,
            other_gpu,
            unchanged_process,
            only_unchanged_process,
        }
    }

    /// The pairs of a pattern that were measured and cannot be judged. A baseline's unusable run spoils one only
    /// if it leaves one of the `unpaired` runs without a partner.
    pub(crate) fn spoilt(&self, pattern: &str, unpaired: usize) -> usize {
        let count =
            |side: &Runs<'_>| side.own.iter().filter(|run| run.pattern == pattern && !usable(run)).count();
        count(&self.candidate) + count(&self.baseline).min(unpaired)
    }

    /// The runs of unchanged code that may teach the noise, the oldest first.
    pub(crate) fn history(&self, case: &Case<'a>) -> Vec<&'a Summary> {
        let on_trial: HashSet<_> = self.candidate.own.iter().map(|run| id(run)).collect();
        let mut all = distinct(self.baseline.all.iter().copied().chain(case.history));
        all.retain(|run| usable(run) && is_sound(run) && !on_trial.contains(&id(run)));
        all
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

/// The revision under which `commit`'s runs are, or would be, among these. None unless some are of commits.
pub fn revision_of<'a>(commit: &'a str, runs: &'a [Summary]) -> Option<&'a str> {
    // `compare --serve` writes COMMIT+PROFILE.
    let with_hash = |run: &'a Summary| {
        let (revision, hash) = (&*run.identity.revision, run.identity.revision.split('+').next()?);
        ((7..=40).contains(&hash.len()) && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then_some((revision, hash))
    };
    let mut revisions = runs.iter().rev().filter_map(with_hash).peekable();
    revisions.peek()?;
    let own = revisions.find(|(_, hash)| commit.starts_with(hash) || hash.starts_with(commit));
    Some(own.map_or(commit, |(revision, _)| revision))
}

/// Where nobody names the revision, a restart may have brought another profile under the same server version.
pub fn without_earlier_profiles(mut runs: Vec<Summary>) -> Vec<Summary> {
    let Some(latest) =
        runs.iter().rfind(|run| !run.identity.deployment.is_empty()).map(|run| run.identity.clone())
    else {
        return runs;
    };
    let is_earlier = |run: &Summary| ![&latest.deployment, ""].contains(&run.identity.deployment.as_str());
    if let Some(last) = runs.iter().rposition(is_earlier).filter(|_| latest.revision == latest.version) {
        runs.drain(..=last);
    }
    runs
}

/// Sorts what earlier comparisons left in a run file into runs of each side and history. Where only the
/// server's version names the candidate, they may be of another profile, and do not add up.
pub fn resumed(earlier: Vec<Summary>, [baseline, candidate]: [&Target; 2]) -> [Vec<Summary>; 3] {
    let of = |target: &Target| earlier.iter().filter(|run| run.target == target.name).cloned().collect();
    match candidate.revision.is_some() || candidate.revision_url.is_some() {
        true => [of(baseline), of(candidate), Vec::new()],
        false => [Vec::new(), Vec::new(), of(baseline)],
    }
}

#[cfg(test)]
mod tests {
    use infercanary_model::Identity;

    use super::*;

    fn runs(identities: &[(&str, &str)]) -> Vec<Summary> {
        let run = |&(revision, deployment): &(&str, &str)| Summary {
            identity: Identity {
                revision: revision.into(),
                deployment: deployment.into(),
                version: "0.36".into(),
                ..Identity::default()
            },
            ..Summary::default()
        };
        identities.iter().map(run).collect()
    }

    #[test]
    fn only_a_named_revision_outlives_a_restart() {
        assert_eq!(without_earlier_profiles(runs(&[("0.36", "1"), ("0.36", "2"), ("0.36", "")])).len(), 2);
        assert_eq!(without_earlier_profiles(runs(&[("main", "1"), ("main", "2")])).len(), 2);
    }

    #[test]
    fn a_commit_picks_its_own_runs_where_revisions_are_commits() {
        for (stored, pinned) in [
            ("abcdef0", Some("abcdef0")),
            ("abcdef012345+profile-1", Some("abcdef012345+profile-1")),
            ("0000000+profile-1", Some("abcdef0123456789")),
            ("v1.2", None),
        ] {
            assert_eq!(revision_of("abcdef0123456789", &runs(&[(stored, "")])), pinned);
        }
    }
}
