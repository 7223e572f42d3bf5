//! The check of answers in words.

use std::collections::BTreeMap;

use infercanary_judge::{
    Kind, Verdict,
    answers::{Ability, Drift, Unasked},
};
use infercanary_model::{
    Figure, Summary,
    answers::builtin_text,
    text::{one_line, seconds},
};
use serde::Serialize;

use crate::matrix::{group::name, table::Draft};

/// A reply is shown up to this many characters.
const MOST_CHARS: usize = 200;

/// Characters that would turn the rest of a terminal's line around.
const TURNS_TEXT: [char; 6] = ['\u{202a}', '\u{202b}', '\u{202d}', '\u{202e}', '\u{2066}', '\u{2067}'];

pub(crate) fn nats(value: f64) -> String {
    format!("{value:.*}", if value < 0.0995 { 3 } else { 2 })
}

/// What was lost, without a full stop, and what to do.
pub(crate) fn lost(ability: &Ability) -> (String, &'static str) {
    match ability {
        Ability::Context([before, after]) => (
            format!("The context shrank from {before} to {after} tokens"),
            "Longer requests will fail. If that is meant, accept it or add `context` to answers.ignore.",
        ),
        Ability::WholePrompts([before, after]) => (
            format!("The candidate reads {after} tokens of a prompt of which the baseline reads {before}"),
            "Check whether it cuts long prompts.",
        ),
        Ability::Model(model) => (
            format!("The model {} is no longer listed", name(model)),
            "Requests for it will fail. If that is meant, accept it or add `models` to answers.ignore.",
        ),
        Ability::Logprobs => (
            "The candidate no longer gives log probabilities".into(),
            "If that is meant, accept it or add `logprobs` to answers.ignore.",
        ),
        Ability::Quick(figure, [before, after]) => {
            let what = if *figure == Figure::Start { "A start" } else { "The first reply after a start" };
            (
                format!("{what} takes {} in place of {}", seconds(*after), seconds(*before)),
                "Restarts and scaling up will be slower. If that is meant, accept it or add `start` to answers.ignore.",
            )
        }
    }
}

pub(crate) fn unasked(unasked: &Unasked) -> String {
    match unasked {
        Unasked::Side(role) => format!("Answers, as the {role} has none. Measure it again to add them."),
        Unasked::BrokenBaseline => "Whether answers are sound, as hardly any of the baseline's is.".into(),
        Unasked::Logprobs => "Drift and sampling of answers, for want of log probabilities.".into(),
        Unasked::Detail => {
            "Drift of answers, which Prometheus does not hold. It needs --exporter or run files.".into()
        }
        Unasked::Load => {
            "Answers under load and sampling defaults, as a side was asked one prompt at a time.".into()
        }
        Unasked::Context => "The size of the context, which a side does not state.".into(),
        Unasked::Prompts(prompts) => {
            let names: Vec<_> = prompts.iter().map(|prompt| name(prompt)).collect();
            format!(
                "The right answers to these prompts, which the baseline does not give either: {}.",
                names.join(", ")
            )
        }
    }
}

/// The rows for the table of measures.
pub(super) fn rows(verdict: &Verdict) -> Vec<Draft> {
    let Some(compared) = &verdict.answers else { return Vec::new() };
    let row = |title: &str, [before, after]: [Option<String>; 2], change: String, kind: Kind| {
        let result =
            if verdict.findings.iter().any(|finding| finding.kind() == kind) { "worse" } else { "ok" };
        let figures = vec![
            ("baseline", before),
            ("candidate", after),
            ("change", Some(change).filter(|change| !change.is_empty())),
            ("98% interval", None),
            ("margin", None),
            ("result", Some(result.into())),
        ];
        Draft { heading: None, names: vec![("measure", Some(title.into()))], figures }
    };
    let sound = compared.sound.map(|count| Some(format!("{} of {}", count.events, count.of)));
    let drift = |Drift { own, found, of_vectors, .. }| {
        let title = if of_vectors { "distance of vectors" } else { "drift of answers (nats)" };
        row(title, [own.map(nats), Some(nats(found))], String::new(), Kind::Drift)
    };
    [row("sound answers", sound, String::new(), Kind::BrokenAnswers)]
        .into_iter()
        .chain(compared.drift.map(drift))
        .collect()
}

/// The worst prompt and both replies, each on one line.
#[derive(Serialize)]
pub(crate) struct Shown {
    pub prompt: String,
    pub replies: [String; 2],
}

pub(super) fn worst(verdict: &Verdict) -> Option<Shown> {
    let example = verdict.answers.as_ref()?.worst.as_ref()?;
    example.replies.iter().flatten().next()?;
    let shown = |reply: &Option<String>| match reply.as_deref().map(str::trim) {
        None => "(not kept)".into(),
        Some("") => "(empty)".into(),
        Some(text) => {
            one_line(text, MOST_CHARS).replace(TURNS_TEXT, " ")
                + if text.chars().count() > MOST_CHARS { "…" } else { "" }
        }
    };
    let prompt = builtin_text(&example.prompt).map_or_else(|| name(&example.prompt), Into::into);
    Some(Shown { prompt, replies: example.replies.each_ref().map(shown) })
}

/// One check by itself, with nothing to compare it with.
pub fn alone(run: &Summary) -> Option<String> {
    let replies = &run.answers.as_ref()?.replies;
    let mut faults = BTreeMap::<_, usize>::new();
    replies
        .iter()
        .filter(|answer| !answer.is_sound())
        .filter_map(|answer| answer.fault)
        .for_each(|fault| *faults.entry(fault).or_default() += 1);
    let sound = replies.len() - faults.values().sum::<usize>();
    let faults: String =
        faults.iter().map(|(fault, count)| format!(", {count} {}", fault.name().replace('_', " "))).collect();
    Some(format!("{}, answers: {sound} of {} are sound{faults}.", name(&run.target), replies.len()))
}
