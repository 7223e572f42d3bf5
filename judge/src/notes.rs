//! What a reader must know beside the decision: what was measured, and what was not.

use std::collections::BTreeSet;

use infercanary_model::{Kind, Metric, Percentile, Summary};

use crate::{
    Cell, Measured, Note, Role, Status, Unchecked,
    cells::{self, HICCUP},
    evidence::{self, Evidence, Runs},
    pairs::Paired,
};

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
    let notes = [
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
    notes.into_iter().flatten().collect()
}

pub(crate) fn unchecked(patterns: &[Paired<'_>], judged: &[Cell]) -> Vec<Unchecked> {
    let mut all = Vec::new();
    for paired in patterns.iter().filter(|paired| paired.count > 0) {
        for shape in cells::shapes(paired) {
            let requests = cells::count(paired, shape, Metric::ServedE2e);
            let lacking =
                Percentile::ALL.iter().copied().filter(|percentile| !cells::resolves(requests, *percentile));
            let (pattern, shape) = (paired.pattern.into(), shape.into());
            all.extend(non_empty(lacking).map(|lacking| Unchecked::Percentiles {
                pattern,
                shape,
                requests,
                lacking,
            }));
        }
    }
    let blunt = judged.iter().filter(|cell| cell.floor >= HICCUP && cell.floor > cell.limit * cell.before);
    let blunt: BTreeSet<_> = blunt.map(|cell| cell.pattern.clone()).collect();
    all.extend(non_empty(blunt).map(|patterns| Unchecked::Hiccups { patterns, seconds: HICCUP }));
    let count = judged.iter().filter(|cell| cell.status == Status::Ignored).count();
    all.extend((count > 0).then_some(Unchecked::Ignored { count, cells: judged.len() }));
    all
}
