//! Whether the runs are all there, and are of what they claim to be.

use std::collections::{BTreeMap, HashMap};

use infercanary_model::{Invalid, Summary};

use crate::{
    Case, Effect, FEWEST_PAIRS, Finding, Missing, Problem, REVISION_ROUNDS, Role, Side,
    evidence::{self, Evidence, Runs},
    pairs::Paired,
};

/// Seconds by which the measuring machine's clock may be ahead of ours.
const CLOCK_SKEW: f64 = 300.0;

/// What bars a pass, whatever the figures are.
pub(crate) fn findings(case: &Case<'_>, evidence: &Evidence<'_>, patterns: &[Paired<'_>]) -> Vec<Finding> {
    let Evidence { baseline, candidate, .. } = evidence;
    let short: Vec<_> = patterns.iter().filter(|paired| paired.count < FEWEST_PAIRS).collect();
    let missing =
        |why: Option<&Missing>| Some(Finding::new(Effect::NeedsPairs, Problem::Incomplete(why?.clone())));
    let mut findings: Vec<_> = [
        missing(case.baseline.missing),
        missing(case.candidate.missing),
        same_runs(baseline, candidate),
        bar(Problem::UnchangedProcess).filter(|_| evidence.only_unchanged_process),
        several_targets(Role::Baseline, baseline),
        several_targets(Role::Candidate, candidate),
        short.iter().find_map(|paired| refused_baseline(case, evidence, paired)),
        dated_ahead(case, &case.baseline, baseline),
        dated_ahead(case, &case.candidate, candidate),
        expired(case, evidence),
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
        findings.push(Finding::new(Effect::NeedsPairs, too_few_pairs(evidence, &short)));
    }
    findings
}

fn bar(problem: Problem) -> Option<Finding> {
    Some(Finding::new(Effect::BarsPass, problem))
}

fn same_runs(baseline: &Runs<'_>, candidate: &Runs<'_>) -> Option<Finding> {
    let before: HashMap<_, _> = baseline.own.iter().map(|run| (evidence::id(run), run)).collect();
    let count = candidate.own.iter().filter(|run| before.get(&evidence::id(run)) == Some(run)).count();
    bar(Problem::SameRuns { count, runs: candidate.own.len() }).filter(|_| count > 0)
}

fn several_targets(role: Role, runs: &Runs<'_>) -> Option<Finding> {
    // Separate commands may know one server by different names, but one command does not.
    let mut targets = BTreeMap::new();
    let (first, second) = runs.usable.iter().find_map(|run| {
        let known = *targets.entry(&run.origin).or_insert(&run.target);
        (*known != run.target).then_some((known, &run.target))
    })?;
    bar(Problem::SeveralTargets(role, [first.clone(), second.clone()]))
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
        return bar(Problem::OtherGpu(run.identity.gpu.clone(), evidence.gpu?.clone()));
    }
    if let (Some(run), true) = (of(&evidence.too_old, pattern).pop(), usable.is_empty()) {
        return bar(Problem::TooOld {
            role: Role::Baseline,
            age: case.now - run.ended,
            limit: case.config.gate.max_age,
        });
    }
    let (before, after) = (&usable.last()?.workload, &latest?.workload);
    usable.iter().all(|run| run.workload != *after).then_some(())?;
    Some(bar(Problem::OtherWorkload(before.clone(), after.clone()))?.within(pattern))
}

/// Measuring again helps, so it does not bar a pass for good.
fn expired(case: &Case<'_>, evidence: &Evidence<'_>) -> Option<Finding> {
    let age = case.now - evidence.expired.last().filter(|_| evidence.candidate.own.is_empty())?.ended;
    Some(Finding::new(
        Effect::NeedsPairs,
        Problem::TooOld { role: Role::Candidate, age, limit: case.config.gate.max_age },
    ))
}

/// Runs from a clock that has since been set back look later than all that followed them.
fn dated_ahead(case: &Case<'_>, side: &Side<'_>, runs: &Runs<'_>) -> Option<Finding> {
    let was_chosen =
        side.revision.is_none() && runs.all.iter().any(|run| run.identity.revision != runs.revision);
    runs.all.last().filter(|run| was_chosen && run.ended > case.now + CLOCK_SKEW)?;
    bar(Problem::DatedAhead { label: side.label.into(), revision: runs.revision.into() })
}

fn missing_runs(candidate: &Runs<'_>) -> Option<Finding> {
    let mut series = BTreeMap::<_, Vec<_>>::new();
    for run in &candidate.all {
        series.entry((&run.origin, &run.target, &run.pattern)).or_default().push(*run);
    }
    let is_own = |run: &&Summary| run.identity.revision == candidate.revision;
    series.into_iter().find_map(|((.., pattern), mut runs)| {
        let own: Vec<_> = candidate.own.iter().filter(|run| run.pattern == *pattern).collect();
        let oldest = evidence::id(own.first()?);
        // The newest of as many rounds as a source reads may still be arriving.
        let is_cut = |run: &Summary| own.len() + 1 >= REVISION_ROUNDS && evidence::id(run) == oldest;
        runs.sort_by_key(|run| run.sequence);
        // A run that is missing next to one of ours may be ours too.
        let gap = runs
            .windows(2)
            .find(|two| two.iter().any(is_own) && two[1].sequence - two[0].sequence > 1 && !is_cut(two[1]))?;
        Some(bar(Problem::SkippedRuns { from: gap[0].sequence, to: gap[1].sequence })?.within(pattern))
    })
}

fn restarted(candidate: &Runs<'_>) -> Option<Finding> {
    // The first run may still see the end of the rollout.
    let run = candidate.own.iter().skip(1).find(|run| run.invalid_reason == Some(Invalid::ServerChanged))?;
    Some(bar(Problem::Restarted)?.within(&run.pattern))
}

fn failed_to_start(candidate: &Runs<'_>) -> Option<Finding> {
    candidate.own.iter().find(|run| run.invalid_reason == Some(Invalid::DidNotStart))?;
    bar(Problem::DidNotStartEarlier)
}

fn mostly_invalid(candidate: &Runs<'_>, pattern: &str) -> Option<Finding> {
    let runs = || candidate.own.iter().filter(|run| run.pattern == pattern);
    let (count, runs) = (runs().filter(|run| !evidence::usable(run)).count(), runs().count());
    (3 * count > runs)
        .then(|| Finding::new(Effect::NeedsPairs, Problem::MostlyInvalid { count, runs }).within(pattern))
}

fn too_few_pairs(evidence: &Evidence<'_>, short: &[&Paired<'_>]) -> Problem {
    let sides = [(Role::Candidate, &evidence.candidate), (Role::Baseline, &evidence.baseline)];
    match sides.into_iter().find(|(_, runs)| runs.own.is_empty()) {
        Some((role, runs)) => Problem::NoRuns { role, revision: runs.revision.into() },
        None => Problem::TooFewPairs {
            by_pattern: short.iter().map(|paired| (paired.pattern.into(), paired.count)).collect(),
        },
    }
}
