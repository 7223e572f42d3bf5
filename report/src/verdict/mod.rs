//! A verdict for people: one line, a terminal, or a pull request's comment.

pub mod answers;
mod comment;
mod json;
mod measures;
pub(crate) mod page;
mod provenance;
mod terminal;
mod words;

use infercanary_judge::Verdict;

pub use self::{
    comment::{failure, markdown},
    json::json,
    measures::title,
    terminal::{brief, text},
    words::{decision, notes},
};

/// The verdict in one line.
pub fn headline(verdict: &Verdict) -> String {
    let simulated = if provenance::simulated(verdict).is_some() { " (simulated)" } else { "" };
    comment::line(&format!("{}{simulated}. {}", decision(verdict.decision), words::gist(verdict)))
}
