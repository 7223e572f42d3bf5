//! A verdict's sentences, as plain text for every format.

use infercanary_judge::{
    Cell, Decision, Effect, FEWEST_PAIRS, FEWEST_REPEATS, Finding, Measured, Status, Verdict,
};
use infercanary_model::{
    Measure,
    text::{percent, seconds},
};

use crate::{findings, matrix::spread::CENSORED};

/// Further findings or cells would push the matrix off the screen.
const MOST_LISTED: usize = 3;

/// The word that opens a report.
pub fn title(decision: Decision) -> &'static str {
    match decision {
        Decision::Pass => "Pass",
        Decision::Regression => "Regression",
        Decision::Inconclusive => "Inconclusive",
    }
}

/// A cell's name in a sentence, such as `steady, small, TTFT p99`.
pub fn cell_title(cell: &Cell) -> String {
    let figure = if cell.of_sent { "delivery of sent requests".into() } else { cell.measure.title() };
    [Some(cell.pattern.clone()), cell.shape.clone(), Some(figure)]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
}

/// Where the spread came from.
pub fn spread(verdict: &Verdict) -> String {
    let source = match (verdict.cells.iter().filter(|cell| cell.learnt).count(), verdict.cells.len()) {
        (_, 0) => return String::new(),
        (0, _) => format!("careful defaults, as history has under {FEWEST_REPEATS} same-seed repeats"),
        (learnt, all) if learnt == all => "learnt from same-seed repeats of unchanged code".into(),
        (learnt, all) => format!("learnt from history in {learnt} of {all} cells, else defaults"),
    };
    let widened = if verdict.widened { ", widened because the baseline's runs scatter more" } else { "" };
    let luck = match verdict.restarted {
        true => "Both sides restarted for every round.",
        false => {
            "The sides did not take turns with a restart for every round, so the bar also allows for a lucky deployment."
        }
    };
    format!("Spread: {source}{widened}. {luck}")
}

pub(super) fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A ratio in whole percent, or in tenths where that would round to nothing.
pub(super) fn size(ratio: f64) -> String {
    format!("{:.*}%", usize::from(ratio.abs() < 0.0295), ratio.abs() * 100.0)
}

/// The baseline's and the candidate's median.
pub(super) fn values(cell: &Cell) -> (String, String) {
    match cell.measure {
        Measure::Delivery => (percent(cell.before), percent(cell.after)),
        _ if cell.at_timeout => (seconds(cell.before), CENSORED.into()),
        _ => (seconds(cell.before), seconds(cell.after)),
    }
}

/// The change as the figure itself moved, so that a fall in delivery is negative.
pub(super) fn change(cell: &Cell) -> String {
    let factor =
        if cell.measure == Measure::Delivery { 1.0 / (1.0 + cell.change) } else { 1.0 + cell.change };
    match factor {
        _ if cell.at_timeout => "unserved".into(),
        3.0.. => format!("{}×", if factor < 10.0 { format!("{factor:.1}") } else { format!("{factor:.0}") }),
        ..0.9995 => format!("-{}", size(1.0 - factor)),
        _ => format!("+{}", size(factor - 1.0)),
    }
}

fn movement(cell: &Cell) -> String {
    let (before, after) = values(cell);
    format!("{}: {before} to {after} ({})", cell_title(cell), change(cell))
}

fn usual(cell: &Cell) -> String {
    let differ = if cell.learnt { "differ" } else { "are taken to differ" };
    format!("Runs of the same code {differ} by {}", size(cell.spread))
}

fn limits(verdict: &Verdict) -> String {
    let latencies =
        verdict.cells.iter().filter(|cell| cell.status != Status::Ignored && cell.shape.is_some());
    let (anchors, others): (Vec<_>, Vec<_>) = latencies.partition(|cell| cell.anchor);
    let widest = |cells: &[&Cell]| cells.iter().map(|cell| cell.ruled_out).reduce(f64::max).map(size);
    let ruled_out = match (widest(&anchors), widest(&others)) {
        (Some(medians), Some(rest)) => {
            format!("{} medians {medians} slower, any other latency {rest} slower", anchors[0].pattern)
        }
        (Some(any), None) | (None, Some(any)) => format!("any latency {any} slower"),
        (None, None) => return "No latency was judged.".into(),
    };
    format!("Ruled out, beyond the client's timing error: {ruled_out}.")
}

/// Whether the medians hide what keeps a cell open.
fn is_erratic(cell: &Cell) -> bool {
    cell.far_worse > 1 && cell.change < cell.limit
}

fn far_worse(cell: &Cell) -> String {
    format!("{} is far worse in {} of {}", cell_title(cell), cell.far_worse, count(cell.values.len(), "pair"))
}

enum Reason<'a> {
    Cell(&'a Cell),
    Finding(&'a Finding),
    Pass,
}

fn reason(verdict: &Verdict) -> Reason<'_> {
    let worst = verdict.cells.first().filter(|cell| cell.status <= Status::Open);
    match (worst, verdict.findings.first()) {
        (Some(cell), _) if cell.status == Status::Worse => Reason::Cell(cell),
        (_, Some(finding)) => Reason::Finding(finding),
        (Some(cell), None) => Reason::Cell(cell),
        (None, None) => Reason::Pass,
    }
}

/// The reason in as few words as will do.
pub(super) fn gist(verdict: &Verdict) -> String {
    match reason(verdict) {
        Reason::Cell(cell) if cell.status == Status::Worse => movement(cell),
        Reason::Cell(cell) if is_erratic(cell) => far_worse(cell),
        Reason::Cell(cell) => format!("{} against a spread of {}", movement(cell), size(cell.spread)),
        Reason::Finding(finding) => findings::parts(finding).0,
        Reason::Pass => format!(
            "no regression in {} over {}",
            count(verdict.cells.len(), "cell"),
            count(verdict.pairs, "pair")
        ),
    }
}

/// The reason in full, to follow the decision.
pub(super) fn lead(verdict: &Verdict) -> String {
    match reason(verdict) {
        Reason::Cell(cell) if cell.status == Status::Worse => format!(
            "{}. {}; {} of {} agree.",
            movement(cell),
            usual(cell),
            cell.agreeing,
            count(cell.values.len(), "pair")
        ),
        Reason::Cell(cell) if is_erratic(cell) => {
            format!("{}. {}", far_worse(cell), what_would_decide(verdict))
        }
        Reason::Cell(cell) => format!(
            "{}. {}, so {} neither show a regression nor rule out {}. {}",
            movement(cell),
            usual(cell),
            count(cell.values.len(), "pair"),
            size(cell.limit),
            what_would_decide(verdict)
        ),
        Reason::Finding(finding) => findings::message(finding),
        Reason::Pass => format!("No regression in {}. {}", count(verdict.pairs, "pair"), limits(verdict)),
    }
}

fn what_would_decide(verdict: &Verdict) -> String {
    let Some(more) = verdict.more_pairs else {
        return "More pairs are unlikely to decide it: use a quieter machine, or take turns with a restart for \
                every round (compare --serve), or set this cell's tolerance."
            .into();
    };
    let runs = &verdict.candidate.runs;
    let round = runs.iter().map(|run| run.duration).sum::<f64>() / verdict.pairs as f64;
    let time = match more as f64 * round {
        time if time < 90.0 => format!("{time:.0} s"),
        time => format!("{:.0} minutes", time / 60.0),
    };
    format!("About {} would decide it ({time} on each side).", count(more, "more pair"))
}

fn listed(opening: &str, cells: &[&Cell]) -> Option<String> {
    // One cell for each pattern says more than three percentiles of one latency.
    let mut shown: Vec<&Cell> = Vec::new();
    for cell in cells {
        if shown.len() < MOST_LISTED && shown.iter().all(|other| other.pattern != cell.pattern) {
            shown.push(cell);
        }
    }
    let rest = match cells.len() - shown.len() {
        0 => String::new(),
        rest => format!("; and {}", count(rest, "more cell")),
    };
    let shown: Vec<_> = shown.into_iter().map(movement).collect();
    (!shown.is_empty()).then(|| format!("{opening}: {}{rest}.", shown.join("; ")))
}

pub(super) fn simulated(verdict: &Verdict) -> Option<&'static str> {
    match (verdict.baseline.simulated, verdict.candidate.simulated) {
        (true, true) => Some("Both sides are simulated."),
        (true, false) => Some("The baseline is simulated."),
        (false, true) => Some("The candidate is simulated."),
        (false, false) => None,
    }
}

/// All else that a reader should see without unfolding anything.
pub(super) fn points(verdict: &Verdict) -> Vec<String> {
    let led_by_finding = matches!(reason(verdict), Reason::Finding(_));
    let findings = verdict.findings.iter().skip(led_by_finding.into());
    // Beside a regression, what would have barred a pass for a while is of no interest.
    let blocked = verdict.decision == Decision::Regression;
    let findings = findings.filter(|finding| !(blocked && finding.effect == Effect::NeedsPairs));
    let cells = |status, skip| verdict.cells_that_are(status).skip(skip).collect::<Vec<_>>();
    let open = cells(Status::Open, (!led_by_finding).into());
    let mut points: Vec<_> = findings.take(2 * MOST_LISTED).map(findings::message).collect();
    points.extend(listed("Also worse", &cells(Status::Worse, 1)));
    points.extend(listed("Also undecided", &open).filter(|_| !blocked && verdict.pairs >= FEWEST_PAIRS));
    points.extend(listed("Better", &cells(Status::Better, 0)));
    points.extend(findings::notes(&verdict.notes));
    // Where there is a matrix, it says so.
    points.extend(simulated(verdict).filter(|_| verdict.baseline.runs.is_empty()).map(Into::into));
    points
}

/// What the sides were and where the spread came from.
pub(super) fn provenance(verdict: &Verdict) -> Vec<String> {
    let sides = [side("Baseline", &verdict.baseline), side("Candidate", &verdict.candidate)];
    let spread = (!verdict.cells.is_empty()).then(|| spread(verdict));
    sides.into_iter().chain([spread]).flatten().collect()
}

fn side(name: &str, side: &Measured) -> Option<String> {
    let started = |deployment: &String| {
        // Some llama.cpp builds tell their start on another clock than Unix time.
        let is_past = |time: &f64| *time > 1.5e9 && side.runs.iter().any(|run| *time < run.ended + 60.0);
        let time = jiff::Timestamp::from_second(deployment.parse().ok().filter(is_past)? as i64).ok()?;
        Some(format!("process started {}", time.strftime("%F %T UTC")))
    };
    let process = match side.deployments.as_slice() {
        [] => "process start unknown".into(),
        [only] => started(only).unwrap_or(format!("deployment {only}")),
        [.., last] => {
            let last = started(last).map(|started| format!(" (the last: {started})"));
            format!("{} deployments{}", side.deployments.len(), last.unwrap_or_default())
        }
    };
    let known = [
        ("revision", &side.revision),
        ("version", &side.version),
        ("model", &side.model),
        ("GPU", &side.gpu),
    ];
    let mut facts: Vec<_> = known
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| format!("{key} {value}"))
        .collect();
    if facts.is_empty() && side.runs.is_empty() {
        return None;
    }
    facts.push(process);
    Some(format!("{name} ({}): {}.", side.label, facts.join(", ")))
}
