//! What a reader must know to trust the matrix's figures.

use infercanary_judge::explain::{error_reasons, slow_replica};
use infercanary_model::{
    Invalid, Metric, Summary,
    text::{percent, seconds},
    tokens::{TEMPLATE_TOKENS, counted_hit_ratio},
};

use super::group::{Group, name};
use crate::explanation::{fact, reasons};

/// Requests that arrive together can miss each other's prefix.
const CACHE_SLACK_SHARE: f64 = 0.2;

pub(super) fn all(groups: &[Group<'_>]) -> Vec<String> {
    let mut notes = Vec::new();
    for group in groups {
        let found = [invalid, held_back, unserved, short_replies, cache_hits, |group: &Group<'_>| {
            slow_replica(&group.runs).as_ref().map(fact)
        }]
        .map(|note| note(group));
        notes.extend(found.iter().flatten().map(|note| format!("{}: {note}.", group.title())));
    }
    let any = |test: fn(&Group<'_>) -> bool| groups.iter().any(test);
    let legend = [
        (
            any(|group| group.shapes().len() > 1),
            "A pattern's served p95 is the end-to-end latency of its slowest shape.",
        ),
        (any(|group| group.runs.len() > 1), "Figures are medians of runs; ± is half the range of the runs."),
        (any(|group| group.runs.len() >= 10), "From ten runs on, that range leaves out the outer tenths."),
        (
            any(|group| group.runs.iter().any(|run| run.shared_the_server())),
            "Others shared the server: GPU figures include their work, and cost is left out.",
        ),
    ];
    notes.extend(legend.iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_string()));
    notes
}

fn invalid(group: &Group<'_>) -> Option<String> {
    let mut reasons: Vec<_> = group.invalid.iter().map(|run| run.invalid_reason).collect();
    reasons.sort();
    reasons.dedup();
    let reasons: Vec<_> =
        reasons.into_iter().map(|reason| reason.map_or("No reason is given.", Invalid::help)).collect();
    let runs = match group.invalid.len() {
        0 => return None,
        1 => "1 run is invalid and says".into(),
        count => format!("{count} runs are invalid and say"),
    };
    let figures = if group.runs[0].valid { "left out" } else { "do not rely on these figures" };
    Some(format!("{runs} nothing about the server ({figures}). {}", reasons.join(" ").trim_end_matches('.')))
}

fn held_back(group: &Group<'_>) -> Option<String> {
    let count = group.total(|run| run.held_back);
    (count > 0).then(|| format!("{count} requests were held back from a busy server, and not offered"))
}

fn unserved(group: &Group<'_>) -> Option<String> {
    let parts = [
        (
            group.total(|run| run.outcomes.dropped.saturating_sub(run.prevented)),
            "dropped at the in-flight cap".into(),
        ),
        (group.total(|run| run.outcomes.timeout), format!("timed out after {}", seconds(group.timeout()))),
        (group.total(|run| run.outcomes.error), format!("failed ({})", reasons(&error_reasons(&group.runs)))),
        (group.total(|run| run.prevented), "were later turns of those conversations".into()),
    ];
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, how)| format!("{count} {how}")).collect();
    (!parts.is_empty())
        .then(|| format!("of {} requests, {}", group.total(|run| run.offered), parts.join(", ")))
}

fn by_shape(group: &Group<'_>, note: impl Fn(&str) -> Option<String>) -> Option<String> {
    let named = |shape| Some(format!("shape {} {}", name(shape), note(shape)?));
    group.shapes().into_iter().filter_map(named).reduce(|all, note| format!("{all}; {note}"))
}

fn short_replies(group: &Group<'_>) -> Option<String> {
    by_shape(group, |shape| {
        let short = group.shape_total(shape, |shape| shape.short_replies);
        let got = group.shape_total(shape, |shape| shape.output_tokens) as f64;
        let share = percent(got / group.shape_total(shape, |shape| shape.asked_tokens) as f64);
        (short > 0).then(|| {
            format!(
                "had {short} short replies and {share} of the tokens asked for, which flatters its latency"
            )
        })
    })
}

fn cache_hits(group: &Group<'_>) -> Option<String> {
    let told = |run: &&Summary| run.shapes.values().any(|shape| shape.cached_tokens.is_some());
    if group.runs.iter().all(told) {
        return by_shape(group, |shape| disagreement(group, &[shape], None));
    }
    let shapes: Vec<_> = group.shapes().into_iter().collect();
    Some(format!(
        "the server {}",
        disagreement(group, &shapes, Some(group.spread(counted_hit_ratio)?.median))?
    ))
}

fn disagreement(group: &Group<'_>, shapes: &[&str], hit_ratio: Option<f64>) -> Option<String> {
    let sum =
        |count: fn(&_) -> u64| shapes.iter().map(|shape| group.shape_total(shape, count) as f64).sum::<f64>();
    let (prompt, meant) = (sum(|shape| shape.prompt_tokens), sum(|shape| shape.repeated_tokens));
    let found = hit_ratio.map_or(sum(|shape| shape.cached_tokens.unwrap_or(0)), |ratio| ratio * prompt);
    let slack = TEMPLATE_TOKENS * sum(|shape| shape[Metric::ServedE2e].count);
    let effect = match found {
        _ if found > meant + slack => "which flatters its TTFT",
        _ if found < meant - slack.min(meant / 2.0) - CACHE_SLACK_SHARE * meant && meant > slack / 2.0 => {
            "so prefix caching is off, too small or defeated by routing"
        }
        _ => return None,
    };
    let (found, meant) = (percent(found / prompt), percent(meant / prompt));
    Some(format!("had {found} of its prompt tokens cached where {meant} were meant to be, {effect}"))
}
