//! What a reader must know beside the decision: what was measured, and what was not.

use std::collections::BTreeSet;

use infercanary_model::{
    cell::{Metric, Percentile},
    pattern::Kind,
    summary::Summary,
    text::seconds,
};

use super::{
    cells::{self, HICCUP},
    pairs::Paired,
    runs::{self, Evidence, Runs},
};
use crate::verdict::{Cell, Measured, Status};

/// One side, whose runs in a pattern's pairs are `of_side`.
pub(super) fn measured<'a>(
    label: &str,
    side: &Runs<'a>,
    patterns: &[Paired<'a>],
    of_side: fn(&Paired<'a>) -> Vec<&'a Summary>,
) -> Measured {
    let runs = runs::distinct(patterns.iter().flat_map(of_side));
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

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    names.map(String::from).reduce(|all, name| format!("{all}, {name}"))
}

/// Remarks that decide nothing.
pub(super) fn notes(evidence: &Evidence<'_>, patterns: &[Paired<'_>]) -> Vec<String> {
    let Evidence { baseline, candidate, .. } = evidence;
    let named = |test: fn(&Summary) -> bool| {
        let has = |paired: &&Paired<'_>| paired.pairs.iter().any(|pair| test(pair.candidate));
        listed(patterns.iter().filter(has).map(|paired| paired.pattern))
    };
    let identities = baseline.latest().zip(candidate.latest()).map(|(a, b)| (&a.identity, &b.identity));
    let counted = |count: usize, what: &str| (count > 0).then(|| format!("Not judged: {count} of {what}."));
    let unusable = |side: &Runs<'_>| side.own.iter().filter(|run| !runs::usable(run)).count();
    let stale = if evidence.only_unchanged_process { 0 } else { evidence.unchanged_process.len() };
    let same_process =
        identities.is_some_and(|(a, b)| !a.deployment.is_empty() && a.deployment == b.deployment);
    [
        same_process.then(|| "Both sides are one server process.".into()),
        identities.filter(|(a, b)| a.model != b.model).map(|(a, b)| {
            format!("The candidate serves another model: {} in place of {}.", b.model, a.model)
        }),
        named(Summary::shared_the_server)
            .map(|names| format!("The candidate had other traffic in {names}, which makes it look slower.")),
        named(|run| run.kind == Kind::ClosedLoop).map(|names| {
            format!("Closed loop ({names}): a slower server is sent less, so latency shows less of a change.")
        }),
        counted(unusable(candidate), "the candidate's runs, as invalid or held back"),
        counted(unusable(baseline), "the baseline's runs, as invalid or held back"),
        counted(stale, "the candidate's runs, on a process that had served another revision"),
        counted(
            patterns.iter().map(|paired| paired.unpaired.len()).sum(),
            "the candidate's runs, for want of a baseline run with the same seed and workload",
        ),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// What these runs could not have shown.
pub(super) fn unchecked(patterns: &[Paired<'_>], judged: &[Cell]) -> Vec<String> {
    let mut sentences = Vec::new();
    for paired in patterns.iter().filter(|paired| paired.count > 0) {
        for shape in cells::shapes(paired) {
            let count = cells::count(paired, shape, Metric::ServedE2e);
            let lacking = Percentile::ALL.iter().filter(|percentile| !cells::resolves(count, **percentile));
            sentences.extend(listed(lacking.map(|percentile| percentile.name())).map(|lacking| {
                let pattern = paired.pattern;
                format!("{pattern}, {shape}: {count:.0} served requests a run are too few for {lacking}.")
            }));
        }
    }
    let blunt = judged.iter().filter(|cell| cell.floor >= HICCUP && cell.floor > cell.limit * cell.before);
    let blunt: BTreeSet<_> = blunt.map(|cell| &*cell.pattern).collect();
    sentences.extend(listed(blunt.into_iter()).map(|names| {
        format!(
            "{names}: one hiccup of the client could move some tails, so changes under {} in them count as none.",
            seconds(HICCUP)
        )
    }));
    let ignored = judged.iter().filter(|cell| cell.status == Status::Ignored).count();
    sentences
        .extend((ignored > 0).then(|| format!("The config ignores {ignored} of {} cells.", judged.len())));
    sentences
}
