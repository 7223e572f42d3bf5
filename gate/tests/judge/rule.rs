//! Spread, tolerances and objectives.

use infercanary_judge::{Decision, Kind, Status};
use infercanary_model::{Measure, Metric, Percentile, config::Config};
use infercanary_report::{
    findings::{self, message},
    verdict as render,
};

use crate::lab::{BURST, DAY, Lab, STEADY, measure, restart, slow_down};

/// Pairs with restarts and a candidate whose latencies are `factor` times as long.
fn slower(factor: f64, rounds: u64) -> Lab {
    let uniform = STEADY.replace("stages", "arrivals: uniform, stages");
    let mut lab = Lab::of(&[&uniform], ["", ""], rounds).with_restarts();
    lab.candidate.iter_mut().for_each(|run| slow_down(run, factor));
    lab
}

#[test]
fn stalls_are_caught_before_the_first_token_and_in_the_middle() {
    let stalled =
        |at| Lab::new(&format!("sim-request-stall-share: 0.03\nsim-request-stall-at: {at}")).expect_worse();
    assert_eq!(stalled("first-token").measure, Measure::Latency(Metric::Ttft, Percentile::P99));
    assert_eq!(stalled("mid-reply").measure, Measure::Latency(Metric::LongestGap, Percentile::P99));
}

#[test]
fn an_open_cell_says_how_many_pairs_would_decide_and_is_right() {
    let verdict = slower(1.11, 3).expect(Decision::Inconclusive);
    assert!(verdict.more_pairs_could_help());
    let more = verdict.more_pairs.unwrap() as u64;
    slower(1.11, 3 + more).expect_worse();
}

#[test]
fn a_change_under_the_tolerance_is_no_regression_however_many_pairs_show_it() {
    slower(1.04, 40).expect(Decision::Pass);
    slower(1.07, 40).expect_worse();
}

#[test]
fn luck_within_a_deployment_is_not_evidence() {
    let mut lab = slower(1.2, 12);
    lab.expect_worse();
    for side in [0, 1] {
        let mut lab = lab.clone();
        let runs = if side == 0 { &mut lab.baseline } else { &mut lab.candidate };
        runs.iter_mut().for_each(|run| run.identity.deployment = "one".into());
        assert_eq!(lab.expect(Decision::Inconclusive).more_pairs, None);
    }
    // A stored baseline shares the luck of its day, however often it restarted.
    lab.baseline.iter_mut().for_each(|run| run.ended -= DAY);
    lab.expect(Decision::Inconclusive);
}

#[test]
fn a_pass_with_one_deployment_a_side_claims_less() {
    let widest = |lab: Lab| {
        let verdict = lab.expect(Decision::Pass);
        verdict.cells.iter().filter(|cell| cell.anchor).map(|cell| cell.ruled_out).fold(0.0, f64::max)
    };
    let mut standing = slower(1.08, 10);
    standing.candidate.iter_mut().for_each(|run| run.identity.deployment = "one".into());
    assert!(widest(standing) > 0.2);
    assert!((widest(slower(1.0, 3)) - 0.1).abs() < 1e-9);
}

#[test]
fn history_narrows_the_spread_of_a_quiet_machine_and_widens_that_of_a_noisy_one() {
    let mut lab = slower(1.11, 3);
    assert!(render::spread(&lab.expect(Decision::Inconclusive)).contains("defaults"));
    lab.history = measure(&lab.config, "", "older", -50_000.0, 25);
    lab.history.iter_mut().for_each(restart);
    assert!(render::spread(&lab.expect(Decision::Regression)).contains("learnt"));

    let history = lab.history;
    let mut lab = slower(1.25, 3);
    lab.expect_worse();
    lab.history = history;
    lab.history[10..20].iter_mut().for_each(|run| slow_down(run, 1.15));
    lab.expect(Decision::Inconclusive);
}

#[test]
fn history_is_repeats_within_one_revision_and_never_the_candidates() {
    let learnt = |lab: &Lab| lab.judge().cells.iter().all(|cell| cell.learnt);
    let mut lab = Lab::new("");
    lab.baseline.extend(measure(&lab.config, "", "older", -50_000.0, 10));
    lab.baseline.extend(measure(&lab.config, "", "oldest", -90_000.0, 10));
    assert!(!learnt(&lab), "each revision has each seed once");
    lab.baseline.extend(measure(&lab.config, "", "ancient", -190_000.0, 20));
    assert!(learnt(&lab));

    let mut lab = Lab::new("");
    lab.candidate = measure(&lab.config, "", "pull", 500.0, 20);
    lab.history = lab.candidate.clone();
    assert!(!learnt(&lab));
}

#[test]
fn history_across_restarts_replaces_the_allowance_for_luck() {
    let mut lab = slower(1.2, 5);
    lab.candidate.iter_mut().for_each(|run| run.identity.deployment = "one".into());
    lab.history = measure(&lab.config, "", "older", -50_000.0, 25);
    lab.expect(Decision::Inconclusive);
    lab.history.iter_mut().for_each(restart);
    lab.expect_worse();
}

#[test]
fn tolerances_hold_for_the_cells_that_they_name() {
    let lab = slower(1.3, 5);
    lab.clone().with("gate: {tolerances: [{tolerance: 40%}]}").expect(Decision::Pass);
    lab.clone().with("gate: {tolerances: [{pattern: burst, tolerance: 40%}]}").expect_worse();
    let but_one = "gate: {tolerances: [{tolerance: 40%}, {measure: e2e_p50, tolerance: 5%}]}";
    let verdict = lab.clone().with(but_one).expect(Decision::Regression);
    let worse: Vec<_> = verdict.cells_that_are(Status::Worse).map(render::cell_title).collect();
    assert_eq!(worse, ["steady, small, end-to-end p50"]);
    let verdict = lab.with("gate: {tolerances: [{shape: small, ignore: true}]}").expect(Decision::Pass);
    assert!(
        findings::unchecked(&verdict.unchecked).iter().any(|sentence| sentence.contains("ignores 15 of 16"))
    );

    slower(1.04, 5).with("gate: {tolerances: [{tolerance: 5%, budget: 5%}]}").expect(Decision::Inconclusive);
}

#[test]
fn a_tolerance_for_ttft_holds_where_served_ttft_stands_in() {
    let lab = Lab::of(&[BURST], ["", ""], 3).with("gate: {tolerances: [{measure: ttft_p95, ignore: true}]}");
    let ignored: Vec<_> = lab.judge().cells_that_are(Status::Ignored).map(|cell| cell.measure).collect();
    assert_eq!(ignored, [Measure::Latency(Metric::ServedTtft, Percentile::P95)]);
}

#[test]
fn a_rule_for_an_unknown_measure_is_a_config_error() {
    let error = Config::from_yaml("gate: {tolerances: [{measure: ttft_p9x}]}").unwrap_err();
    assert!(error.0.contains("`ttft_p9x` is no measure"), "{error}");
}

#[test]
fn a_missed_objective_blocks_whatever_the_baseline_does() {
    let lab = Lab::of(&[STEADY, BURST], ["", ""], 3);
    let with = |objective: &str| lab.clone().with(&format!("objectives: [{objective}]"));
    with("{pattern: steady, measure: ttft_p95, under: 500ms}").expect(Decision::Pass);
    with("{pattern: steady, measure: delivery, at_least: 100%}").expect(Decision::Pass);
    for (objective, words) in [
        (
            "{pattern: steady, measure: ttft_p95, under: 10ms}",
            "steady, small: the objective of TTFT p95 under 10.0 ms",
        ),
        ("{measure: ttft_p95, under: 500ms}", "(at least the timeout). The baseline misses it too"),
        ("{measure: delivery, at_least: 99%}", "burst: the objective of delivery at least 99%"),
    ] {
        let finding = with(objective).expect(Decision::Regression).findings.remove(0);
        assert!(
            finding.kind() == Kind::Objective && message(&finding).contains(words),
            "{}",
            message(&finding)
        );
    }
}
