//! The test on latencies: its looks, its margins and its model of noise.

use infercanary_judge::{Decision, Statistic};
use infercanary_model::Metric;
use infercanary_report::verdict as render;

use crate::lab::{DAY, Lab, measure, restart, slow_down, slower};

/// Twelve pairs that differ by this factor, up and down in turn, around a candidate that is `slowdown` slower.
fn noisy(noise: f64, slowdown: f64) -> Lab {
    let mut lab = slower(slowdown, 12);
    lab.candidate
        .iter_mut()
        .zip([noise, 1.0 / noise].into_iter().cycle())
        .for_each(|(run, by)| slow_down(run, by));
    lab
}

fn with_history(mut lab: Lab) -> Lab {
    lab.history = measure(&lab.config, "", "older", -50_000.0, 25);
    lab.history.iter_mut().for_each(restart);
    lab
}

/// The figures are those of the textbook's formula, with t = 3.143 at 1% and six degrees of freedom.
#[test]
fn the_interval_is_that_of_a_t_test_with_the_stated_prior() {
    let mut lab = slower(1.0, 4);
    for ((after, before), change) in lab.candidate.iter_mut().zip(&lab.baseline).zip([0.01, 0.03, 0.05, 0.11])
    {
        after.shapes.clone_from(&before.shapes);
        slow_down(after, f64::exp(change));
    }
    let verdict = lab.judge();
    let pace = verdict.measures.iter().find(|it| it.statistic == Statistic::Typical(Metric::Tpot)).unwrap();
    let (prior, squares) = (2.0 * (0.05 * 0.05 + 0.04 * 0.04), 0.0056);
    let reach = 3.143 * f64::sqrt((3.0 * prior + squares) / 6.0 / 4.0);
    for (found, expected) in [(pace.change, 0.05), (pace.low, 0.05 - reach), (pace.high, 0.05 + reach)] {
        assert!((found.ln_1p() - expected).abs() < 1e-4, "{found} is not {expected}");
    }
    assert!((pace.after / pace.before - 1.0 - pace.change).abs() < 1e-12, "the headline's figures agree");
}

#[test]
fn a_ruinous_change_ends_at_the_first_pair_and_a_great_one_does_not() {
    slower(3.0, 1).expect_worse();
    assert!(slower(0.3, 2).expect(Decision::Inconclusive).more_pairs_could_help());
    slower(0.3, 3).expect(Decision::Pass);
}

#[test]
fn an_open_measure_says_how_many_pairs_would_decide_and_they_do() {
    for (factor, decision) in [(1.0, Decision::Pass), (1.12, Decision::Regression)] {
        let more = slower(factor, 3).expect(Decision::Inconclusive).more_pairs.unwrap() as u64;
        assert!(more <= 5, "{more}");
        slower(factor, 3 + more).expect(decision);
    }
}

#[test]
fn a_change_under_half_the_margin_is_no_regression_however_many_pairs_show_it() {
    slower(1.04, 40).expect(Decision::Pass);
    slower(1.07, 40).expect_worse();
}

#[test]
fn a_noisy_machine_passes_at_the_last_pair_if_twice_the_margin_is_ruled_out() {
    let lab = noisy(1.17, 1.0);
    assert!(lab.clone().with("gate: {max_pairs: 13}").expect(Decision::Inconclusive).more_pairs_could_help());
    let verdict = lab.expect(Decision::Pass);
    assert!(
        render::headline(&verdict).contains("time per token is at worst +1"),
        "{}",
        render::text(&verdict)
    );
    assert!(render::notes(&verdict)[0].contains("twice the usual margins"));
    Lab { out_of_time: true, ..lab.with("gate: {max_pairs: 13}") }.expect(Decision::Pass);
    assert!(!noisy(1.4, 1.0).expect(Decision::Inconclusive).more_pairs_could_help());
}

#[test]
fn one_wildly_slow_run_asks_for_more_pairs_and_does_not_widen_its_way_to_a_pass() {
    for pairs in [3, 6, 12] {
        let mut lab = slower(1.0, pairs);
        slow_down(&mut lab.candidate[1], 2.0);
        assert_eq!(lab.expect(Decision::Inconclusive).more_pairs_could_help(), pairs < 12);
    }
}

#[test]
fn luck_within_a_deployment_is_not_evidence() {
    let mut lab = slower(1.1, 12);
    lab.expect_worse();
    let mut standing = lab.clone();
    standing
        .baseline
        .iter_mut()
        .chain(&mut standing.candidate)
        .for_each(|run| run.identity.deployment = run.target.clone());
    let verdict = standing.expect(Decision::Pass);
    assert!(render::headline(&verdict).contains("at worst +2"), "{}", render::text(&verdict));
    assert!(render::notes(&verdict)[0].contains("Without a restart for every round"));
    standing.candidate.iter_mut().for_each(|run| slow_down(run, 1.1));
    standing.expect_worse();
    // A stored baseline shares the luck of its day, however often it restarted.
    lab.baseline.iter_mut().for_each(|run| run.ended -= DAY);
    assert!(!lab.expect(Decision::Pass).restarted);
}

#[test]
fn history_narrows_the_intervals_of_a_quiet_machine_and_widens_those_of_a_noisy_one() {
    slower(1.0, 3).expect(Decision::Inconclusive);
    assert!(render::text(&with_history(slower(1.0, 3)).expect(Decision::Pass)).contains("and from history"));

    slower(1.3, 3).expect_worse();
    let mut lab = with_history(slower(1.3, 3));
    lab.history[10..20].iter_mut().for_each(|run| slow_down(run, 1.3));
    lab.expect(Decision::Inconclusive);
}

#[test]
fn one_incident_in_history_does_not_blunt_the_gate() {
    let mut lab = with_history(slower(1.15, 3));
    slow_down(&mut lab.history[12], 20.0);
    lab.expect_worse();
}

#[test]
fn history_is_repeats_within_one_revision_and_never_the_candidates() {
    let learnt = |lab: &Lab| lab.judge().measures.iter().any(|measure| measure.learnt);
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
    let mut lab = slower(1.13, 6);
    lab.baseline
        .iter_mut()
        .chain(&mut lab.candidate)
        .for_each(|run| run.identity.deployment = run.target.clone());
    lab.history = measure(&lab.config, "", "older", -50_000.0, 25);
    assert_ne!(lab.judge().decision, Decision::Regression);
    with_history(lab).expect_worse();
}

#[test]
fn a_pass_names_a_very_slow_run_that_the_others_outweigh() {
    let mut lab = slower(1.0, 30);
    slow_down(&mut lab.candidate[1], 2.0);
    assert!(render::notes(&lab.expect(Decision::Pass)).concat().contains("In its worst pair"));
}

#[test]
fn the_baselines_old_invalid_runs_do_not_bring_the_last_pair_nearer() {
    let mut lab = slower(1.08, 6);
    let invalid = measure(&lab.config, "", "main", -50_000.0, 6);
    lab.baseline.extend(invalid.into_iter().map(|run| infercanary_model::Summary { valid: false, ..run }));
    assert!(lab.expect(Decision::Inconclusive).more_pairs_could_help());
}
