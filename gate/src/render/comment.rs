//! A verdict as a pull request's comment.

use infercanary_model::text::one_line;

use super::{pattern_matrix, table, words};
use crate::{
    markdown::inert,
    matrix,
    verdict::{Decision, Verdict},
};

/// No sentence of ours is this long, but a name from outside may be.
const LONGEST_SENTENCE: usize = 1_000;
const LOG_LINES: usize = 40;
const CUT: &str = "\n_Shortened to fit. `--format json` has every cell._\n";

/// The verdict as GitHub's Markdown, in at most `max_chars` characters. What does not fit is left
/// out from the end: first rows of the folded table, and last the verdict's own sentence.
pub fn markdown(verdict: &Verdict, max_chars: usize) -> String {
    let sign = match verdict.decision {
        Decision::Pass => '✅',
        Decision::Inconclusive => '❔',
        Decision::Regression => '❌',
    };
    let lead = format!("{sign} **{}.** {}\n", verdict.decision.title(), sentence(&words::lead(verdict)));
    let blocks = [
        verdict.explanation.as_ref().map(|explanation| sentence(&explanation.to_string()) + "\n"),
        verdict.log_tail.as_deref().map(log),
        list(&words::points(verdict)),
        pattern_matrix(verdict, matrix::markdown),
        list(&words::provenance(verdict)).map(|list| format!("**Measured**\n\n{list}")),
    ];
    let blocks: Vec<_> = blocks.into_iter().flatten().map(|block| format!("\n{block}")).collect();
    let whole = format!("{lead}{}{}", blocks.concat(), folded(verdict, usize::MAX));
    if length(&whole) <= max_chars {
        return whole;
    }
    let Some(mut room) = max_chars.checked_sub(length(&lead) + length(CUT)) else {
        return lead.chars().take(max_chars).collect();
    };
    let mut shown = lead;
    let mut complete = true;
    for block in &blocks {
        match room.checked_sub(length(block)) {
            Some(left) => (room, shown) = (left, shown + block),
            None => complete = false,
        }
    }
    shown + &folded(verdict, if complete { room } else { 0 }) + CUT
}

fn length(text: &str) -> usize {
    text.chars().count()
}

fn sentence(text: &str) -> String {
    inert(&one_line(text, LONGEST_SENTENCE))
}

fn list(items: &[String]) -> Option<String> {
    (!items.is_empty()).then(|| items.iter().map(|item| format!("- {}\n", sentence(item))).collect())
}

/// An indented code block has no closing fence for a log to forge.
fn log(text: &str) -> String {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    if lines.is_empty() {
        return "Its log is empty.\n".into();
    }
    let last = lines[lines.len().saturating_sub(LOG_LINES)..].iter();
    let last: String = last.map(|line| format!("    {}\n", one_line(line, 300))).collect();
    format!("The end of its log:\n\n{last}")
}

/// Every cell, or the worst ones that fit into `room`.
fn folded(verdict: &Verdict, room: usize) -> String {
    const END: &str = "\n</details>\n";
    let unchecked =
        list(&verdict.unchecked).map(|list| format!("Not checked:\n\n{list}\n")).unwrap_or_default();
    let mut shown = format!(
        "\n<details><summary>{}, and what was and was not ruled out</summary>\n\n{unchecked}\
         | {} |\n| --- | --: | --: | --: | --: | --: | --- |\n",
        words::count(verdict.cells.len(), "cell"),
        table::HEADER.join(" | ")
    );
    let (mut used, mut rows) = (length(&shown) + length(END), 0);
    for cell in &verdict.cells {
        let row = format!("| {} |\n", table::row(cell).map(|text| sentence(&text)).join(" | "));
        used += length(&row);
        if used > room {
            break;
        }
        shown += &row;
        rows += 1;
    }
    if rows == 0 { String::new() } else { shown + END }
}
