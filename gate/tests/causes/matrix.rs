//! What the matrix shows, and what it must not.

use infercanary_model::{Figure, Figures, Invalid, Metric, Summary};
use infercanary_report::matrix;

use crate::{play, player, round};

fn text(runs: &[Summary]) -> String {
    matrix::text(&runs.iter().collect::<Vec<_>>())
}

/// The text with single spaces, so that a row can be quoted.
fn words(runs: &[Summary]) -> String {
    text(runs).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

#[test]
fn rounds_of_two_targets_fit_a_terminal() {
    let mut runs = Vec::new();
    for (target, profile) in [("main", "sim-step-noise: 0.1"), ("preview", "max-num-seqs: 8")] {
        for seed in 0..3 {
            let round = round(&mut player(profile), "", seed).into_iter();
            runs.extend(round.map(|run| Summary { target: target.into(), ..run.summary }));
        }
    }
    let text = text(&runs);
    println!("{text}");
    assert!(text.lines().all(|line| line.chars().count() <= 110));
    assert_has(
        &text,
        &["Simulated", "uneven-size, preview, shape long", "at least the timeout", "served p95", "drain"],
    );
    assert!(!text.contains("cached") && !text.contains("our share") && !text.contains("cost"));
}

#[test]
fn runs_give_their_median_and_spread_and_invalid_ones_are_left_out() {
    let with_p95 = |seconds, valid: bool| {
        let mut run =
            Summary { valid, invalid_reason: (!valid).then_some(Invalid::ClientLate), ..play("", "steady") };
        run.shapes.get_mut("small").unwrap()[Metric::ServedE2e].p95 = Some(seconds);
        run
    };
    let runs = [with_p95(1.0, true), with_p95(2.0, true), with_p95(9.0, true), with_p95(50.0, false)];
    assert_has(
        &words(&runs),
        &["steady 3 100% 2.00 s ±200%", "1 run is invalid", "left out", "The client sent late"],
    );
    assert_has(&words(&runs[3..]), &["steady (invalid) 100% 50.0 s", "do not rely"]);
}

#[test]
fn what_is_missing_is_a_dash_or_no_column() {
    let blind = Summary {
        pattern: "blind".into(),
        figures: Figures::default(),
        ..play("sim-error-share: 1", "steady")
    };
    assert!(!text(std::slice::from_ref(&blind)).contains("GPU"));
    assert_has(&words(&[play("", "steady"), blind]), &["GPU mean/peak", "blind 0% - 1 - - -", "http_5xx"]);
    assert_eq!(text(&[]), "No runs.\n");
}

#[test]
fn workloads_and_revisions_are_never_blended() {
    let (first, other) = (play("", "steady"), play("", "{name: steady, timeout: 9s}"));
    assert_has(&words(&[first.clone(), other.clone()]), &[&first.workload, &other.workload]);
    let at = |revision: &str| {
        let mut run = Summary { target: "main".into(), ..first.clone() };
        run.identity.revision = revision.into();
        run
    };
    assert_has(&words(&[at("a1"), at("b2")]), &["steady main@a1", "steady main@b2"]);
}

#[test]
fn runs_that_mislead_are_labelled() {
    let closed = "{name: c, closed_loop: {concurrency: 2, requests: 9}, shapes: [{name: s, prompt_tokens: 9, output_tokens: 9}]}";
    let mut real = Summary { held_back: 3, ..play("sim-max-reply-tokens: 64", "steady") };
    real.identity.simulated = false;
    let labels =
        ["c (closed loop, simulated), shape s", "steady (held back)", "short replies and 50% of the tokens"];
    assert_has(&words(&[play("", closed), real]), &labels);

    let mut shared = player("");
    shared.world.users.set_rate(6.0);
    let text = words(&[round(&mut shared, "patterns: [steady]", 0).remove(0).summary]);
    assert_has(&text, &["GPU mean/peak our share", "Others shared"]);
    assert!(!text.contains("J/M"));
}

#[test]
fn cache_hits_that_disagree_with_the_intent_are_pointed_out() {
    let mut off = play("enable-prefix-caching: false", "uneven-size");
    assert_has(&words(&[off.clone()]), &["shape shared-prefix had 0% of its prompt tokens cached"]);
    off.shapes.values_mut().for_each(|shape| shape.cached_tokens = None);
    off.figures.set(Figure::CacheHits, Some(0.01));
    assert_has(&words(&[off]), &["the server had 1% of its prompt tokens cached"]);

    for (tokens, flattered) in [(32, false), (400, true)] {
        let mut run = play("", "steady");
        run.shapes.get_mut("small").unwrap().cached_tokens = Some(tokens * run.outcomes.ok);
        assert_eq!(words(&[run]).contains("flatters its TTFT"), flattered);
    }
}

#[test]
fn a_slow_replica_is_told_apart() {
    let mut run = play("", "steady");
    let slow = play("sim-slowdown: 1.5", "steady").figures;
    run.replicas =
        [("a".into(), run.figures.clone()), ("b".into(), slow), ("c".into(), run.figures.clone())].into();
    assert_has(&words(&[run]), &["pattern replica tokens", "replica b is slow"]);
}

#[test]
fn names_stay_text_in_markdown_and_in_a_terminal() {
    let run = Summary { pattern: "a|b <b>@team\n\u{1b}[2J".into(), held_back: 1, ..play("", "steady") };
    assert!(!text(std::slice::from_ref(&run)).contains('\u{1b}'));
    let markdown = {
        let mut verdict = crate::verdict(std::slice::from_ref(&run), std::slice::from_ref(&run));
        verdict.baseline.label = "[base](x)".into();
        (verdict.baseline.runs, verdict.candidate.runs) = (vec![run.clone()], vec![run]);
        infercanary_report::verdict::markdown(&verdict)
    };
    assert!(["a|b", "<b>", "@team", "[base]"].iter().all(|raw| !markdown.contains(raw)), "{markdown}");
    for table in markdown.split("\n\n").filter(|block| block.starts_with('|')) {
        let widths: Vec<_> = table.lines().map(|row| row.replace("\\|", "").matches('|').count()).collect();
        assert!(widths.len() >= 4 && widths.iter().all(|width| *width == widths[0]), "{table}");
    }
}
