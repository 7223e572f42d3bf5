//! Patterns of a few seconds against a fast server, measured by a client on a busy machine.

use infercanary_judge::Decision;
use infercanary_model::{Metric, Percentile, Summary};
use infercanary_report::findings;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::lab::{Lab, change_latencies};

const FAST: &str = "sim-step-ms: 2\nsim-request-ms: 0.1\nsim-prompt-token-ms: 0.02";
const TRIALS: usize = 50;

fn patterns() -> impl Iterator<Item = String> {
    let pattern = |(name, seconds, rate, tokens)| {
        format!(
            "{{name: {name}, stages: [{{duration: {seconds}s, rate: {rate}}}], \
             shapes: [{{name: s, prompt_tokens: 64, output_tokens: {tokens}}}]}}"
        )
    };
    [("steady", 2, 10, 8), ("steady", 3, 100, 32), ("burst", 2, 60, 16), ("one", 2, 50, 1)]
        .into_iter()
        .map(pattern)
}

/// Adds up to 1.5 ms to medians and 4 ms to tails, and to one run in four a hiccup of 10 to 50 ms.
fn disturb(run: &mut Summary, random: &mut Xoshiro256PlusPlus) {
    let hiccup = if random.random_bool(0.25) { random.random_range(0.01..0.05) } else { 0.0 };
    let shape = &run.shapes["s"];
    let gaps = (shape.output_tokens / shape[Metric::E2e].count).saturating_sub(1).max(1) as f64;
    let few = shape[Metric::E2e].count < 100;
    change_latencies(run, |metric, percentile, value| {
        let delay = match percentile {
            Percentile::P50 if metric != Metric::LongestGap => random.random_range(0.0..0.0015),
            Percentile::P99 => random.random_range(0.0..0.004) + hiccup,
            Percentile::P95 if few => random.random_range(0.0..0.004) + hiccup,
            _ => random.random_range(0.0..0.004),
        };
        value + if metric == Metric::Tpot { delay / gaps } else { delay }
    });
}

/// How many disturbed comparisons of three pairs come to `decision`.
fn count(pattern: &str, candidate: &str, decision: Decision) -> usize {
    let lab = Lab::of(&[pattern], [FAST, &format!("{FAST}\n{candidate}")], 3);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let trial = |_: &usize| {
        let mut lab = lab.clone();
        lab.baseline.iter_mut().chain(&mut lab.candidate).for_each(|run| disturb(run, &mut random));
        lab.judge().decision == decision
    };
    (0..TRIALS).filter(trial).count()
}

#[test]
fn equal_servers_pass() {
    for pattern in patterns() {
        assert_eq!(count(&pattern, "", Decision::Regression), 0, "{pattern}");
        let passed = count(&pattern, "", Decision::Pass);
        assert!(passed >= TRIALS * 9 / 10, "{passed} passed of {pattern}");
    }
}

#[test]
fn a_doubled_latency_is_blocked_in_three_pairs() {
    for pattern in patterns() {
        assert_eq!(count(&pattern, "sim-slowdown: 2", Decision::Regression), TRIALS, "{pattern}");
    }
}

#[test]
fn a_stall_far_beyond_a_hiccup_never_passes() {
    let stall = "sim-request-stall-share: 0.3\nsim-request-stall: 200ms";
    for pattern in patterns() {
        assert_eq!(count(&pattern, stall, Decision::Pass), 0, "{pattern}");
    }
}

#[test]
fn a_pass_says_what_it_could_not_check() {
    let verdict = Lab::of(&[&patterns().next().unwrap()], [FAST; 2], 3).expect(Decision::Pass);
    let unchecked = findings::unchecked(&verdict.unchecked).join("\n");
    assert!(unchecked.contains("full capacity"), "{unchecked}");
}
