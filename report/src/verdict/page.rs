//! A verdict's words for the HTML report.

use infercanary_judge::Verdict;
use serde_json::{Value, json};

use super::{answers, measures, provenance, words};
use crate::{explanation::Worded, findings};

/// All of it is plain text, which the template escapes.
pub(crate) fn words(verdict: &Verdict) -> Value {
    json!({
        "decision": verdict.decision,
        "lead": words::lead(verdict),
        "explanation": verdict.explanation.as_ref().map(Worded::from),
        "points": words::points(verdict),
        "log": verdict.log_tail,
        "provenance": provenance::sentences(verdict),
        "unchecked": findings::unchecked(&verdict.unchecked),
        "next_step": words::next_step(verdict),
        "main": measures::main(verdict),
        "answer": answers::worst(verdict),
        "measures": measures::all(verdict, usize::MAX),
    })
}
