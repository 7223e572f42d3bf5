//! From summaries to a verdict. `docs/gate.md` states the rule and its error rates.
//!
//! Only the baseline and history decide which cells are gated and how wide their spread is. So a
//! candidate cannot buy leeway by being erratic, and a slower one never gets a better verdict.

mod case;
mod cells;
pub mod evidence;
pub mod explain;
mod fairness;
mod finding;
mod notes;
mod objectives;
mod pairs;
mod provenance;
mod rule;
mod spread;
mod statistics;
mod unpaired;
mod verdict;

use infercanary_model::Measure;

pub use self::{
    case::{Case, FEWEST_PAIRS, REVISION_ROUNDS, Side},
    fairness::RUINED_AMONG,
    finding::*,
    spread::FEWEST_REPEATS,
    verdict::*,
};
use self::{evidence::Evidence, explain::Explanation, pairs::Paired, spread::Noise};

pub fn judge(case: &Case<'_>) -> Verdict {
    let evidence = Evidence::new(case);
    let patterns = pairs::of_patterns(case, &evidence);
    let noise = Noise::new(case, &evidence, &patterns);

    let mut findings = provenance::findings(case, &evidence, &patterns);
    let mut judged = Vec::new();
    for paired in &patterns {
        let keys = cells::gated(paired);
        let unfair = fairness::findings(paired, &keys);
        // A server that fails most requests is idle for the rest, so its figures are no yardstick.
        let keys =
            if unfair.iter().any(|finding| finding.kind() == Kind::DeadBaseline) { Vec::new() } else { keys };
        let dead = unpaired::dead(paired);
        let (tolerances, fair) = (&case.config.gate.tolerances, unfair.is_empty() && dead.is_none());
        let cells: Vec<_> =
            keys.into_iter().filter_map(|key| rule::judge(paired, key, &noise, tolerances, fair)).collect();
        findings.extend(unfair);
        findings.extend(dead.or_else(|| cells.iter().find_map(|cell| cell.unpaired.clone())));
        judged.extend(cells);
        findings.extend(objectives::missed(paired, &case.config.objectives));
    }
    judged.sort_by(|a, b| a.cell.status.cmp(&b.cell.status).then(b.severity.total_cmp(&a.severity)));
    findings.sort_by_key(|finding| (finding.effect, finding.kind() == Kind::TooFewPairs));

    let more_pairs = rule::more_pairs(&judged);
    let cells: Vec<_> = judged.into_iter().map(|judged| judged.cell).collect();
    let decision = decide(&cells, &findings);
    let mut verdict = Verdict {
        decision,
        pairs: patterns.iter().map(|paired| paired.count).filter(|count| *count > 0).min().unwrap_or(0),
        more_pairs: None,
        baseline: notes::measured(case.baseline.label, &evidence.baseline, &patterns, Paired::baseline),
        candidate: notes::measured(case.candidate.label, &evidence.candidate, &patterns, Paired::candidate),
        explanation: explanation(&cells, &findings, &patterns),
        findings,
        notes: notes::notes(&evidence, &patterns),
        widened: noise.is_widened(),
        restarted: noise.restarts_every_round(),
        unchecked: notes::unchecked(&patterns, &cells),
        cells,
        log_tail: None,
    };
    if verdict.more_pairs_could_help() {
        verdict.more_pairs = more_pairs.filter(|_| verdict.pairs >= FEWEST_PAIRS);
    }
    verdict
}

/// The seeds for further candidate rounds: those with an unused baseline partner, the latest first.
pub fn next_seeds(case: &Case<'_>) -> Vec<u32> {
    pairs::unused_seeds(&pairs::of_patterns(case, &Evidence::new(case)))
}

fn decide(cells: &[Cell], findings: &[Finding]) -> Decision {
    let worst = cells.first().map(|cell| cell.status);
    match (worst, findings.first().map(|finding| finding.effect)) {
        (Some(Status::Worse), _) | (_, Some(Effect::Regression)) => Decision::Regression,
        (Some(Status::Open) | None, _) | (_, Some(_)) => Decision::Inconclusive,
        _ => Decision::Pass,
    }
}

fn explanation(cells: &[Cell], findings: &[Finding], patterns: &[Paired<'_>]) -> Option<Explanation> {
    let explain = |paired: &Paired<'_>, shape, measure| {
        explain::regression(&paired.baseline(), &paired.candidate(), shape, measure)
    };
    if let Some(cell) = cells.first().filter(|cell| cell.status == Status::Worse) {
        let paired = patterns.iter().find(|paired| paired.pattern == cell.pattern)?;
        return Some(explain(paired, cell.shape.as_deref(), cell.measure));
    }
    findings.first().filter(|first| (first.kind(), first.effect) == (Kind::Collapsed, Effect::Regression))?;
    let paired = patterns.iter().max_by_key(|paired| fairness::collapses(paired).len())?;
    Some(explain(paired, None, Measure::Delivery))
}
