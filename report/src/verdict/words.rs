//! A verdict's sentences, as plain text for every format.

use infercanary_judge::{Decision, Effect, Estimate, Finding, Statistic, Status, Verdict};

use super::{
    measures::{change, movement, title},
    provenance,
};
use crate::findings;

/// Further findings would push the table off the screen.
const MOST_FINDINGS: usize = 4;

/// The word that opens a report.
pub fn decision(decision: Decision) -> &'static str {
    match decision {
        Decision::Pass => "Pass",
        Decision::Regression => "Regression",
        Decision::Inconclusive => "Inconclusive",
    }
}

fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn capital(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// What decided the verdict.
enum Reason<'a> {
    Measure(&'a Estimate),
    Finding(&'a Finding),
    Pass,
}

fn reason(verdict: &Verdict) -> Reason<'_> {
    let worst = verdict.measures.first().filter(|estimate| estimate.status <= Status::Open);
    match (worst, verdict.findings.first()) {
        (Some(estimate), _) if estimate.status == Status::Worse => Reason::Measure(estimate),
        (_, Some(finding)) => Reason::Finding(finding),
        (Some(estimate), None) => Reason::Measure(estimate),
        (None, None) => Reason::Pass,
    }
}

fn with_status(verdict: &Verdict, status: Status) -> impl Iterator<Item = &Estimate> {
    verdict.measures.iter().filter(move |estimate| estimate.status == status)
}

/// The reason in one sentence, without its full stop.
pub(super) fn gist(verdict: &Verdict) -> String {
    let pairs = count(verdict.pairs, "pair");
    match reason(verdict) {
        Reason::Measure(estimate) if estimate.status == Status::Worse => capital(&movement(estimate)),
        Reason::Measure(estimate) if estimate.statistic.is_counted() => {
            format!(
                "{}, and {pairs} cannot tell whether the change is to blame",
                capital(&movement(estimate))
            )
        }
        Reason::Measure(estimate) => {
            let at_worst = change(estimate, estimate.at_worst());
            format!("{}, but after {pairs} it may be as much as {at_worst}", capital(&movement(estimate)))
        }
        Reason::Finding(finding) => findings::parts(finding).0,
        Reason::Pass if verdict.pairs == 0 => {
            "No answer is broken, has drifted or is lost, as far as could be checked".into()
        }
        Reason::Pass => format!("{} after {pairs}", ruled_out(verdict)),
    }
}

/// What a pass rules out: in the measure with the narrowest margin, and in the one furthest from its own.
fn ruled_out(verdict: &Verdict) -> String {
    let judged = || {
        verdict.measures.iter().filter(|estimate| {
            matches!(estimate.status, Status::Clear | Status::Better) && !estimate.statistic.is_counted()
        })
    };
    let is_latency = |estimate: &&Estimate| matches!(estimate.statistic, Statistic::Typical(_));
    let Some(main) =
        judged().filter(is_latency).min_by(|a, b| a.margin.total_cmp(&b.margin).then(a.scope.cmp(&b.scope)))
    else {
        return "No regression is found in what the config leaves to judge".into();
    };
    let excess = |estimate: &&Estimate| estimate.at_worst().ln_1p() / estimate.margin.ln_1p();
    let widest = judged()
        .filter(|estimate| !estimate.is_within_margin())
        .max_by(|a, b| excess(a).total_cmp(&excess(b)));
    let bound = |estimate: &Estimate| match estimate.statistic.direction() * estimate.at_worst() {
        ..=0.0 => format!("{} is no worse", title(estimate)),
        _ => format!("{} is at worst {}", title(estimate), change(estimate, estimate.at_worst())),
    };
    let bounds: Vec<_> =
        [main].into_iter().chain(widest.filter(|widest| *widest != main)).map(bound).collect();
    format!("No regression: {}", bounds.join(" and "))
}

/// The reason, to follow the decision.
pub(super) fn lead(verdict: &Verdict) -> String {
    gist(verdict) + "."
}

/// What to do about a verdict that names no cause.
pub(super) fn next_step(verdict: &Verdict) -> Option<String> {
    let estimate = match reason(verdict) {
        Reason::Measure(estimate @ Estimate { status: Status::Open, .. }) => estimate,
        Reason::Finding(finding) => return Some(findings::parts(finding).1).filter(|rest| !rest.is_empty()),
        _ => return None,
    };
    // No number of clean pairs undoes a failure that the baseline does not have.
    let is_new = estimate.statistic == Statistic::Failures && estimate.before == 0.0;
    let Some(more) = verdict.more_pairs.filter(|_| !is_new) else {
        return Some(match estimate.statistic {
            Statistic::Failures => "Look for them in the server's log. If they are expected, give `delivery` a tolerance.",
            _ => "Look in the report for single runs that were much slower. If both sides have them, use a quieter machine or raise gate.max_pairs.",
        }.into());
    };
    let round = verdict.candidate.runs.iter().map(|run| run.duration).sum::<f64>() / verdict.pairs as f64;
    let time = match more as f64 * round {
        time if time < 90.0 => format!("{time:.0} s"),
        time => format!("{:.0} minutes", time / 60.0),
    };
    Some(format!("About {} would decide it ({time} on each side).", count(more, "more pair")))
}

/// The judge's notes, and what a reader of a pass must know about its measures.
pub fn notes(verdict: &Verdict) -> Vec<String> {
    let gains = |loss: &Estimate| {
        let is_speed =
            |estimate: &&Estimate| !estimate.statistic.is_counted() && estimate.statistic != loss.statistic;
        let gains = verdict.measures.iter().filter(is_speed).filter(|estimate| estimate.severity < 0.0);
        gains
            .min_by(|a, b| a.severity.total_cmp(&b.severity))
            .map(|gain| format!(", while {}", movement(gain)))
    };
    let traded = with_status(verdict, Status::Traded)
        .filter(|_| verdict.decision != Decision::Regression)
        .take(MOST_FINDINGS);
    let mut notes: Vec<_> = traded
        .map(|loss| format!("A trade: {}{}.", movement(loss), gains(loss).unwrap_or_default()))
        .collect();
    if verdict.decision == Decision::Pass {
        let is_wide = |estimate: &Estimate| !estimate.statistic.is_counted() && !estimate.is_within_margin();
        notes.extend(with_status(verdict, Status::Clear).any(is_wide).then(|| match verdict.restarted {
            true => "The pairs scatter widely, so the pass rules out only twice the usual margins.".into(),
            false => "Without a restart for every round, a small slowdown can hide in the difference between two deployments. `compare --serve` sees more.".into(),
        }));
        let seen = with_status(verdict, Status::Clear).filter(|estimate| {
            estimate.statistic.is_counted() && (estimate.change > 0.0 || estimate.longest_stall.is_some())
        });
        notes.extend(seen.map(|estimate| {
            format!("{}, which is within chance or within the margin.", capital(&movement(estimate)))
        }));
        let outliers =
            with_status(verdict, Status::Clear).filter_map(|estimate| Some((estimate, estimate.outlier?)));
        notes.extend(outliers.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).map(|(estimate, size)| {
            format!(
                "In its worst pair, {} was {}. The other pairs outweigh that.",
                title(estimate),
                change(estimate, size)
            )
        }));
    }
    notes.extend(findings::notes(&verdict.notes));
    notes
}

/// All else that a reader should see without unfolding anything.
pub(super) fn points(verdict: &Verdict) -> Vec<String> {
    let led_by_finding = matches!(reason(verdict), Reason::Finding(_));
    // Beside a regression, what would have barred a pass for a while is of no interest.
    let matters =
        |finding: &&Finding| verdict.decision != Decision::Regression || finding.effect != Effect::NeedsPairs;
    let findings = verdict.findings.iter().skip(led_by_finding.into()).filter(matters);
    let mut points: Vec<_> = findings.take(MOST_FINDINGS).map(findings::message).collect();
    points.extend(notes(verdict));
    points.extend(provenance::simulated(verdict).map(Into::into));
    points
}
