//! What a reader must know beside the decision: what was measured, and what was not.

use std::collections::BTreeSet;

use infercanary_model::{
    Figure, Kind, Metric, Summary,
    config::Objective,
    statistics::median,
    tokens::{hit_ratio, sum},
};

use crate::{
    Measured, Note, Role, Unchecked,
    declared::FEWEST_REQUESTS,
    evidence::{self, Evidence, Runs},
    pairs::Paired,
};

/// The length of prompt at which two servers' counts are compared, and the difference that is worth a note.
const WORDS: f64 = 500.0;
const OTHER_COUNT: f64 = 5.0;
/// A pattern tests the prefix cache where this share of its prompt tokens is meant to hit it.
const MEANT_HITS: f64 = 0.1;
/// It does not where the baseline finds less than this part of them.
const FEW_HITS: f64 = 0.25;

/// The shares of a pattern's prompt tokens that the baseline was meant to find cached, and did if it says.
fn hits(paired: &Paired<'_>) -> Option<(f64, Option<f64>)> {
    let meant = |run| sum(run, |shape| shape.repeated_tokens) / sum(run, |shape| shape.prompt_tokens);
    let meant = median(paired.partners().map(meant)).filter(|share| *share >= MEANT_HITS)?;
    Some((meant, median(paired.partners().filter_map(hit_ratio))))
}

/// One side, whose runs in a pattern's pairs are `of_side`.
pub(crate) fn measured<'a>(
    label: &str,
    side: &Runs<'a>,
    patterns: &[Paired<'a>],
    of_side: fn(&Paired<'a>) -> Vec<&'a Summary>,
) -> Measured {
    let runs = evidence::distinct(patterns.iter().flat_map(of_side));
    let latest = runs.last().copied().or(side.latest());
    let identity = latest.map(|run| run.identity.clone()).unwrap_or_default();
    let mut seen = BTreeSet::new();
    let deployments = runs.iter().copied().chain(latest).map(|run| &run.identity.deployment);
    Measured {
        label: label.into(),
        revision: side.revision.into(),
        version: identity.version,
        model: identity.model,
        gpu: identity.gpu,
        deployments: deployments.filter(|name| !name.is_empty() && seen.insert(*name)).cloned().collect(),
        simulated: identity.simulated,
        runs: runs.into_iter().cloned().collect(),
    }
}

fn non_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

pub(crate) fn notes(evidence: &Evidence<'_>, patterns: &[Paired<'_>]) -> Vec<Note> {
    let Evidence { baseline, candidate, .. } = evidence;
    let named = |test: fn(&Summary) -> bool| {
        let has = |paired: &&Paired<'_>| paired.pairs.iter().any(|pair| test(pair.candidate));
        non_empty(patterns.iter().filter(has).map(|paired| paired.pattern.to_owned()))
    };
    let identities = baseline.latest().zip(candidate.latest()).map(|(a, b)| (&a.identity, &b.identity));
    let some = |count: usize| (count > 0).then_some(count);
    let unusable = |side: &Runs<'_>| some(side.own.iter().filter(|run| !evidence::usable(run)).count());
    let counts = baseline
        .latest()
        .and_then(Summary::calibration)
        .zip(candidate.latest().and_then(Summary::calibration));
    let counts = counts.map(|(before, after)| (before.tokens(WORDS), after.tokens(WORDS)));
    let is_paired = patterns.iter().any(|paired| paired.count > 0);
    let unknown_process = identities.is_some_and(|(a, b)| {
        a.revision != b.revision && (a.deployment.is_empty() || b.deployment.is_empty())
    });
    let unknown_share =
        patterns.iter().flat_map(Paired::partners).all(|run| run.figures.get(Figure::OurShare).is_none());
    let notes = [
        counts
            .filter(|(before, after)| (after - before).abs() > OTHER_COUNT)
            .map(|tokens| Note::OtherCount { words: WORDS, tokens }),
        (is_paired && (unknown_process || unknown_share))
            .then_some(Note::Unguarded { process: unknown_process, traffic: unknown_share }),
        some(evidence.expired.len()).filter(|_| !candidate.own.is_empty()).map(Note::Expired),
        identities
            .filter(|(a, b)| !a.deployment.is_empty() && a.deployment == b.deployment)
            .and(Some(Note::OneProcess)),
        identities
            .filter(|(a, b)| a.model != b.model)
            .map(|(a, b)| Note::OtherModel(a.model.clone(), b.model.clone())),
        named(Summary::shared_the_server).map(Note::OtherTraffic),
        named(|run| run.kind == Kind::ClosedLoop).map(Note::ClosedLoop),
        unusable(candidate).map(|count| Note::Unusable(Role::Candidate, count)),
        unusable(baseline).map(|count| Note::Unusable(Role::Baseline, count)),
        some(evidence.unchanged_process.len())
            .filter(|_| !evidence.only_unchanged_process)
            .map(Note::OnUnchangedProcess),
        some(patterns.iter().map(|paired| paired.unpaired.len()).sum()).map(Note::Unpaired),
    ];
    let few_hits = patterns.iter().filter_map(|paired| match hits(paired)? {
        (meant, Some(found)) if found < FEW_HITS * meant => {
            Some(Note::FewHits { pattern: paired.pattern.into(), found, meant })
        }
        _ => None,
    });
    notes.into_iter().flatten().chain(few_hits).collect()
}

pub(crate) fn unchecked(patterns: &[Paired<'_>], objectives: &[Objective]) -> Vec<Unchecked> {
    let judged = || patterns.iter().filter(|paired| paired.is_judged());
    let mut all = Vec::new();
    if judged().next().is_none() {
        return all;
    }
    for paired in judged().filter(|paired| !paired.overloads) {
        let rare = paired
            .shapes()
            .into_iter()
            .filter(|shape| paired.observations(shape, Metric::ServedE2e) < FEWEST_REQUESTS);
        all.extend(
            rare.map(|shape| Unchecked::RareShape { pattern: paired.pattern.into(), shape: shape.into() }),
        );
    }
    let untold = judged().filter(|paired| matches!(hits(paired), Some((_, None))));
    all.extend(untold.map(|paired| Unchecked::Hits(paired.pattern.into())));
    let named = BTreeSet::from_iter(objectives.iter().filter_map(|objective| objective.pattern.clone()));
    let absent = named.into_iter().filter(|name| judged().all(|paired| paired.pattern != name));
    all.extend(absent.map(Unchecked::Objectives));
    // A server that keeps up has no queue and serves everything.
    let is_full =
        |run: &Summary| run.outcomes.ok < run.offered || run.figures.get(Figure::Queueing) > Some(0.0);
    let overloaded = judged().any(|paired| paired.overloads && paired.partners().any(is_full));
    all.extend((!overloaded).then_some(Unchecked::Overload));
    all.extend(judged().all(|paired| paired.overloads).then_some(Unchecked::Calm));
    let uncounted = judged()
        .flat_map(|paired| &paired.pairs)
        .any(|pair| pair.baseline.calibration().and(pair.candidate.calibration()).is_none());
    all.extend(uncounted.then_some(Unchecked::Template));
    all
}
