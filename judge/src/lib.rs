//! From summaries to a verdict. `docs/gate.md` states the test on one page.

pub mod answers;
mod case;
mod counts;
mod declared;
pub mod evidence;
pub mod explain;
mod fairness;
mod finding;
mod history;
mod notes;
mod objectives;
mod pairs;
mod provenance;
mod ratios;
mod rounds;
mod sequential;
mod statistic;
mod trades;
mod variance;
mod verdict;

use infercanary_model::{Metric, config::Only};

pub use self::{
    case::{Case, FEWEST_PAIRS, REVISION_ROUNDS, Side},
    finding::*,
    history::FEWEST_REPEATS,
    statistic::{Flaw, Statistic},
    verdict::*,
};
use self::{
    declared::{Allowance, Declared},
    evidence::Evidence,
    explain::{Diagnosis, Explanation},
    pairs::Paired,
    sequential::Look,
};

pub fn judge(case: &Case<'_>) -> Verdict {
    let evidence = Evidence::new(case);
    let (gate, only_answers) = (&case.config.gate, case.config.only == Some(Only::Answers));
    let patterns = if only_answers { Vec::new() } else { pairs::of_patterns(case, &evidence) };
    let answers = answers::judge(case, &evidence);
    let pairs = patterns.iter().map(|paired| paired.count).filter(|count| *count > 0).min().unwrap_or(0);
    let attempts = patterns
        .iter()
        .map(|paired| paired.count + evidence.spoilt(paired.pattern, paired.unpaired.len()).min(paired.count))
        .min()
        .unwrap_or(0);
    let is_last = pairs >= FEWEST_PAIRS && (case.out_of_time || attempts >= gate.max_pairs);

    let unfair: Vec<_> = patterns.iter().flat_map(|paired| fairness::findings(paired, gate)).collect();
    let (objectives, for_others) = objectives::split(&case.config.objectives, &patterns);
    let (mut missed, mut notes) = (Vec::new(), notes::notes(&evidence, &patterns));
    for paired in &patterns {
        for miss in objectives::misses(paired, &objectives) {
            match objectives::effect(&miss, is_last) {
                Some(effect) => {
                    missed.push(Finding::new(effect, Problem::Objective(miss)).within(paired.pattern))
                }
                None => notes.push(Note::MissedSometimes { pattern: paired.pattern.into(), miss }),
            }
        }
    }
    let lasting = variance::lasting_share(&patterns);
    let mut measures = estimates(case, &patterns, lasting, is_last);
    // Less work is no speed-up.
    for estimate in
        measures.iter_mut().filter(|estimate| estimate.status == Status::Better && !unfair.is_empty())
    {
        estimate.status = Status::Clear;
    }
    if missed.is_empty() {
        trades::within_objectives(&mut measures, &objectives, is_last);
    }
    let place = |estimate: &Estimate| {
        let is_detail =
            estimate.scope > Scope::Calm || estimate.statistic == Statistic::Stalls(Metric::ServedE2e);
        let is_doubtful = estimate.status == Status::Open && !estimate.is_likely_worse();
        (
            estimate.status,
            is_doubtful,
            !matches!(estimate.statistic, Statistic::Failures | Statistic::Flawed(_)),
            is_detail,
        )
    };
    // Among those that are worse, the largest change is what users feel, however narrow another's margin is.
    let size = |estimate: &Estimate| match estimate.status {
        Status::Worse => estimate.change.ln_1p().abs(),
        _ => estimate.severity.abs(),
    };
    measures.sort_by(|a, b| place(a).cmp(&place(b)).then(size(b).total_cmp(&size(a))));
    let mut findings =
        [provenance::findings(case, &evidence, &patterns), unfair, missed, answers.findings].concat();
    findings.retain(|finding| !only_answers || finding.kind() != Kind::TooFewPairs);
    notes.extend(answers.notes);
    findings.sort_by_key(|finding| (finding.effect, finding.kind() == Kind::TooFewPairs));

    let decision = decide(&measures, &findings, only_answers);
    // A regression needs no more pairs.
    findings.retain(|finding| decision != Decision::Regression || finding.kind() != Kind::TooFewPairs);

    let mut verdict = Verdict {
        decision,
        pairs,
        more_pairs: None,
        baseline: notes::measured(case.baseline.label, &evidence.baseline, &patterns, Paired::baseline),
        candidate: notes::measured(case.candidate.label, &evidence.candidate, &patterns, Paired::candidate),
        explanation: explanation(&measures, &patterns),
        findings,
        notes,
        is_last: is_last || only_answers,
        restarted: lasting == 0.0,
        unchecked: notes::unchecked(&patterns, &objectives)
            .into_iter()
            .chain(for_others.into_iter().map(Unchecked::Objective))
            .chain(answers.unasked.into_iter().map(Unchecked::Answers))
            .collect(),
        answers: answers.compared,
        measures,
        log_tail: None,
    };
    verdict.more_pairs = verdict.more_pairs_could_help().then(|| more_pairs(&verdict, gate.max_pairs));
    verdict
}

/// The seeds for further candidate rounds: those with an unused baseline partner, the latest first.
pub fn next_seeds(case: &Case<'_>) -> Vec<u32> {
    pairs::unused_seeds(&pairs::of_patterns(case, &Evidence::new(case)))
}

fn estimates<'a>(case: &Case<'_>, patterns: &'a [Paired<'a>], lasting: f64, last: bool) -> Vec<Estimate> {
    let mut measures = declared::all(patterns, &case.config.gate);
    let traded = trades::split_off_pace(&mut measures);
    let is_primary =
        |measure: &Declared<'_>| measure.statistic == declared::PACE || measure.statistic.is_counted();
    let others =
        measures.iter().filter(|measure| !is_primary(measure) && !measure.allowance.ignored).count().max(1);
    let estimate = |measure: &Declared<'_>| {
        let look = Look { last, among: if is_primary(measure) { 1 } else { others } };
        if measure.statistic.is_counted() {
            counts::estimate(measure, look)
        } else {
            ratios::estimate(measure, lasting, look)
        }
    };
    let goodput = Declared {
        statistic: Statistic::Goodput,
        scope: Scope::All,
        cells: declared::cells(patterns, Statistic::Goodput, Scope::All),
        partial: false,
        allowance: Allowance { tolerance: 0.0, margin: 0.0, firm: false, ignored: true },
        sensitivity: 0.0,
    };
    let traded =
        traded.iter().filter_map(estimate).map(|estimate| Estimate { status: Status::Traded, ..estimate });
    measures.iter().chain([&goodput]).filter_map(estimate).chain(traded).collect()
}

fn decide(measures: &[Estimate], findings: &[Finding], only_answers: bool) -> Decision {
    match (measures.first().map(|worst| worst.status), findings.first().map(|finding| finding.effect)) {
        (Some(Status::Worse), _) | (_, Some(Effect::Regression)) => Decision::Regression,
        (None, None) if only_answers => Decision::Pass,
        (Some(Status::Open) | None, _) | (_, Some(_)) => Decision::Inconclusive,
        _ => Decision::Pass,
    }
}

/// About how many more pairs an open verdict needs. The last pair decides at the latest.
fn more_pairs(verdict: &Verdict, max_pairs: usize) -> usize {
    let (to_the_last, to_the_fewest) =
        (max_pairs.saturating_sub(verdict.pairs), FEWEST_PAIRS.saturating_sub(verdict.pairs));
    let open =
        verdict.measures.iter().filter(|estimate| estimate.status == Status::Open && to_the_fewest == 0);
    open.map(|estimate| estimate.pairs_to_go.unwrap_or(to_the_last))
        .fold(to_the_fewest, usize::max)
        .min(to_the_last)
        .max(1)
}

/// The cause of the worst measure. Where that shows none, another that has moved as far as its margin may.
fn explanation(measures: &[Estimate], patterns: &[Paired<'_>]) -> Option<Explanation> {
    let of = |estimate: &Estimate| {
        let (pattern, shape) = estimate.cells.get(estimate.worst_cell)?;
        let paired = patterns.iter().find(|paired| paired.pattern == pattern)?;
        let measure = estimate.statistic.measure();
        Some(explain::regression(&paired.baseline(), &paired.candidate(), shape.as_deref(), measure))
    };
    let worst = measures.first().filter(|worst| worst.status == Status::Worse)?;
    let has_moved = |estimate: &&Estimate| {
        estimate.status == Status::Worse
            || (estimate.status == Status::Open && estimate.change / estimate.margin >= 1.0)
    };
    let mut all = measures.iter().filter(has_moved).filter_map(of);
    all.find(|why| why.diagnosis != Diagnosis::Unclear).or_else(|| of(worst))
}
