//! A verdict's words for the HTML report.

use serde::Serialize;

use super::{table, words};
use crate::{
    explain::Explanation,
    verdict::{Decision, Status, Verdict},
};

/// All of it is plain text, which the template escapes.
#[derive(Serialize)]
pub(crate) struct Words<'a> {
    decision: Decision,
    lead: String,
    explanation: Option<&'a Explanation>,
    points: Vec<String>,
    log: Option<&'a str>,
    provenance: Vec<String>,
    unchecked: &'a [String],
    header: [&'static str; 7],
    cells: Vec<(Status, [String; 7])>,
}

impl<'a> Words<'a> {
    pub(crate) fn of(verdict: &'a Verdict) -> Self {
        Self {
            decision: verdict.decision,
            lead: words::lead(verdict),
            explanation: verdict.explanation.as_ref(),
            points: words::points(verdict),
            log: verdict.log_tail.as_deref(),
            provenance: words::provenance(verdict),
            unchecked: &verdict.unchecked,
            header: table::HEADER,
            cells: verdict.cells.iter().map(|cell| (cell.status, table::row(cell))).collect(),
        }
    }
}
