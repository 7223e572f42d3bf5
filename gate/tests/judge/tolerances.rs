//! What a config changes in the test: the margin, tolerances and objectives.

use infercanary_judge::{Decision, Kind, Status};
use infercanary_model::{Metric, Percentile, config::Config};
use infercanary_report::{findings::message, verdict as render};

use crate::lab::{BURST, Lab, STEADY, change_latencies, fail, slower, those};

#[test]
fn the_margin_scales_every_measure_of_speed() {
    slower(1.04, 20).expect(Decision::Pass);
    slower(1.04, 20).with("gate: {margin: 5%}").expect_worse();
    slower(1.12, 12).with("gate: {margin: 30%}").expect(Decision::Pass);
}

#[test]
fn tolerances_hold_for_the_cells_that_they_name() {
    let lab = slower(1.3, 5);
    lab.clone().with("gate: {tolerances: [{tolerance: 40%}]}").expect(Decision::Pass);
    lab.clone().with("gate: {tolerances: [{pattern: burst, tolerance: 40%}]}").expect_worse();
    let but_one = "gate: {tolerances: [{tolerance: 40%}, {measure: e2e_p50, tolerance: 5%}]}";
    assert_eq!(
        those(&lab.clone().with(but_one).expect(Decision::Regression), Status::Worse),
        ["end-to-end time"]
    );
    let verdict = lab.with("gate: {tolerances: [{shape: small, ignore: true}]}").expect(Decision::Pass);
    assert_eq!(those(&verdict, Status::Clear), ["failures"]);
    assert!(render::headline(&verdict).contains("what the config leaves to judge"));

    slower(1.04, 5).with("gate: {tolerances: [{tolerance: 5%, budget: 5%}]}").expect(Decision::Inconclusive);
}

#[test]
fn a_latency_tolerance_does_not_loosen_delivery() {
    let mut lab = slower(1.0, 5);
    lab.candidate.iter_mut().for_each(|run| fail(run, 3));
    assert_eq!(
        render::title(&lab.clone().with("gate: {tolerances: [{tolerance: 40%}]}").expect_worse()),
        "failures"
    );
    lab.with("gate: {tolerances: [{measure: delivery, tolerance: 10%}]}").expect(Decision::Pass);
}

#[test]
fn a_quantile_is_gated_where_a_tolerance_names_it() {
    let mut lab = slower(1.0, 6);
    let longer = |metric, at, value| {
        if (metric, at) == (Metric::ServedTtft, Percentile::P95) { 1.8 * value } else { value }
    };
    lab.candidate.iter_mut().for_each(|run| change_latencies(run, longer));
    lab.expect(Decision::Pass);
    let named = lab.with("gate: {tolerances: [{measure: ttft_p95, tolerance: 20%}]}");
    assert_eq!(render::title(&named.expect_worse()), "TTFT p95 of small in steady");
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

#[test]
fn a_rule_that_loosens_one_measure_tightens_no_other() {
    let mut lab = Lab::of(&[STEADY, BURST], ["", ""], 12).with_restarts();
    for run in lab.candidate.iter_mut().filter(|run| run.overload) {
        change_latencies(
            run,
            |metric, _, value| if metric == Metric::ServedTtft { 1.45 * value } else { value },
        );
        (run.outcomes.ok, run.outcomes.timeout) = (run.outcomes.ok - 8, 8);
    }
    lab.expect(Decision::Pass);
    lab.with("gate: {tolerances: [{tolerance: 15%}, {measure: delivery, tolerance: 1%}]}")
        .expect(Decision::Pass);
}

#[test]
fn a_budget_is_widened_neither_at_the_last_pair_nor_for_deployments() {
    let lab = Lab::of(&[STEADY], ["", "sim-slowdown: 1.1"], 12);
    lab.expect(Decision::Pass);
    lab.with("gate: {tolerances: [{measure: e2e_p50, budget: 8%}]}").expect(Decision::Inconclusive);
}

#[test]
fn an_objective_that_a_few_runs_miss_is_named() {
    let mut lab = slower(1.0, 6).with("objectives: [{measure: ttft_p99, under: 60ms}]");
    lab.candidate[2].shapes.get_mut("small").unwrap()[Metric::Ttft].p99 = Some(0.07);
    assert!(
        render::notes(&lab.expect(Decision::Pass))[0].contains("missed in 1 of 6 candidate runs (70.0 ms)")
    );
}
