//! What holds for any runs.

use std::collections::BTreeSet;

use infercanary_model::{Metric, Percentile, Quantiles, Summary};
use infercanary_report::verdict as render;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::lab::{BURST, Lab, STEADY, change_latencies, measure, slow_down};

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

/// Makes some latencies of a run longer, or leaves more of its requests unserved.
fn worsen(run: &mut Summary, random: &mut Xoshiro256PlusPlus) {
    let most = [1.02, 1.2, 3.0][random.random_range(0..3)];
    match random.random_range(0..40) {
        0 => serve_nothing(run),
        1..5 => {
            let lost = run.outcomes.ok / random.random_range(2..100);
            (run.outcomes.ok, run.outcomes.timeout) = (run.outcomes.ok - lost, run.outcomes.timeout + lost);
            run.delivery = Some(run.outcomes.ok as f64 / run.offered as f64);
        }
        5..20 => change_latencies(run, |_, _, value| value * random.random_range(1.0..most)),
        _ => slow_down(run, random.random_range(1.0..most)),
    }
}

#[test]
fn making_a_candidate_slower_never_improves_its_verdict() {
    let mut whole = Lab::of(&[STEADY, BURST], ["", ""], 12);
    whole.history = measure(&whole.config, "", "older", -50_000.0, 20);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut steps = BTreeSet::new();
    for trial in 0..200 {
        let mut lab = if random.random() { whole.clone().with_restarts() } else { whole.clone() };
        lab.candidate.truncate(2 * [2, 3, 3, 3, 4, 5, 8, 12][random.random_range(0..8)]);
        lab.baseline.truncate(2 * random.random_range(3..=18));
        lab.history.truncate(if random.random() { 0 } else { 40 });
        let noise = random.random_range(1.001..1.15);
        for run in lab.baseline.iter_mut().chain(&mut lab.candidate).chain(&mut lab.history) {
            slow_down(run, random.random_range(1.0..noise));
        }
        // In half of the trials it begins with one metric that is worse throughout.
        let (worse, factor) = (Metric::ALL.get(random.random_range(0..14)), random.random_range(1.0..2.0));
        for run in &mut lab.candidate {
            change_latencies(
                run,
                |metric, _, value| if Some(&metric) == worse { value * factor } else { value },
            );
        }
        let mut before = lab.judge().decision;
        for _ in 0..12 {
            let share = random.random_range(0.05..0.5);
            for run in &mut lab.candidate {
                if random.random_bool(share) {
                    worsen(run, &mut random);
                }
            }
            let after = lab.judge().decision;
            assert!(after >= before, "trial {trial}: {before:?} became {after:?}");
            steps.insert((before, after));
            before = after;
        }
    }
    assert!(steps.len() >= 5, "the trials must cross the thresholds: {steps:?}");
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
    assert_eq!(render::cell_title(&lab.expect_worse()), "steady, small, TPOT p50");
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
        assert!(render::text(&verdict).contains(render::title(verdict.decision)));
        assert!(render::markdown(&verdict).contains(render::title(verdict.decision)));
        assert!(!render::headline(&verdict).contains("NaN"));
    }
}
