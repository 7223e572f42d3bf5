//! A verdict for programs.

use infercanary_judge::{Decision, Estimate, Finding, Measured, Verdict, answers::Compared};
use serde::Serialize;
use serde_json::{Value, json};

use super::{measures::title, words};
use crate::{explanation::Worded, findings};

#[derive(Serialize)]
struct Json<'a> {
    verdict: Decision,
    headline: String,
    pairs: usize,
    more_pairs: Option<usize>,
    baseline: &'a Measured,
    candidate: &'a Measured,
    findings: Vec<Value>,
    explanation: Option<Worded>,
    notes: Vec<String>,
    unchecked: Vec<String>,
    measures: Vec<Named<'a>>,
    answers: &'a Option<Compared>,
    log_tail: &'a Option<String>,
}

#[derive(Serialize)]
struct Named<'a> {
    name: String,
    #[serde(flatten)]
    estimate: &'a Estimate,
}

/// The verdict as one line of JSON, which holds no workflow command either.
pub fn json(verdict: &Verdict) -> String {
    let finding = |finding: &Finding| json!({"kind": finding.kind(), "effect": finding.effect, "message": findings::message(finding)});
    let whole = Json {
        verdict: verdict.decision,
        headline: words::gist(verdict),
        pairs: verdict.pairs,
        more_pairs: verdict.more_pairs,
        baseline: &verdict.baseline,
        candidate: &verdict.candidate,
        findings: verdict.findings.iter().map(finding).collect(),
        explanation: verdict.explanation.as_ref().map(Worded::from),
        notes: words::notes(verdict),
        unchecked: findings::unchecked(&verdict.unchecked),
        measures: verdict.measures.iter().map(|estimate| Named { name: title(estimate), estimate }).collect(),
        answers: &verdict.answers,
        log_tail: &verdict.log_tail,
    };
    serde_json::to_string(&whole).expect("it has only text keys").replace("##[", "##\\u005b")
}
