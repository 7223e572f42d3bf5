//! A verdict for people: one line, a terminal, or a pull request's comment.

mod comment;
pub(crate) mod page;
mod table;
mod terminal;
mod words;

use infercanary_judge::Verdict;
use infercanary_model::{Summary, text::one_line};

pub use self::{
    comment::markdown,
    terminal::{brief, json, text},
    words::{cell_title, spread, title},
};
use crate::{markdown::inert, matrix};

pub fn headline(verdict: &Verdict) -> String {
    let simulated = if words::simulated(verdict).is_some() { " (simulated)" } else { "" };
    line(&format!("{}{simulated}: {}", title(verdict.decision), words::gist(verdict)))
}

/// Why there is no verdict, as a headline and as Markdown.
pub fn failure(cause: &str) -> (String, String) {
    (line(&format!("No verdict: {cause}")), format!("**No verdict.** {}", inert(&line(cause))))
}

/// No sentence of ours is this long, but a name from outside may be.
fn line(text: &str) -> String {
    one_line(text, 2_000)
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
