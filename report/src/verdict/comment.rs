//! A verdict as a pull request's comment. What is not folded away must be enough to decide on.

use infercanary_judge::{Decision, Verdict};
use infercanary_model::text::one_line;

use super::{
    answers::{self, Shown},
    measures, provenance, words,
};
use crate::{explanation::Worded, findings, markdown::inert, matrix::Matrix};

/// GitHub refuses 65,536 characters. Counting bytes is safe however it counts, and this leaves room
/// for what posting adds: the marker, a footer and an acceptance.
const MOST_BYTES: usize = 60_000;
const CUT: &str = "\n_Shortened to fit. The HTML report and `--format json` have everything._\n";
/// The table of every measure has at most this many rows.
const MOST_MEASURES: usize = 100;

/// The verdict as GitHub's Markdown, short enough for a comment. Its own sentence is never left out.
pub fn markdown(verdict: &Verdict) -> String {
    let sign = match verdict.decision {
        Decision::Pass => '✅',
        Decision::Inconclusive => '❔',
        Decision::Regression => '❌',
    };
    let mut shown =
        format!("{sign} **{}.** {}\n", words::decision(verdict.decision), sentence(&words::lead(verdict)));
    let unchecked =
        list(&findings::unchecked(&verdict.unchecked)).map(|list| format!("Not checked:\n\n{list}"));
    let every_measure = measures::all(verdict, MOST_MEASURES).map(|table| table.markdown());
    let blocks = [
        measures::main(verdict).map(|table| table.markdown()),
        answers::worst(verdict).map(|Shown { prompt, replies: [before, after] }| {
            let [prompt, before, after] = [prompt, before, after].map(|text| inert(&text));
            format!(
                "| prompt | baseline | candidate |\n| --- | --- | --- |\n| {prompt} | {before} | {after} |\n"
            )
        }),
        verdict
            .explanation
            .as_ref()
            .map(|explanation| sentence(&Worded::from(explanation).to_string()) + "\n"),
        words::next_step(verdict).map(|step| sentence(&step) + "\n"),
        list(&words::points(verdict)),
        verdict.log_tail.as_deref().map(log),
        folded(
            "Every measure, and what was measured",
            [every_measure, unchecked, list(&provenance::sentences(verdict))],
        ),
        folded(
            "Each pattern and shape, with percentiles",
            [Matrix::of(verdict).map(|matrix| matrix.markdown())],
        ),
    ];
    let mut is_cut = verdict.measures.len() > MOST_MEASURES;
    for block in blocks.into_iter().flatten() {
        match shown.len() + 1 + block.len() + CUT.len() <= MOST_BYTES {
            true => shown.extend(["\n", &block]),
            false => is_cut = true,
        }
    }
    shown + if is_cut { CUT } else { "" }
}

/// Why there is no verdict, as a headline and as Markdown.
pub fn failure(cause: &str) -> (String, String) {
    (line(&format!("No verdict: {cause}")), format!("**No verdict.** {}", sentence(cause)))
}

/// No sentence of ours is this long, but a name from outside may be.
pub(super) fn line(text: &str) -> String {
    one_line(text, 2_000)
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

fn folded(summary: &str, blocks: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let inside = blocks.into_iter().flatten().reduce(|all, block| format!("{all}\n{block}"))?;
    Some(format!("<details><summary>{summary}</summary>\n\n{inside}\n</details>\n"))
}
