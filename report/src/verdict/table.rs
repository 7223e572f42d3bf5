//! Cells as rows of plain words.

use infercanary_judge::{Cell, Status};
use infercanary_model::text::seconds;

use super::words::{cell_title, change, size, values};

pub(super) const HEADER: [&str; 7] =
    ["Cell", "Baseline", "Candidate", "Paired change", "Spread", "Blocks from", "Result"];

pub(super) fn row(cell: &Cell) -> [String; 7] {
    let (before, after) = values(cell);
    // Where the client's timing error is the wider threshold, it is the one that holds.
    let threshold =
        |ratio: f64| if cell.floor > ratio * cell.before { seconds(cell.floor) } else { size(ratio) };
    let result = match cell.status {
        Status::Worse => "worse".into(),
        Status::Open => format!("{} not ruled out", threshold(cell.limit)),
        Status::Better => "better".into(),
        Status::Clear => format!("{} ruled out", threshold(cell.ruled_out)),
        Status::Ignored => "ignored".into(),
    };
    [cell_title(cell), before, after, change(cell), size(cell.spread), threshold(cell.bar), result]
}
