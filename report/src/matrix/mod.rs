//! The pattern matrix: how each target treated each kind of traffic.

pub(crate) mod group;
pub(crate) mod notes;
pub(crate) mod spread;
mod table;
mod tables;

use infercanary_model::Summary;
use serde::Serialize;

use self::{group::Group, table::Table};
use crate::{markdown::inert, wrap};

/// Runs under a label, such as `baseline`.
pub type Side<'a> = (&'a str, &'a [&'a Summary]);

/// The matrix of any runs for a terminal, by pattern and target.
pub fn text(runs: &[&Summary]) -> String {
    Matrix::new(&group::by_target(runs)).text()
}

/// The matrix of two sides for a terminal.
pub(crate) fn text_of_sides(baseline: Side<'_>, candidate: Side<'_>) -> String {
    Matrix::new(&group::by_side(&[baseline, candidate])).text()
}

/// The same without latency by shape, the further tables and the notes.
pub(crate) fn brief(baseline: Side<'_>, candidate: Side<'_>) -> String {
    let matrix = Matrix::new(&group::by_side(&[baseline, candidate]));
    matrix.join(matrix.tables.iter().take(1).map(Table::text), String::new())
}

/// The matrix of two sides as GitHub's Markdown.
pub fn markdown(baseline: Side<'_>, candidate: Side<'_>) -> String {
    Matrix::new(&group::by_side(&[baseline, candidate])).markdown()
}

/// The matrix as plain words, before any format.
#[derive(Debug, Serialize)]
pub(crate) struct Matrix {
    /// What a reader must know before any figure.
    warning: Option<&'static str>,
    tables: Vec<Table>,
    notes: Vec<String>,
}

impl Matrix {
    pub(crate) fn new(groups: &[Group<'_>]) -> Self {
        let simulated = groups.iter().filter(|group| group.simulated()).count();
        let warning = match simulated {
            _ if groups.is_empty() => Some("No runs."),
            0 => None,
            _ if simulated == groups.len() => Some("Simulated: these figures describe no real hardware."),
            _ => Some("Figures marked as simulated describe no real hardware."),
        };
        Self { warning, tables: tables::all(groups), notes: notes::all(groups) }
    }

    fn text(&self) -> String {
        let notes = self.notes.iter().map(|note| wrap(&format!("- {note}"), "  ") + "\n").collect();
        self.join(self.tables.iter().map(Table::text), notes)
    }

    fn markdown(&self) -> String {
        let notes: String = self.notes.iter().map(|note| format!("- {}\n", inert(note))).collect();
        // A comment must read at a glance, so all but the patterns' own table is folded.
        let mut tables = self.tables.iter();
        let patterns = tables.next().map(Table::markdown);
        let rest: String =
            tables.map(|table| format!("\n**{}**\n\n{}", table.title, table.markdown())).collect();
        let folded =
            format!("<details><summary>Latency by shape, and more</summary>\n{rest}\n{notes}\n</details>\n");
        self.join(patterns.into_iter(), folded)
    }

    fn join(&self, tables: impl Iterator<Item = String>, notes: String) -> String {
        let warning = self.warning.map(|warning| format!("{warning}\n"));
        let parts = warning.into_iter().chain(tables).chain([notes]);
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}
