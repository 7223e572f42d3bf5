//! Whether the runs are all there, and are of what they claim to be.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use infercanary_model::summary::{Invalid, Summary};

use super::{
    Case, FEWEST_PAIRS, REVISION_ROUNDS, Side,
    pairs::Paired,
    runs::{self, Evidence, Runs},
};
use crate::verdict::{Effect, Finding, Kind};

/// Seconds by which the measuring machine's clock may be ahead of ours.
const CLOCK_SKEW: f64 = 300.0;

/// What bars a pass, whatever the figures are.
pub(super) fn findings(case: &Case<'_>, evidence: &Evidence<'_>, patterns: &[Paired<'_>]) -> Vec<Finding> {
    let Evidence { baseline, candidate, .. } = evidence;
    let short: Vec<_> = patterns.iter().filter(|paired| paired.count < FEWEST_PAIRS).collect();
    let missing = |why: Option<&str>| Some(Finding::new(Kind::MissingRuns, Effect::NeedsPairs, why?));
    let mut findings: Vec<_> = [
        missing(case.baseline.missing),
        missing(case.candidate.missing),
        same_runs(baseline, candidate),
        unchanged_process(evidence),
        several_targets("baseline", baseline),
        several_targets("candidate", candidate),
        short.iter().find_map(|paired| refused_baseline(case, evidence, paired)),
        dated_ahead(case, &case.baseline, baseline),
        dated_ahead(case, &case.candidate, candidate),
        missing_runs(candidate),
        restarted(candidate),
        failed_to_start(candidate),
        patterns.iter().find_map(|paired| mostly_invalid(candidate, paired.pattern)),
    ]
    .into_iter()
    .flatten()
    .collect();
    // A side that says why it has no runs is not helped by the advice to measure some.
    let explained = [(case.baseline, baseline), (case.candidate, candidate)]
        .iter()
        .any(|(side, runs)| side.missing.is_some() && runs.own.is_empty());
    if (patterns.is_empty() || !short.is_empty()) && !explained {
        findings.push(Finding::new(Kind::TooFewPairs, Effect::NeedsPairs, too_few_pairs(evidence, &short)));
    }
    findings
}

fn bar(kind: Kind, message: String) -> Option<Finding> {
    Some(Finding::new(kind, Effect::BarsPass, message))
}

fn same_runs(baseline: &Runs<'_>, candidate: &Runs<'_>) -> Option<Finding> {
    let before: HashMap<_, _> = baseline.own.iter().map(|run| (runs::id(run), run)).collect();
    let shared = candidate.own.iter().filter(|run| before.get(&runs::id(run)) == Some(run)).count();
    (shared > 0).then_some(())?;
    let message = format!(
        "The baseline and the candidate hold the same runs ({shared} of the candidate's {}), which say nothing \
         about a change. Give each side its own file or target, or pick its runs with @REVISION.",
        candidate.own.len()
    );
    bar(Kind::SameRuns, message)
}

fn unchanged_process(evidence: &Evidence<'_>) -> Option<Finding> {
    evidence.only_unchanged_process.then_some(())?;
    let message = "The candidate's revision is new, but its server process had already served another, so the \
                   change was not measured. Deploy it, wait for the restart, and measure again.";
    bar(Kind::UnchangedProcess, message.into())
}

fn several_targets(side: &str, runs: &Runs<'_>) -> Option<Finding> {
    // Separate commands may know one server by different names, but one command does not.
    let mut targets = BTreeMap::new();
    let (first, second) = runs.usable.iter().find_map(|run| {
        let known = *targets.entry(&run.origin).or_insert(&run.target);
        (*known != run.target).then_some((known, &run.target))
    })?;
    let message = format!(
        "The {side}'s runs are of several targets, such as {first} and {second}. Give each side one."
    );
    bar(Kind::SeveralTargets, message)
}

/// Why a pattern that is short of pairs has no more baseline runs.
fn refused_baseline(case: &Case<'_>, evidence: &Evidence<'_>, paired: &Paired<'_>) -> Option<Finding> {
    fn of<'a>(runs: &[&'a Summary], pattern: &str) -> Vec<&'a Summary> {
        runs.iter().copied().filter(|run| run.pattern == pattern).collect()
    }
    let pattern = paired.pattern;
    let (usable, latest) =
        (of(&evidence.baseline.usable, pattern), of(&evidence.candidate.usable, pattern).pop());
    if let (Some(run), true) = (of(&evidence.other_gpu, pattern).pop(), usable.is_empty()) {
        let gpu = evidence.gpu?;
        let message = format!(
            "The baseline ran on {} and the candidate on {gpu}, so they cannot be compared. Measure the \
             baseline on the candidate's GPU.",
            run.identity.gpu
        );
        return bar(Kind::OtherGpu, message);
    }
    if let (Some(run), true) = (of(&evidence.too_old, pattern).pop(), usable.is_empty()) {
        let message = format!(
            "The baseline is too old: its latest run ended {:.1} days ago, and gate.max_age is {}. Measure it again.",
            (case.now - run.ended) / 86_400.0,
            humantime::format_duration(Duration::from_secs(case.config.gate.max_age.as_secs()))
        );
        return bar(Kind::TooOld, message);
    }
    let (before, after) = (&usable.last()?.workload, &latest?.workload);
    usable.iter().all(|run| run.workload != *after).then_some(())?;
    let message = format!(
        "{pattern}: the sides were sent different workloads ({before} and {after}). Measure both with one config."
    );
    bar(Kind::OtherWorkload, message)
}

/// Runs from a clock that has since been set back look later than all that followed them.
fn dated_ahead(case: &Case<'_>, side: &Side<'_>, runs: &Runs<'_>) -> Option<Finding> {
    let was_chosen =
        side.revision.is_none() && runs.all.iter().any(|run| run.identity.revision != runs.revision);
    runs.all.last().filter(|run| was_chosen && run.ended > case.now + CLOCK_SKEW)?;
    let message = format!(
        "{0} has runs that are dated in the future, so {1} may not be its latest revision. Check the clocks, \
         and name the revision as {0}@REVISION.",
        side.label, runs.revision
    );
    bar(Kind::ClockJump, message)
}

fn missing_runs(candidate: &Runs<'_>) -> Option<Finding> {
    let mut series = BTreeMap::<_, Vec<_>>::new();
    for run in &candidate.all {
        series.entry((&run.origin, &run.target, &run.pattern)).or_default().push(*run);
    }
    let is_own = |run: &&Summary| run.identity.revision == candidate.revision;
    series.into_iter().find_map(|((.., pattern), mut runs)| {
        let own: Vec<_> = candidate.own.iter().filter(|run| run.pattern == *pattern).collect();
        let oldest = runs::id(own.first()?);
        // The newest of as many rounds as a source reads may still be arriving.
        let is_cut = |run: &Summary| own.len() + 1 >= REVISION_ROUNDS && runs::id(run) == oldest;
        runs.sort_by_key(|run| run.sequence);
        // A run that is missing next to one of ours may be ours too.
        let gap = runs.windows(2).find(|two| {
            two.iter().any(is_own) && two[1].sequence - two[0].sequence > 1 && !is_cut(two[1])
        })?;
        let message = format!(
            "{pattern}: the candidate's runs skip from number {} to {}, and the missing ones might be the bad \
             ones. Check the exporter's scrapes or the run file, and measure a new commit.",
            gap[0].sequence, gap[1].sequence
        );
        bar(Kind::MissingRuns, message)
    })
}

fn restarted(candidate: &Runs<'_>) -> Option<Finding> {
    // The first run may still see the end of the rollout.
    let run = candidate.own.iter().skip(1).find(|run| run.invalid_reason == Some(Invalid::ServerChanged))?;
    let message = format!(
        "{}: the candidate's server restarted or changed during a run, as it would after a crash. Look at its log.",
        run.pattern
    );
    bar(Kind::InvalidRuns, message)
}

fn failed_to_start(candidate: &Runs<'_>) -> Option<Finding> {
    candidate.own.iter().find(|run| run.invalid_reason == Some(Invalid::DidNotStart))?;
    let message = "The candidate's server failed to start in an earlier attempt, which another try does not undo. \
                   Fix the cause in a new commit.";
    bar(Kind::DidNotStart, message.into())
}

fn mostly_invalid(candidate: &Runs<'_>, pattern: &str) -> Option<Finding> {
    let runs = || candidate.own.iter().filter(|run| run.pattern == pattern);
    let (unusable, all) = (runs().filter(|run| !runs::usable(run)).count(), runs().count());
    (3 * unusable > all).then(|| {
        let message = format!(
            "{pattern}: {unusable} of the candidate's {all} runs are invalid or held back, and the rest may not \
             be typical. Measure on a quieter client and a server that nobody else uses."
        );
        Finding::new(Kind::InvalidRuns, Effect::NeedsPairs, message)
    })
}

fn too_few_pairs(evidence: &Evidence<'_>, short: &[&Paired<'_>]) -> String {
    for (side, runs) in [("candidate", &evidence.candidate), ("baseline", &evidence.baseline)] {
        if runs.own.is_empty() {
            let revision = if runs.revision.is_empty() {
                String::new()
            } else {
                format!(" of revision {}", runs.revision)
            };
            return format!(
                "The {side} has no runs{revision} to judge. Measure at least {FEWEST_PAIRS} rounds."
            );
        }
    }
    let counts: Vec<_> =
        short.iter().map(|paired| format!("{} has {}", paired.pattern, paired.count)).collect();
    format!(
        "Each pattern needs {FEWEST_PAIRS} pairs of valid runs with equal seeds, but {}. Measure more rounds.",
        counts.join(", ")
    )
}
