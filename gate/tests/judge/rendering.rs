//! What people read.

use infercanary_judge::{Decision, Note, Verdict};
use infercanary_model::Metric;
use infercanary_report::{
    verdict as render,
    verdict::{brief, headline, markdown, text},
};
use serde_json::Value;

use crate::lab::{BURST, Lab, STEADY, slower};

fn slow_prompts() -> Verdict {
    Lab::of(&[STEADY, BURST], ["", "sim-prompt-token-ms: 0.3"], 3).expect(Decision::Regression)
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts
        .iter()
        .fold(text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part} in\n{text}")).1);
}

#[test]
fn the_brief_text_fits_a_screen_and_has_the_same_verdict() {
    let verdict = slow_prompts();
    let (whole, brief) = (text(&verdict), brief(&verdict));
    assert!(whole.ends_with(&brief[brief.find("Regression.").unwrap()..]), "{brief}");
    assert_in_order(&brief, &["Regression. TTFT went from", "98% interval", "capacity", "simulated"]);
    assert!(brief.lines().count() <= 24, "{brief}");
}

#[test]
fn the_comment_has_a_headline_then_what_users_feel_then_the_cause_and_the_rest_folded() {
    let verdict = slow_prompts();
    let comment = markdown(&verdict);
    let (open, folded) = comment.split_once("<details>").unwrap();
    assert_in_order(open.lines().next().unwrap(), &["**Regression.** TTFT went from ", " ms to ", "×)."]);
    let rows = ["| TTFT |", "| time per token |", "| end-to-end time |", "| failures |", "| capacity |"];
    assert_in_order(open, &[&rows[..], &["Likely cause", "simulated"]].concat());
    assert!(open.lines().count() <= 20, "{open}");
    assert_in_order(
        folded,
        &["| margin |", "revision main", "revision pull", "Noise is", "<details>", "longest gap"],
    );
    assert!(
        verdict.measures.iter().all(|measure| folded.contains(&format!("| {} |", render::title(measure))))
    );
}

#[test]
fn the_open_table_shows_a_single_shape_that_got_worse() {
    let mix = STEADY.replace("]}", ", {name: long, prompt_tokens: 1536, output_tokens: 32, weight: 0.05}]}");
    let mut lab = Lab::of(&[&mix], ["", ""], 3);
    for shape in lab.candidate.iter_mut().map(|run| run.shapes.get_mut("long").unwrap()) {
        shape[Metric::ServedTtft].typical.iter_mut().for_each(|time| *time *= 6.0);
    }
    let comment = markdown(&lab.expect(Decision::Regression));
    assert_in_order(
        comment.split_once("<details>").unwrap().0,
        &["**Regression.** TTFT of long in steady went", "| TTFT of long in steady |", "×"],
    );
}

#[test]
fn advice_names_only_settings_of_the_servers_own_engine() {
    let advice = |engine: &str| {
        let mut lab = Lab::of(&[&STEADY.replace("rate: 6", "rate: 20")], ["", "max-num-seqs: 2"], 3);
        lab.baseline.iter_mut().chain(&mut lab.candidate).for_each(|run| run.identity.engine = engine.into());
        text(&lab.expect(Decision::Regression)).replace('\n', " ")
    };
    assert!(advice("vllm").contains("max-num-seqs"));
    assert!(advice("llamacpp").contains("--parallel"));
    assert!(!advice("llamacpp").contains("max-num-seqs") && !advice("").contains("max-num-seqs"));
}

#[test]
fn a_pass_says_what_it_ruled_out_and_what_got_better() {
    let better = Lab::new("sim-slowdown: 0.5").with_restarts().expect(Decision::Pass);
    assert_in_order(
        &markdown(&better),
        &["**Pass.**", "3 pairs", "| TTFT |", "better", "restarted for every round"],
    );
    assert_eq!(
        headline(&better),
        "Pass (simulated). No regression: time per token is no worse after 3 pairs"
    );
    assert!(headline(&slower(1.0, 6).expect(Decision::Pass)).contains("time per token is at worst +"));
}

#[test]
fn an_inconclusive_verdict_says_what_would_decide_it() {
    assert_in_order(
        &text(&slower(1.11, 3).judge()),
        &["Inconclusive. Time per token", "as much as", "About", "decide"],
    );
}

#[test]
fn json_has_the_verdict() {
    let undecided = Lab::of(&[STEADY], ["", ""], 1).judge();
    for (verdict, name) in
        [(Lab::new("").judge(), "pass"), (slow_prompts(), "regression"), (undecided, "inconclusive")]
    {
        assert_eq!(render::json(&verdict).parse::<Value>().unwrap()["verdict"], name);
    }
}

#[test]
fn a_comment_is_never_too_long_and_loses_its_folded_part_first() {
    let mut verdict = slow_prompts();
    let whole = markdown(&verdict);
    let (open, first) = (whole.split_once("<details>").unwrap().0, whole.lines().next().unwrap());
    let measure = verdict.measures.last().unwrap().clone();
    let cells = vec![("負荷".repeat(20), None)];
    verdict.measures.resize(2_000, infercanary_judge::Estimate { cells, partial: true, ..measure });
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
    assert_eq!(comment.matches("</details>").count(), 2, "the measures and the matrix");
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
    assert_eq!(headline(&verdict), "Regression. The candidate's server (pull.yaml) did not start");
    let comment = markdown(&verdict);
    let shown = comment.split_once("The end of its log:\n\n").unwrap().1;
    assert!(shown.lines().all(|line| line.starts_with("    ")) && shown.ends_with("ValueError: no memory\n"));
    assert_in_order(&text(&verdict), &["| ::add-mask::x </details>\n", "| ValueError", "Regression."]);
}
