//! A verdict for a terminal or a log.

use infercanary_judge::{Finding, Verdict};
use infercanary_model::text::{for_a_log, one_line};
use serde_json::json;

use super::{pattern_matrix, words};
use crate::{explanation::Worded, findings, matrix, wrap};

/// The pattern matrix, and then the verdict, where the eye lands when a command ends.
pub fn text(verdict: &Verdict) -> String {
    let log = verdict.log_tail.iter().flat_map(|log| log.lines());
    let log = log.map(|text| format!("| {}\n", one_line(text, usize::MAX))).collect();
    let unchecked = findings::unchecked(&verdict.unchecked)
        .into_iter()
        .map(|sentence| format!("Not checked: {sentence}"));
    let background: Vec<_> = words::provenance(verdict).into_iter().chain(unchecked).collect();
    let matrix = pattern_matrix(verdict, matrix::text_of_sides).unwrap_or_default();
    paragraphs([matrix, list(&background), log, decision(verdict)])
}

/// Only the patterns' own table and the verdict, which fit on one screen.
pub fn brief(verdict: &Verdict) -> String {
    paragraphs([pattern_matrix(verdict, matrix::brief).unwrap_or_default(), decision(verdict)])
}

fn decision(verdict: &Verdict) -> String {
    let mut decision = line(&format!("{}. {}", words::title(verdict.decision), words::lead(verdict)), "");
    decision.extend(
        verdict.explanation.iter().map(|explanation| line(&Worded::from(explanation).to_string(), "")),
    );
    decision + &list(&words::points(verdict))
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

/// The verdict as one line of JSON, which holds no workflow command either.
pub fn json(verdict: &Verdict) -> String {
    let finding = |finding: &Finding| json!({"kind": finding.kind(), "effect": finding.effect, "message": findings::message(finding)});
    let whole = json!({
        "verdict": verdict.decision,
        "pairs": verdict.pairs,
        "more_pairs": verdict.more_pairs,
        "baseline": verdict.baseline,
        "candidate": verdict.candidate,
        "findings": verdict.findings.iter().map(finding).collect::<Vec<_>>(),
        "explanation": verdict.explanation.as_ref().map(Worded::from),
        "notes": findings::notes(&verdict.notes),
        "spread": words::spread(verdict),
        "unchecked": findings::unchecked(&verdict.unchecked),
        "cells": verdict.cells,
        "log_tail": verdict.log_tail,
    });
    whole.to_string().replace("##[", "##\\u005b")
}
