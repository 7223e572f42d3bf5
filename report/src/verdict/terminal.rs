//! A verdict for a terminal or a log.

use infercanary_judge::Verdict;
use infercanary_model::text::{for_a_log, one_line};

use super::{
    answers::{self, Shown},
    measures, provenance, words,
};
use crate::{explanation::Worded, findings, matrix::Matrix, wrap};

/// The pattern matrix, and then the verdict, where the eye lands when a command ends.
pub fn text(verdict: &Verdict) -> String {
    let log = verdict.log_tail.iter().flat_map(|log| log.lines());
    let log = log.map(|text| format!("| {}\n", one_line(text, usize::MAX))).collect();
    let unchecked = findings::unchecked(&verdict.unchecked)
        .into_iter()
        .map(|sentence| format!("Not checked: {sentence}"));
    let background: Vec<_> = provenance::sentences(verdict).into_iter().chain(unchecked).collect();
    let matrix = Matrix::of(verdict).map(|matrix| matrix.text()).unwrap_or_default();
    paragraphs([matrix, list(&background), log, brief(verdict)])
}

/// Only the verdict, its table and its cause, which fit on one screen.
pub fn brief(verdict: &Verdict) -> String {
    let lead = line(&format!("{}. {}", words::decision(verdict.decision), words::lead(verdict)), "");
    let table = measures::main(verdict).map(|table| table.text()).unwrap_or_default();
    let cause = verdict.explanation.iter().map(|explanation| Worded::from(explanation).to_string());
    let advice: String = cause.chain(words::next_step(verdict)).map(|text| line(&text, "")).collect();
    let example = answers::worst(verdict).map(|Shown { prompt, replies: [before, after] }| {
        [format!("Prompt:    {prompt}"), format!("Baseline:  {before}"), format!("Candidate: {after}")]
            .map(|text| line(&text, "           "))
            .concat()
    });
    paragraphs([lead, table, example.unwrap_or_default(), advice + &list(&words::points(verdict))])
}

fn line(text: &str, indent: &str) -> String {
    wrap(&one_line(text, usize::MAX), indent) + "\n"
}

fn list(items: &[String]) -> String {
    items.iter().map(|item| line(&format!("- {item}"), "  ")).collect()
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    for_a_log(&parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"))
}
