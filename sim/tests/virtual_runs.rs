//! Whole runs on virtual time, through the product's own schedule and recorder.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use infercanary_exporter::HoldBack;
use infercanary_model::{
    Figure, Metric, Pattern, Summary,
    builtin::{self, Size},
    config::{Config, Target},
    run::{self, Run},
    schedule, series,
};
use infercanary_sim::{Player, Profile};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

fn player(profile: &str) -> Player {
    Player::new(Profile::from_yaml(profile).unwrap()).unwrap()
}

fn pattern(keys: &str) -> Pattern {
    let config = Config::from_yaml(&format!("patterns: [{{name: p, {keys}}}]")).unwrap();
    config.patterns_for(&Target::new("t", "http://127.0.0.1".parse().unwrap())).remove(0)
}

const ONE_TOKEN: &str = "arrivals: uniform, shapes: [{name: s, prompt_tokens: 8, output_tokens: 1}]";

#[test]
fn a_stall_of_two_seconds_in_fifty_shows_in_the_tail() {
    let stalled = |cap| {
        let pattern =
            pattern(&format!("{ONE_TOKEN}, stages: [{{duration: 500s, rate: 10}}], max_in_flight: {cap}"));
        player("sim-stall: 2s").run(&pattern, 0).summary
    };
    let uncapped = stalled(1000);
    let ttft = uncapped.shapes["s"][Metric::Ttft];
    assert!(ttft.p50 < Some(0.02) && (1.4..1.6).contains(&ttft.p99.unwrap()), "{ttft:?}");
    assert_eq!(uncapped.delivery, Some(1.0));

    let capped = stalled(5);
    assert!((140..=160).contains(&capped.outcomes.dropped), "{:?}", capped.outcomes);
    assert_eq!(capped.shapes["s"][Metric::Ttft].p99, Some(capped.timeout));
    assert!(capped.shapes["s"][Metric::ServedTtft].p99 < Some(2.0));
}

#[test]
fn a_request_that_is_due_at_the_cap_is_dropped_not_queued() {
    let pattern = pattern(&format!("{ONE_TOKEN}, stages: [{{duration: 200ms, rate: 10}}], max_in_flight: 1"));
    let summary =
        player("sim-step-ms: 500\nsim-request-ms: 0\nsim-prompt-token-ms: 0").run(&pattern, 0).summary;
    assert_eq!((summary.offered, summary.outcomes.ok, summary.outcomes.dropped), (2, 1, 1));
    let shape = &summary.shapes["s"];
    assert_eq!(
        (shape[Metric::Ttft].count, shape[Metric::Ttft].p99, shape[Metric::ServedTtft].count),
        (2, Some(120.0), 1)
    );
    assert!((shape[Metric::ServedTtft].p99.unwrap() - 0.5).abs() < 0.001);
    assert_eq!((shape[Metric::Tpot].count, shape[Metric::Tpot].p50, shape[Metric::Gap].count), (0, None, 0));
}

#[test]
fn a_spike_reports_its_drain_and_the_first_reply_after_the_silence() {
    let stages = "[{duration: 1s, rate: 10}, {duration: 20s, rate: 0}, {duration: 1s, rate: 2}]";
    let profile = "max-num-seqs: 1\nsim-step-ms: 400\nsim-request-ms: 0\nsim-prompt-token-ms: 0";
    let figures = player(profile).run(&pattern(&format!("{ONE_TOKEN}, stages: {stages}")), 0).summary.figures;
    assert_eq!((figures.get(Figure::Drain), figures.get(Figure::Recovery)), (Some(3.0), Some(0.4)));
}

#[test]
fn any_run_adds_up_and_survives_a_file_and_the_gauges() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(7);
    for seed in 0..40 {
        let mut number = |most: u32| random.random_range(1..=most);
        let profile = format!(
            "max-num-seqs: {}\nsim-error-share: 0.{:02}\nsim-stream-error-share: 0.{:02}\nsim-max-queue: {}",
            number(32),
            number(20),
            number(20),
            number(64)
        );
        let pattern = pattern(&format!(
            "stages: [{{duration: 5s, rate: 0, to: {}}}], max_in_flight: {}, timeout: {}ms, shapes: [\
             {{name: 'a \"b\"', prompt_tokens: {{min: 64, max: 900}}, output_tokens: {}, shared_prefix_tokens: 32}},\
             {{name: rare, prompt_tokens: 9, output_tokens: 1, weight: 0.01}}]",
            number(80),
            number(64),
            number(3000),
            number(100)
        ));
        let run = player(&profile).run(&pattern, seed);
        let Summary { offered, outcomes, errors, shapes, .. } = &run.summary;
        assert_eq!(*offered, outcomes.ok + outcomes.dropped + outcomes.timeout + outcomes.error);
        assert_eq!(*offered, schedule::Schedule::new(&pattern, seed).count() as u64);
        assert_eq!(*offered, shapes.values().map(|shape| shape[Metric::Ttft].count).sum::<u64>());
        assert_eq!(outcomes.error, errors.values().sum::<u64>());

        assert_eq!(run::from_lines::<Run>(&run::to_line(&run)).unwrap().runs, std::slice::from_ref(&run));
        let mut samples = series::to_samples(&run.summary);
        assert_eq!(series::from_samples("", "p", &samples).unwrap(), run.summary);
        samples.swap_remove(random.random_range(0..samples.len()));
        assert!(series::from_samples("", "p", &samples).is_err());
    }
}

/// An hour of users at `load` times capacity, and the default canary's runs in it, if it is on.
fn shared_hour(limit: u32, load: f64, seed: u64, canary: bool) -> ([f64; 2], Vec<Summary>) {
    let mut player = player(&format!("max-num-seqs: {limit}\nsim-seed: {seed}"));
    // A full batch takes 128 steps and its own prefill.
    let batch = f64::from(limit);
    player.world.users.set_rate(load * batch / (0.128 * (6.9 + 0.34 * batch) + batch * 0.512 * 0.022));
    let target = Target::new("t", "http://127.0.0.1".parse().unwrap());
    player.driver.admission = Some(Box::new(HoldBack::new(target.busy_at)));
    player.wait(Duration::from_secs(60));
    let mut runs = Vec::new();
    for round in 0..6 {
        let next_round = player.world.now + target.interval();
        for pattern in builtin::all(Size::Gentle).iter().filter(|_| canary) {
            runs.push(player.run(pattern, schedule::seed_of_round(seed * 6 + round)).summary);
        }
        player.wait(next_round.saturating_sub(player.world.now));
    }
    (
        [&player.world.users.ttft, &player.world.users.e2e]
            .map(|times| times.quantile(0.99, 0, 0.0).unwrap()),
        runs,
    )
}

#[test]
fn the_default_canary_leaves_a_busy_server_to_its_users_and_still_measures() {
    for limit in [256, 32] {
        let mut rises = [Vec::new(), Vec::new()];
        for seed in 0..20 {
            let ((alone, _), (beside, runs)) =
                (shared_hour(limit, 0.8, seed, false), shared_hour(limit, 0.8, seed, true));
            assert!(runs.iter().all(|run| run.outcomes.ok > 0 && run.outcomes.dropped == 0));
            (0..2).for_each(|metric| rises[metric].push(beside[metric] / alone[metric] - 1.0));
        }
        let medians = rises.map(|mut rises| {
            rises.sort_by(f64::total_cmp);
            (rises[9] + rises[10]) / 2.0
        });
        println!("limit {limit}: users' TTFT and end-to-end p99 rise by {medians:.3?}");
        assert!(medians.iter().all(|rise| *rise < 0.1), "limit {limit}: {medians:?}");
    }
}

#[test]
fn the_default_canary_runs_in_full_on_a_quiet_server() {
    for limit in [256, 32] {
        for seed in 0..20 {
            let (_, runs) = shared_hour(limit, 0.2, seed, true);
            assert_eq!(runs.iter().map(|run| run.held_back).sum::<u64>(), 0, "limit {limit}, seed {seed}");
            assert!(runs.iter().all(|run| run.delivery == Some(1.0) && run.shared_the_server()));
        }
    }
}

#[test]
fn conversations_arrive_in_an_open_loop_and_their_turns_wait_for_replies() {
    let pattern = pattern(
        "arrivals: uniform, stages: [{duration: 10s, rate: 2}], \
         shapes: [{name: s, prompt_tokens: 100, output_tokens: 50, conversation: {turns: 4, new_tokens: 20, pause: 1s}}]",
    );
    for profile in ["", "sim-slowdown: 5"] {
        let run = player(profile).run(&pattern, 0).summary;
        let e2e = |shape: &str| run.shapes[shape][Metric::E2e];
        assert_eq!((run.outcomes.ok, e2e("s/first").count), (80, 20));
        // The last conversation opens at 9.5 s however slow the server is.
        let last = 9.5 + 3.0 + 4.0 * e2e("s/later").p50.unwrap();
        assert!((run.duration / last - 1.0).abs() < 0.1, "{} for {last}", run.duration);
        assert_eq!(
            schedule::tokens(&pattern)[0],
            run.shapes.values().map(|shape| shape.prompt_tokens + shape.output_tokens).sum::<u64>()
        );
    }
}
