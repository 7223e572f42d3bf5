//! The pattern matrix: how each target treated each kind of traffic.

pub(crate) mod group;
pub(crate) mod notes;
pub(crate) mod spread;
pub(crate) mod table;
mod tables;

use infercanary_judge::Verdict;
use infercanary_model::Summary;
use serde::Serialize;

use self::{group::Group, table::Table};
use crate::{markdown::inert, wrap};

/// The matrix of any runs for a terminal, by pattern and target.
pub fn text(runs: &[&Summary]) -> String {
    Matrix::new(&group::by_target(runs)).text()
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

    /// The matrix of the runs that were judged, if there are any.
    pub(crate) fn of(verdict: &Verdict) -> Option<Self> {
        let [baseline, candidate] =
            [&verdict.baseline, &verdict.candidate].map(|side| Vec::from_iter(&side.runs));
        (!baseline.is_empty())
            .then(|| Self::new(&group::by_side(&[("baseline", &baseline), ("candidate", &candidate)])))
    }

    pub(crate) fn text(&self) -> String {
        let notes = self.notes.iter().map(|note| wrap(&format!("- {note}"), "  ") + "\n").collect();
        self.join(self.tables.iter().map(Table::text), notes)
    }

    pub(crate) fn markdown(&self) -> String {
        let notes = self.notes.iter().map(|note| format!("- {}\n", inert(note))).collect();
        self.join(
            self.tables.iter().map(|table| format!("**{}**\n\n{}", table.title, table.markdown())),
            notes,
        )
    }

    fn join(&self, tables: impl Iterator<Item = String>, notes: String) -> String {
        let warning = self.warning.map(|warning| format!("{warning}\n"));
        let parts = warning.into_iter().chain(tables).chain([notes]);
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}
