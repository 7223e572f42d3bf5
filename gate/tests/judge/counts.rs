//! Failures and stalls, which are counted over all pairs.

use infercanary_judge::{Decision, Status};
use infercanary_model::{Invalid, Metric, Percentile, Summary};
use infercanary_report::verdict as render;

use crate::lab::{BURST, Lab, STEADY, change_latencies, fail, slower, those};

#[test]
fn one_run_of_errors_is_not_outvoted() {
    for pairs in [3, 12] {
        let mut lab = slower(1.0, pairs);
        fail(&mut lab.candidate[1], 17);
        assert_eq!(those(&lab.expect(Decision::Regression), Status::Worse), ["failures"]);
    }
}

#[test]
fn one_error_never_passes_where_the_baseline_has_none() {
    for pairs in [6, 12] {
        let mut lab = slower(1.0, pairs);
        fail(&mut lab.candidate[1], 1);
        let verdict = lab.expect(Decision::Inconclusive);
        assert!(render::headline(&verdict).contains("Failures went from 0 of"));
        assert_eq!(verdict.more_pairs_could_help(), pairs < 12);
    }
}

#[test]
fn errors_that_the_baseline_has_too_pass_and_are_named() {
    let mut lab = slower(1.0, 12);
    fail(&mut lab.baseline[0], 3);
    fail(&mut lab.candidate[1], 4);
    assert!(render::notes(&lab.expect(Decision::Pass))[0].contains("from 3 of 720 to 4 of 720"));
}

#[test]
fn errors_count_in_a_run_that_has_no_partner_or_a_late_client() {
    let mut lab = slower(1.0, 7);
    fail(&mut lab.candidate[6], 20);
    let mut late = lab.clone();
    (late.candidate[6].valid, late.candidate[6].invalid_reason) = (false, Some(Invalid::ClientLate));
    late.expect_worse();
    lab.baseline.pop();
    lab.expect_worse();
}

#[test]
fn neither_one_drop_nor_a_name_makes_a_pattern_an_overload() {
    let mut lab = Lab::of(&[&STEADY.replace("steady", "burst")], ["", ""], 3);
    let drop = |run: &mut Summary, count| {
        fail(run, count);
        (run.outcomes.dropped, run.outcomes.error) = (count, 0);
    };
    drop(&mut lab.baseline[0], 1);
    lab.candidate.iter_mut().for_each(|run| drop(run, 20));
    assert_eq!(those(&lab.expect(Decision::Regression), Status::Worse), ["failures"]);
}

#[test]
fn a_pattern_that_plainly_overloads_needs_no_declaration() {
    let undeclared = BURST.replace("overload: true, ", "");
    let verdict = Lab::of(&[&undeclared], ["", ""], 3).expect(Decision::Pass);
    assert!(those(&verdict, Status::Clear).contains(&"delivery under overload".into()));
}

#[test]
fn overload_does_not_hide_errors() {
    let worst = Lab::of(&[BURST], ["", "sim-error-share: 0.05"], 3).expect_worse();
    assert_eq!((render::title(&worst).as_str(), worst.before), ("failures", 0.0));
}

#[test]
fn stalls_are_caught_before_the_first_token_and_in_the_middle() {
    for (at, name) in
        [("first-token", "stalls before the first token"), ("mid-reply", "stalls within replies")]
    {
        let stalled = |pairs| {
            Lab::of(
                &[STEADY],
                ["", &format!("sim-request-stall-share: 0.03\nsim-request-stall-at: {at}")],
                pairs,
            )
        };
        assert_eq!(those(&stalled(3).expect(Decision::Inconclusive), Status::Open)[0], name);
        assert_eq!(render::title(&stalled(9).expect_worse()), name);
    }
}

#[test]
fn one_freeze_is_one_event_and_a_pass_names_it() {
    let mut lab = slower(1.0, 12);
    let frozen = |_: Metric, at, value| if at == Percentile::P50 { value } else { value + 2.0 };
    change_latencies(&mut lab.candidate[1], frozen);
    assert!(render::notes(&lab.expect(Decision::Pass))[0].contains("to 1 of 12 rounds (a tail of 2."));
}

#[test]
fn freezes_in_a_third_of_the_candidates_rounds_are_not_put_down_to_the_machine() {
    let mut lab = slower(1.0, 12);
    let frozen = |_: Metric, at, value| if at == Percentile::P50 { value } else { value + 2.0 };
    lab.candidate[..4].iter_mut().for_each(|run| change_latencies(run, frozen));
    assert!(render::headline(&lab.expect(Decision::Inconclusive)).contains("to 4 of 12 rounds"));
    lab.baseline[4..6].iter_mut().for_each(|run| change_latencies(run, frozen));
    lab.expect(Decision::Pass);
}

/// Lengthens the tails of one metric.
fn stall(run: &mut Summary, of: Metric, seconds: f64) {
    change_latencies(
        run,
        |metric, at, value| if metric == of && at != Percentile::P50 { value + seconds } else { value },
    );
}

fn two_patterns(pairs: u64) -> Lab {
    Lab::of(&[STEADY, &STEADY.replace("steady", "other")], ["", ""], pairs)
}

#[test]
fn a_pause_in_every_reply_is_a_stall_but_bundles_that_end_sooner_are_none() {
    let changed = |gap: f64, e2e: f64| {
        let mut lab = slower(1.0, 9);
        let change = |metric: Metric, _, value| match metric.served() {
            Metric::LongestGap => 0.2,
            Metric::Gap => gap,
            Metric::ServedE2e => value * e2e,
            _ => value,
        };
        lab.candidate.iter_mut().for_each(|run| change_latencies(run, change));
        lab
    };
    assert_eq!(render::title(&changed(0.0001, 1.0).expect_worse()), "stalls within replies");
    changed(0.2, 1.0).expect_worse();
    changed(0.2, 0.8).expect(Decision::Pass);
}

#[test]
fn a_pause_under_overload_and_a_few_very_slow_replies_are_stalls_too() {
    for (pattern, metric, name) in [
        (BURST, Metric::LongestGap, "stalls within replies under overload"),
        (STEADY, Metric::ServedE2e, "very slow replies"),
    ] {
        let mut lab = Lab::of(&[pattern], ["", ""], 9);
        lab.candidate.iter_mut().for_each(|run| stall(run, metric, 1.0));
        assert_eq!(render::title(&lab.expect_worse()), name);
    }
}

#[test]
fn a_hiccup_of_the_baseline_does_not_explain_a_long_stall() {
    let mut lab = Lab::of(&[STEADY], ["", ""], 4);
    stall(&mut lab.baseline[0], Metric::ServedTtft, 0.15);
    stall(&mut lab.candidate[1], Metric::ServedTtft, 0.15);
    lab.expect(Decision::Pass);
    stall(&mut lab.candidate[1], Metric::ServedTtft, 30.0);
    assert!(lab.expect(Decision::Inconclusive).more_pairs_could_help());
}

#[test]
fn a_gain_in_one_pattern_does_not_cancel_a_loss_in_another() {
    let mut lab = two_patterns(3);
    lab.baseline.iter_mut().skip(1).step_by(2).for_each(|run| fail(run, 12));
    lab.candidate.iter_mut().step_by(2).for_each(|run| fail(run, 10));
    assert_eq!(render::title(&lab.expect_worse()), "failures of steady");

    let mut lab = two_patterns(3);
    lab.baseline.iter_mut().skip(1).step_by(2).for_each(|run| stall(run, Metric::ServedTtft, 1.2));
    lab.candidate.iter_mut().step_by(2).for_each(|run| stall(run, Metric::ServedTtft, 1.0));
    assert!(lab.expect(Decision::Inconclusive).more_pairs_could_help());
}

#[test]
fn a_baseline_with_many_errors_is_not_taken_to_shed_load() {
    Lab::of(&[STEADY], ["sim-error-share: 0.06", "sim-error-share: 0.12"], 3).expect_worse();
}

#[test]
fn a_hang_of_many_seconds_never_passes_unless_the_baseline_has_one_too() {
    let mut lab = slower(1.0, 12);
    stall(&mut lab.candidate[1], Metric::ServedTtft, 10.0);
    assert!(render::headline(&lab.expect(Decision::Inconclusive)).contains("a tail of 10.0 s"));
    stall(&mut lab.baseline[5], Metric::ServedTtft, 9.0);
    lab.expect(Decision::Pass);
}
