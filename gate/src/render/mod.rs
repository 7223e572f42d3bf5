//! A verdict for people: one line, a terminal, or a pull request's comment.

mod comment;
pub(crate) mod page;
mod table;
mod terminal;
mod words;

use infercanary_model::{summary::Summary, text::one_line};

pub use self::{
    comment::markdown,
    terminal::{for_a_log, text},
};
use crate::{matrix, verdict::Verdict};

/// GitHub refuses a longer description of a commit status.
const HEADLINE_CHARS: usize = 140;

/// The verdict in one line of at most 140 characters.
pub fn headline(verdict: &Verdict) -> String {
    let simulated = if words::simulated(verdict).is_some() { " (simulated)" } else { "" };
    let line = format!("{}{simulated}: {}", verdict.decision.title(), words::gist(verdict));
    if line.chars().count() <= HEADLINE_CHARS {
        one_line(&line, HEADLINE_CHARS)
    } else {
        one_line(&line, HEADLINE_CHARS - 1) + "…"
    }
}

/// The pattern matrix of the judged runs, as `format` writes it.
fn pattern_matrix(
    verdict: &Verdict,
    format: fn(matrix::Side<'_>, matrix::Side<'_>) -> String,
) -> Option<String> {
    let [baseline, candidate]: [Vec<&Summary>; 2] =
        [&verdict.baseline, &verdict.candidate].map(|side| side.runs.iter().collect());
    (!baseline.is_empty()).then(|| format(("baseline", &baseline), ("candidate", &candidate)))
}
