//! A verdict for a terminal or a log.

use infercanary_model::text::one_line;

use super::{pattern_matrix, words};
use crate::{
    matrix::{self, wrap},
    verdict::Verdict,
};

/// The pattern matrix, and then the verdict, where the eye lands when a command ends.
pub fn text(verdict: &Verdict) -> String {
    let log = verdict.log_tail.iter().flat_map(|log| log.lines());
    let log = log.map(|text| format!("| {}\n", one_line(text, usize::MAX))).collect();
    let unchecked = verdict.unchecked.iter().map(|sentence| format!("Not checked: {sentence}"));
    let background: Vec<_> = words::provenance(verdict).into_iter().chain(unchecked).collect();
    let matrix = pattern_matrix(verdict, matrix::text_of_sides).unwrap_or_default();
    paragraphs([matrix, list(&background), log, decision(verdict)])
}

/// Only the patterns' own table and the verdict, which fit on one screen.
pub fn brief(verdict: &Verdict) -> String {
    paragraphs([pattern_matrix(verdict, matrix::brief).unwrap_or_default(), decision(verdict)])
}

fn decision(verdict: &Verdict) -> String {
    let mut decision = line(&format!("{}. {}", verdict.decision.title(), words::lead(verdict)), "");
    decision.extend(verdict.explanation.iter().map(|explanation| line(&explanation.to_string(), "")));
    decision + &list(&words::points(verdict))
}

fn line(text: &str, indent: &str) -> String {
    wrap(&one_line(text, usize::MAX), indent) + "\n"
}

fn list(items: &[String]) -> String {
    items.iter().map(|item| line(&format!("- {item}"), "  ")).collect()
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    for_a_log(&parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"))
}

/// The verdict as one line of JSON, which holds no workflow command either.
pub fn json(verdict: &Verdict) -> serde_json::Result<String> {
    Ok(serde_json::to_string(verdict)?.replace("##[", "##\\u005b"))
}

/// Text that GitHub Actions will show and not obey.
pub fn for_a_log(text: &str) -> String {
    // Its runner also ends a line at a lone carriage return, which a server's progress bars write.
    text.lines().flat_map(|line| line.split('\r')).map(no_command).collect()
}

/// GitHub Actions obeys a line of a log that starts with `::` or holds `##[`, and names come from outside.
fn no_command(line: &str) -> String {
    let line = if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line.into() };
    line.replace("##[", "## [") + "\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_carriage_return_starts_no_command() {
        assert_eq!(super::for_a_log("a\r::error::b\r\nc"), "a\n: :error::b\nc\n");
    }
}
