//! A table of plain words, and its layout for a terminal and for Markdown.

use comfy_table::{CellAlignment, presets};
use serde::Serialize;

use crate::markdown::inert;

/// A column's heading, and its cell in a row. A missing cell is a dash.
pub(crate) type Entry = (&'static str, Option<String>);

#[derive(Debug, Serialize)]
pub(crate) struct Row {
    /// A line above it, for it and the rows that follow.
    pub heading: Option<String>,
    pub cells: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Table {
    pub title: &'static str,
    pub header: Vec<&'static str>,
    /// How many of the first columns hold names. The others hold figures.
    pub names: usize,
    pub rows: Vec<Row>,
}

/// A row before its empty columns are left out.
pub(crate) struct Draft {
    pub heading: Option<String>,
    pub names: Vec<Entry>,
    pub figures: Vec<Entry>,
}

impl Table {
    /// Leaves out the rows and columns that have nothing. All drafts have the same columns.
    pub(crate) fn new(title: &'static str, mut drafts: Vec<Draft>) -> Option<Self> {
        drafts
            .retain(|draft| draft.heading.is_some() || draft.figures.iter().any(|(_, cell)| cell.is_some()));
        let names = drafts.first()?.names.len();
        let (headings, rows): (Vec<_>, Vec<_>) =
            drafts.into_iter().map(|draft| (draft.heading, [draft.names, draft.figures].concat())).unzip();
        let filled = |column: &usize| rows.iter().any(|row| row[*column].1.is_some());
        let columns: Vec<_> = (0..rows[0].len()).filter(filled).collect();
        let row = |(heading, entries): (_, &Vec<Entry>)| Row {
            heading,
            cells: columns.iter().map(|column| entries[*column].1.clone().unwrap_or("-".into())).collect(),
        };
        Some(Self {
            title,
            header: columns.iter().map(|column| rows[0][*column].0).collect(),
            names: columns.iter().filter(|column| **column < names).count(),
            rows: headings.into_iter().zip(&rows).map(row).collect(),
        })
    }

    pub(crate) fn text(&self) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).add_row(&self.header);
        for row in &self.rows {
            table.add_row(&row.cells);
        }
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((if index == 0 { 0 } else { 2 }, 0));
            if index >= self.names {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        let indent = if self.has_headings() { "  " } else { "" };
        let headings = [None].into_iter().chain(self.rows.iter().map(|row| row.heading.as_ref()));
        let line = |(heading, line): (Option<&String>, String)| {
            let heading = heading.map(|heading| format!("{heading}\n")).unwrap_or_default();
            format!("{heading}{indent}{}\n", line.trim_end())
        };
        headings.zip(table.lines()).map(line).collect()
    }

    /// Markdown has no row that spans columns, so each heading starts a table of its own.
    pub(crate) fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let rule = |column| if column < self.names { "---" } else { "--:" }.to_string();
        let header = line(self.header.iter().map(ToString::to_string).collect())
            + &line((0..self.header.len()).map(rule).collect());
        let mut lines = if self.has_headings() { String::new() } else { header.clone() };
        for row in &self.rows {
            lines.extend(row.heading.iter().map(|heading| format!("\n{}\n\n{header}", inert(heading))));
            // A no-break space keeps a figure and its unit on one line.
            let cell = |(column, cell): (usize, &String)| match cell.as_str() {
                "-" => "–".into(),
                name if column < self.names => inert(name),
                figure => inert(figure).replace(' ', "\u{a0}"),
            };
            lines += &line(row.cells.iter().enumerate().map(cell).collect());
        }
        lines
    }

    fn has_headings(&self) -> bool {
        self.rows[0].heading.is_some()
    }
}
