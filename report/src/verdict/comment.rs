//! A verdict as a pull request's comment.

use infercanary_judge::{Decision, Verdict};
use infercanary_model::text::one_line;

use super::{line, pattern_matrix, table, words};
use crate::{explanation::Worded, findings, markdown::inert, matrix};

/// GitHub refuses 65,536 characters. Counting bytes is safe however it counts, and this leaves room
/// for what posting adds: the marker, a footer and an acceptance.
const MOST_BYTES: usize = 60_000;
const CUT: &str = "\n_Shortened to fit. `--format json` has every cell._\n";

/// The verdict as GitHub's Markdown, short enough for a comment. Rows of the folded table are left
/// out first, and the verdict's own sentence never.
pub fn markdown(verdict: &Verdict) -> String {
    let sign = match verdict.decision {
        Decision::Pass => '✅',
        Decision::Inconclusive => '❔',
        Decision::Regression => '❌',
    };
    let lead =
        format!("{sign} **{}.** {}\n", words::title(verdict.decision), sentence(&words::lead(verdict)));
    let blocks = [
        verdict
            .explanation
            .as_ref()
            .map(|explanation| sentence(&Worded::from(explanation).to_string()) + "\n"),
        verdict.log_tail.as_deref().map(log),
        list(&words::points(verdict)),
        pattern_matrix(verdict, matrix::markdown),
        list(&words::provenance(verdict)).map(|list| format!("**Measured**\n\n{list}")),
    ];
    let blocks: Vec<_> = blocks.into_iter().flatten().map(|block| format!("\n{block}")).collect();
    let whole = format!("{lead}{}{}", blocks.concat(), folded(verdict, usize::MAX));
    if whole.len() <= MOST_BYTES {
        return whole;
    }
    let mut room = MOST_BYTES - lead.len() - CUT.len();
    let mut shown = lead;
    let mut complete = true;
    for block in &blocks {
        match room.checked_sub(block.len()) {
            Some(left) => (room, shown) = (left, shown + block),
            None => complete = false,
        }
    }
    shown + &folded(verdict, if complete { room } else { 0 }) + CUT
}

fn sentence(text: &str) -> String {
    inert(&line(text))
}

fn list(items: &[String]) -> Option<String> {
    (!items.is_empty()).then(|| items.iter().map(|item| format!("- {}\n", sentence(item))).collect())
}

/// An indented code block has no closing fence for a log to forge.
fn log(text: &str) -> String {
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let lines: String = lines.map(|line| format!("    {}\n", one_line(line, 300))).collect();
    if lines.is_empty() { "Its log is empty.\n".into() } else { format!("The end of its log:\n\n{lines}") }
}

/// Every cell, or the worst ones that fit into `room`.
fn folded(verdict: &Verdict, room: usize) -> String {
    const END: &str = "\n</details>\n";
    let unchecked = list(&findings::unchecked(&verdict.unchecked))
        .map(|list| format!("Not checked:\n\n{list}\n"))
        .unwrap_or_default();
    let mut shown = format!(
        "\n<details><summary>{}, and what was and was not ruled out</summary>\n\n{unchecked}\
         | {} |\n| --- | --: | --: | --: | --: | --: | --- |\n",
        words::count(verdict.cells.len(), "cell"),
        table::HEADER.join(" | ")
    );
    let (mut used, mut rows) = (shown.len() + END.len(), 0);
    for cell in &verdict.cells {
        let row = format!("| {} |\n", table::row(cell).map(|text| sentence(&text)).join(" | "));
        used += row.len();
        if used > room {
            break;
        }
        shown += &row;
        rows += 1;
    }
    if rows == 0 { String::new() } else { shown + END }
}
