//! The regression alert over simulated weeks: the default patterns and hold-back policy on virtual time,
//! the exporter's own tails, and the shipped rules under promtool.

use std::{f64::consts::TAU, time::Duration};

use infercanary_exporter::{HoldBack, Tails};
use infercanary_model::{
    Histogram, Metric,
    builtin::{self, Size},
    config::Target,
    run::Run,
    schedule::seed_of_round,
};
use infercanary_sim::{Faults, Player, Profile};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;

use super::promtool::Series;

/// Rounds in a day and in an hour.
const DAY: usize = 144;
const HOUR: usize = 6;
/// Requests a second that would take all of the simulator's time.
const CAPACITY: f64 = 18.2;
/// How much longer a regression makes a tail.
const LONGER: f64 = 1.3;

/// What a round meets.
#[derive(Clone, Copy)]
struct Conditions {
    /// Requests a second of others.
    users: f64,
    faults: Faults,
}

/// From 1 request a second at midnight to 10 at noon, with up to 10% more or fewer each day and 40% fewer at weekends.
/// Once a day a rolling restart fails a tenth of a round, and leaves the server about 2% faster or slower.
fn conditions(seed: u64, round: usize) -> Conditions {
    let of_day = |day: usize| {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed << 32 | day as u64);
        let speed = (0.02 * random.sample::<f64, _>(StandardNormal)).exp();
        (random.random_range(0.9..1.1), random.random_range(0..DAY), speed)
    };
    let (day, time) = (round / DAY, round % DAY);
    let (level, restart, speed) = of_day(day + 1);
    let users =
        level * if day % 7 < 5 { 1.0 } else { 0.6 } * (5.5 - 4.5 * (TAU * time as f64 / DAY as f64).cos());
    let slowdown = if time < restart { of_day(day).2 } else { speed };
    Conditions {
        users,
        faults: Faults {
            slowdown,
            error_share: if time == restart { 0.1 } else { 0.0 },
            ..Faults::default()
        },
    }
}

/// One round with 3% noise on each step and on the whole. One round in ten meets a stall of 1 to 5 seconds.
fn play(
    seed: u64,
    round: usize,
    Conditions { users, mut faults }: Conditions,
    tails: &mut Tails,
) -> Vec<Run> {
    let seed = seed * 100_000 + round as u64;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    if random.random_bool(0.1) {
        faults.stall = Duration::from_secs_f64(random.random_range(1.0..5.0));
        faults.stall_every = Duration::from_secs(random.random_range(60..260));
    }
    let profile =
        Profile { seed: Some(seed), step_noise: 0.03, process_noise: 0.03, faults, ..Profile::default() };
    let mut player = Player::new(profile).unwrap();
    player.driver.admission =
        Some(Box::new(HoldBack::new(Target::new("t", "http://127.0.0.1".parse().unwrap()).busy_at)));
    player.world.users.set_rate(users);
    player.wait(Duration::from_secs(10));
    let run = |pattern| {
        let mut run = player.run(&pattern, seed_of_round(round as u64));
        run.summary.ended += 600.0 * round as f64;
        tails.add(&run);
        run
    };
    builtin::all(Size::Gentle).into_iter().map(run).collect()
}

fn note(series: &mut Series, target: &str, round: usize, tails: &Tails) {
    let judged = tails.judged();
    for tail in judged.tails {
        let labels = format!(
            "target={target:?},pattern={:?},shape={:?},metric=\"{}\"",
            tail.pattern, tail.shape, tail.metric
        );
        series.set("infercanary_tail_seconds", &labels, round, tail.seconds);
        tail.limit
            .into_iter()
            .for_each(|limit| series.set("infercanary_tail_limit_seconds", &labels, round, limit));
    }
    for (metric, share) in judged.joint {
        series.set(
            "infercanary_tails_of_limit_ratio",
            &format!("target={target:?},metric=\"{metric}\""),
            round,
            share,
        );
    }
}

/// The two regressions of a healthy hour, in which `steady` had this TTFT.
fn regressions(healthy: Conditions, ttft: &Histogram) -> [(&'static str, Conditions); 2] {
    let (Conditions { users, faults }, at) = (healthy, |quantile| ttft.quantile(quantile, 0, 0.0).unwrap());
    // Slower steps also make larger batches, the more so under load.
    let slowdown = faults.slowdown * LONGER / (1.0 + (LONGER - 1.0) * (users + 1.0) / CAPACITY);
    // The new p95 is the median of the stalled tenth.
    let request_stall = Duration::from_secs_f64(LONGER * at(0.95) - at(0.5));
    [
        ("slower steps", Conditions { users, faults: Faults { slowdown, ..faults } }),
        (
            "a tenth stalls",
            Conditions { users, faults: Faults { request_stall_share: 0.1, request_stall, ..faults } },
        ),
    ]
}

struct Outcome {
    /// How often the alert began on the healthy target, in each week after the history.
    false_alarms: Vec<usize>,
    /// Each regression's kind and hour of the day, and whether the alert fired within an hour.
    found: Vec<(&'static str, usize, bool)>,
}

/// Plays days of history and then `days` more, in which both regressions branch off every `spacing` rounds.
fn study(seed: u64, history: usize, days: usize, spacing: usize) -> Outcome {
    let (mut tails, mut healthy, mut regressed, mut cases) =
        (Tails::default(), Series::default(), Series::default(), Vec::new());
    let judged = history * DAY..(history + days) * DAY;
    for round in 0..judged.end {
        if judged.contains(&round) && round % spacing == 0 {
            let mut ttft = Histogram::default();
            for later in round..round + HOUR {
                let steady = play(seed, later, conditions(seed, later), &mut Tails::default()).remove(0);
                ttft.merge(&steady.detail.unwrap().histograms["small"][&Metric::ServedTtft].open().unwrap());
            }
            for kind in 0..2 {
                let mut tails = tails.clone();
                for step in 0..HOUR {
                    let (name, conditions) = regressions(conditions(seed, round + step), &ttft)[kind];
                    play(seed, round + step, conditions, &mut tails);
                    cases.extend((step == 0).then_some((name, round % DAY / HOUR)));
                    note(&mut regressed, &cases.len().to_string(), step, &tails);
                }
            }
        }
        play(seed, round, conditions(seed, round), &mut tails);
        if judged.contains(&round) {
            let since = round - judged.start;
            note(&mut healthy, &(since / (7 * DAY)).to_string(), since % (7 * DAY), &tails);
        }
    }
    let firing = r#"ALERTS{alertname="InfercanaryTailRegressed",alertstate="firing"}"#;
    let began = healthy.evaluate(
        600,
        days.min(7) * DAY,
        &format!("count_over_time(({firing} unless {firing} offset 10m)[7d:10m])"),
    );
    let fired = regressed.evaluate(600, HOUR, firing);
    Outcome {
        false_alarms: (0..days.div_ceil(7))
            .map(|week| began.get(&week.to_string()).map_or(0, |count| *count as usize))
            .collect(),
        found: (1..)
            .zip(cases)
            .map(|(case, (kind, hour))| (kind, hour, fired.contains_key(&case.to_string())))
            .collect(),
    }
}

#[test]
fn a_third_day_is_quiet_and_most_regressions_fire_within_an_hour() {
    let outcome = study(11, 2, 1, 6 * HOUR);
    assert!(outcome.false_alarms[0] <= 1, "{:?} false alarms", outcome.false_alarms);
    assert!(outcome.found.iter().filter(|case| !case.2).count() <= 1, "{:?}", outcome.found);
}

#[test]
#[ignore = "takes minutes; docs/alerts.md has its result"]
fn unequal_days() {
    // These seeds had no part in choosing the rule. Regressions are 17 hours apart, so they meet every hour of the day.
    let halves = std::thread::scope(|scope| {
        [21, 22]
            .map(|seed| scope.spawn(move || study(seed, 7, 35, 17 * HOUR)))
            .map(|half| half.join().unwrap())
    });
    let false_alarms = Vec::from_iter(halves.iter().flat_map(|half| &half.false_alarms));
    println!("false alarms by week: {false_alarms:?}");
    let shares = ["slower steps", "a tenth stalls"].map(|kind| {
        let cases = Vec::from_iter(halves.iter().flat_map(|half| &half.found).filter(|case| case.0 == kind));
        let missed = Vec::from_iter(cases.iter().filter(|case| !case.2).map(|case| case.1));
        println!(
            "{kind}: {} of {} within an hour; missed at the hours {missed:?}",
            cases.len() - missed.len(),
            cases.len()
        );
        1.0 - missed.len() as f64 / cases.len() as f64
    });
    assert!(false_alarms.iter().all(|count| **count <= 1) && shares.iter().all(|share| *share >= 0.95));
}

#[test]
fn on_a_large_busy_server_every_shape_has_its_tails_within_a_day() {
    let (mut tails, mut running) = (Tails::default(), 0.0);
    // Steps of a larger batch cost less than by default, as on a larger GPU.
    let profile =
        Profile::from_yaml("sim-step-ms: 25\nsim-request-ms: 0.1\nsim-prompt-token-ms: 0.005").unwrap();
    let mut patterns = builtin::all(Size::Gentle);
    patterns.extend(builtin::named(builtin::AGENT, Size::Gentle));
    let mut player = Player::new(profile).unwrap();
    player.driver.admission = Some(Box::new(HoldBack::new(10.0)));
    player.world.users.set_rate(21.0);
    player.wait(Duration::from_secs(20));
    let rounds = (1..=DAY).find(|round| {
        for pattern in &patterns {
            let run = player.run(pattern, seed_of_round(*round as u64));
            running = run.summary.figures.get(infercanary_model::Figure::MeanRunning).unwrap();
            tails.add(&run);
        }
        tails.judged().tails.len() == 2 * patterns.iter().map(|pattern| pattern.shapes.len()).sum::<usize>()
    });
    println!("{rounds:?} rounds with {running:.0} running");
    assert!(rounds.is_some() && running > 90.0);
}
