//! What holds for any runs.

use std::collections::BTreeSet;

use infercanary_judge::{Decision, Status};
use infercanary_model::{Metric, Percentile, Quantiles, Summary};
use infercanary_report::verdict as render;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::lab::{BURST, Lab, STEADY, change_latencies, fail, measure, slow_down, those};

/// As if every request had timed out.
fn serve_nothing(run: &mut Summary) {
    (run.outcomes.ok, run.outcomes.timeout) = (0, run.outcomes.timeout + run.outcomes.ok);
    run.delivery = Some(0.0);
    change_latencies(run, |_, _, _| f64::MAX);
    for shape in run.shapes.values_mut() {
        for &metric in Metric::ALL.iter().filter(|metric| !metric.counts_unserved()) {
            shape[metric] = Quantiles::default();
        }
        (shape.prompt_tokens, shape.output_tokens, shape.asked_tokens) = (0, 0, 0);
    }
}

/// Pairs on a machine of some noise, with or without restarts and history.
fn any_lab(whole: &Lab, random: &mut Xoshiro256PlusPlus) -> Lab {
    let mut lab = if random.random() { whole.clone().with_restarts() } else { whole.clone() };
    lab.candidate.truncate(2 * [2, 3, 4, 5, 8, 12][random.random_range(0..6)]);
    lab.baseline.truncate(2 * random.random_range(3..=18));
    lab.history.truncate(if random.random() { 0 } else { 40 });
    let noise = random.random_range(1.001..1.15);
    for run in lab.baseline.iter_mut().chain(&mut lab.candidate).chain(&mut lab.history) {
        slow_down(run, random.random_range(1.0..noise));
    }
    lab
}

fn whole() -> Lab {
    let mut whole = Lab::of(&[STEADY, BURST], ["", ""], 12);
    whole.history = measure(&whole.config, "", "older", -50_000.0, 20);
    whole
}

#[test]
fn making_a_candidate_slower_throughout_never_improves_its_verdict() {
    let (whole, mut random, mut steps) = (whole(), Xoshiro256PlusPlus::seed_from_u64(1), BTreeSet::new());
    for trial in 0..100 {
        let mut lab = any_lab(&whole, &mut random);
        let mut before = lab.judge().decision;
        for _ in 0..12 {
            let factor = random.random_range(1.0..1.06);
            lab.candidate.iter_mut().for_each(|run| slow_down(run, factor));
            let after = lab.judge().decision;
            assert!(after >= before, "trial {trial}: {before:?} became {after:?}");
            steps.insert((before, after));
            before = after;
        }
    }
    assert!(steps.len() >= 5, "the trials must cross the thresholds: {steps:?}");
}

#[test]
fn no_noise_lets_a_ruined_run_pass() {
    let (whole, mut random) = (whole(), Xoshiro256PlusPlus::seed_from_u64(3));
    let ruins: [fn(&mut Summary); 3] = [serve_nothing, |run| fail(run, 1), |run| slow_down(run, 100.0)];
    for trial in 0..300 {
        let mut lab = any_lab(&whole, &mut random);
        let ruined = random.random_range(0..lab.candidate.len());
        ruins[trial % 3](&mut lab.candidate[ruined]);
        let verdict = lab.judge();
        assert_ne!(verdict.decision, Decision::Pass, "trial {trial}: {}", render::text(&verdict));
    }
}

#[test]
fn a_run_that_serves_nothing_does_not_undo_a_regression_in_served_figures() {
    let mut lab = Lab::new("");
    for run in &mut lab.candidate {
        change_latencies(run, |metric, at, value| {
            if (metric, at) == (Metric::Tpot, Percentile::P50) { 2.0 * value } else { value }
        });
    }
    lab.expect_worse();
    serve_nothing(&mut lab.candidate[1]);
    assert!(those(&lab.expect(Decision::Regression), Status::Worse).contains(&"time per token".into()));
}

#[test]
fn no_figures_make_the_judge_or_its_reports_fail() {
    let whole = Lab::of(&[STEADY, BURST], ["", "sim-slowdown: 2"], 3);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    for _ in 0..100 {
        let mut lab = whole.clone();
        let odd = [0.0, -1.0, 1e-300, 1e300, f64::NAN, f64::INFINITY][random.random_range(0..6)];
        let count = [0, 1, u64::MAX][random.random_range(0..3)];
        let part = random.random_range(0..7);
        for run in lab.baseline.iter_mut().chain(&mut lab.candidate).filter(|_| random.random_bool(0.7)) {
            match part {
                0 => change_latencies(run, |_, _, _| odd),
                1 => run.delivery = Some(odd),
                2 => (run.duration, run.timeout) = (odd, odd),
                3 => run.ended = odd,
                4 => (run.sequence, run.offered) = (count, count),
                5 => run
                    .shapes
                    .values_mut()
                    .for_each(|shape| (shape.output_tokens, shape[Metric::E2e].count) = (count, count)),
                _ => run.identity.deployment = odd.to_string(),
            }
        }
        let verdict = lab.judge();
        assert!(render::text(&verdict).contains(render::decision(verdict.decision)));
        assert!(render::markdown(&verdict).contains(render::decision(verdict.decision)));
        assert!(!render::headline(&verdict).contains("NaN"));
    }
}
