//! What the sides were, and what was assumed of their noise.

use infercanary_judge::{FEWEST_REPEATS, Measured, Verdict};

pub(super) fn simulated(verdict: &Verdict) -> Option<&'static str> {
    match (verdict.baseline.simulated, verdict.candidate.simulated) {
        (true, true) => Some("Both sides are simulated."),
        (true, false) => Some("The baseline is simulated."),
        (false, true) => Some("The candidate is simulated."),
        (false, false) => None,
    }
}

pub(super) fn sentences(verdict: &Verdict) -> Vec<String> {
    let sides = [side("Baseline", &verdict.baseline), side("Candidate", &verdict.candidate)];
    sides.into_iter().chain([(!verdict.measures.is_empty()).then(|| noise(verdict))]).flatten().collect()
}

fn noise(verdict: &Verdict) -> String {
    let source = match verdict.measures.iter().any(|estimate| estimate.learnt) {
        true => "history".into(),
        false => format!("an assumed level, as history has under {FEWEST_REPEATS} repeats of a seed"),
    };
    let deployments = match verdict.restarted {
        true => "Both sides restarted for every round.",
        false if verdict.pairs < 2 => "One pair cannot average out the difference between two deployments.",
        false => {
            "The sides did not take turns with a restart for every round, so the intervals also allow for one deployment being faster than another."
        }
    };
    format!("Noise is taken from these pairs and from {source}. {deployments}")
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
