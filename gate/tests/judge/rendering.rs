//! What people read.

use infercanary_judge::{Decision, Note, Verdict};
use infercanary_report::{
    verdict as render,
    verdict::{brief, headline, markdown, text},
};
use serde_json::Value;

use crate::lab::{BURST, Lab, STEADY};

fn stalled() -> Verdict {
    Lab::of(&[STEADY, BURST], ["", "sim-request-stall-share: 0.03"], 3).expect(Decision::Regression)
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts
        .iter()
        .fold(text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part} in\n{text}")).1);
}

#[test]
fn the_brief_text_is_the_first_table_and_the_same_verdict() {
    let verdict = stalled();
    let (whole, brief) = (text(&verdict), brief(&verdict));
    let (table, decision) = brief.rsplit_once("\n\n").unwrap();
    assert!(whole.starts_with(table) && whole.ends_with(decision), "{brief}");
    assert_in_order(&brief, &["Simulated", "delivery", "burst", "Regression. steady"]);
    assert!(brief.lines().count() <= 24, "{brief}");
}

#[test]
fn the_comment_has_the_verdict_and_worst_cell_then_the_matrix_then_every_cell_folded() {
    let verdict = stalled();
    let comment = markdown(&verdict);
    let first = comment.lines().next().unwrap();
    assert_in_order(
        first,
        &["**Regression.** steady, small, TTFT p99: ", " ms to 1.0", "differ by", "3 of 3 pairs agree"],
    );
    assert_in_order(
        &comment,
        &[
            "Simulated",
            "| delivery |",
            "<details>",
            "longest gap",
            "</details>",
            "revision main",
            "revision pull",
            "Spread: ",
            "<details>",
        ],
    );
    let folded = comment.rsplit_once("<details>").unwrap().1;
    assert!(verdict.cells.iter().all(|cell| folded.contains(&format!("| {} |", render::cell_title(cell)))));
}

#[test]
fn a_pass_says_what_it_ruled_out_and_what_got_better() {
    let verdict = Lab::new("sim-slowdown: 0.5").with_restarts().expect(Decision::Pass);
    let parts =
        ["**Pass.**", "3 pairs", "steady medians 10% slower", "Better: steady", "restarted for every round"];
    assert_in_order(&markdown(&verdict), &parts);
    assert_eq!(headline(&verdict), "Pass (simulated): no regression in 16 cells over 3 pairs");
}

#[test]
fn an_inconclusive_verdict_says_what_would_decide_it() {
    assert_in_order(
        &text(&Lab::new("sim-slowdown: 1.14").judge()),
        &["Inconclusive. steady", "unlikely", "--serve"],
    );
    assert_in_order(
        &text(&Lab::new("sim-slowdown: 1.11").with_restarts().judge()),
        &["Inconclusive. steady", "About", "decide"],
    );
}

#[test]
fn json_has_the_verdict() {
    let undecided = Lab::of(&[STEADY], ["", ""], 1).judge();
    for (verdict, name) in
        [(Lab::new("").judge(), "pass"), (stalled(), "regression"), (undecided, "inconclusive")]
    {
        assert_eq!(render::json(&verdict).parse::<Value>().unwrap()["verdict"], name);
    }
}

#[test]
fn a_comment_is_never_too_long_and_loses_its_folded_part_first() {
    let mut verdict = stalled();
    let whole = markdown(&verdict);
    let (open, first) = (whole.split_once("<details>").unwrap().0, whole.lines().next().unwrap());
    let cell = verdict.cells.last().unwrap().clone();
    verdict.cells.resize(2_000, infercanary_judge::Cell { pattern: "負荷".repeat(20), ..cell });
    let many_cells = markdown(&verdict);
    assert!(many_cells.starts_with(open) && many_cells.contains("負荷"));
    verdict.notes = vec![Note::ClosedLoop(vec!["&".repeat(100_000)]); 50];
    for comment in [many_cells, markdown(&verdict)] {
        assert!(
            comment.len() <= 60_000 && comment.starts_with(first) && comment.contains("Shortened to fit")
        );
        assert_eq!(comment.matches("<details>").count(), comment.matches("</details>").count());
    }
}

#[test]
fn names_stay_text() {
    let name = "</details>\n::error::<img src=x> ##[error] @team | **a**";
    let mut lab = Lab::new("sim-slowdown: 2");
    for run in lab.baseline.iter_mut().chain(&mut lab.candidate) {
        run.pattern = name.repeat(4);
        run.shapes = run.shapes.values().map(|shape| (name.to_string(), shape.clone())).collect();
        (run.identity.model, run.identity.version) = (format!("{name}{}", run.target), name.into());
    }
    let verdict = lab.expect(Decision::Regression);
    let comment = markdown(&verdict);
    assert_eq!(comment.matches("</details>").count(), 2, "the matrix and the cells");
    assert!(["<img", "@team", "**a**"].iter().all(|markup| !comment.contains(markup)), "{comment}");
    assert!(!headline(&verdict).contains('\n'));
    // However the lines wrap, none may read as a workflow command.
    for padding in 0..120 {
        let notes = vec![Note::ClosedLoop(vec![format!("{} {name}", "x".repeat(padding))])];
        let text = text(&Verdict { notes, ..verdict.clone() });
        assert!(text.lines().all(|line| !line.trim_start().starts_with("::")), "{text}");
        assert!(!text.contains("##["));
    }
}

#[test]
fn a_server_that_does_not_start_is_a_regression_with_its_log() {
    let log = format!("{}```\n::add-mask::x\r</details>\nValueError: no memory\n", "loading\n".repeat(500));
    let verdict = Verdict::did_not_start("pull.yaml", &log);
    assert_eq!((verdict.decision, verdict.more_pairs_could_help()), (Decision::Regression, false));
    assert_eq!(headline(&verdict), "Regression: The candidate's server (pull.yaml) did not start");
    let comment = markdown(&verdict);
    let shown = comment.split_once("The end of its log:\n\n").unwrap().1;
    assert!(shown.lines().all(|line| line.starts_with("    ")) && shown.ends_with("ValueError: no memory\n"));
    assert_in_order(&text(&verdict), &["| ::add-mask::x </details>\n", "| ValueError", "Regression."]);
}
