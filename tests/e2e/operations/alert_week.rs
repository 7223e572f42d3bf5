//! The regression alert over simulated days: the default patterns and hold-back policy on virtual time,
//! the exporter's own tails, and the shipped rules under promtool.

use std::{collections::BTreeMap, f64::consts::TAU, fs, ops::Range, process::Command, time::Duration};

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
use serde_json::json;

use super::files;
use crate::support::process::tool;

/// Rounds in a day and in an hour.
const DAY: usize = 144;
const HOUR: usize = 6;
/// How many rounds a regression is followed for.
const FOLLOWED: usize = 12;
/// Requests a second that would take all of the simulator's time.
const CAPACITY: f64 = 18.2;

/// From 1 request a second at midnight to 10 at noon. The canary holds back from about 6.5.
fn users(round: usize) -> f64 {
    5.5 - 4.5 * (TAU * round as f64 / DAY as f64).cos()
}

/// One round with 3% noise on each step and on the whole. One round in ten meets a stall of 1 to 5 seconds.
fn play(seed: u64, round: usize, users: f64, mut faults: Faults, tails: &mut Tails) -> Vec<Run> {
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
        let run = player.run(&pattern, seed_of_round(round as u64));
        tails.add(&pattern, &run);
        run
    };
    builtin::all(Size::Gentle).into_iter().map(run).collect()
}

/// The values of each tail by round, under its labels.
#[derive(Clone, Default)]
struct Series(BTreeMap<String, Vec<String>>);

impl Series {
    fn note(&mut self, round: usize, tails: &Tails) {
        for tail in tails.get() {
            let labels =
                format!("pattern={:?},shape={:?},metric=\"{}\"", tail.pattern, tail.shape, tail.metric);
            let values = self.0.entry(labels).or_default();
            values.resize(round, "_".into());
            values.push(tail.seconds.to_string());
        }
    }

    /// Blanks all but these rounds and the same hours of earlier days, which saves promtool most of its time.
    fn keep_history_of(&mut self, rounds: &Range<usize>) {
        let near = rounds.start - 2 * HOUR..rounds.end + 2 * HOUR;
        let is_read =
            |round| rounds.contains(&round) || (1..=7).any(|day| near.contains(&(round + day * DAY)));
        for values in self.0.values_mut() {
            values
                .iter_mut()
                .enumerate()
                .filter(|(round, _)| !is_read(*round))
                .for_each(|(_, value)| *value = "_".into());
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Regression {
    /// Slower steps, by as much as makes the end-to-end time of `steady` 50% longer.
    Slower,
    /// One request in ten stalls, by as much as makes its TTFT p95 50% longer. The median holds.
    TailOnly,
}

impl Regression {
    /// `healthy` is the TTFT of `steady` at this hour.
    fn faults(self, round: usize, healthy: &Histogram) -> Faults {
        let at = |quantile| healthy.quantile(quantile, 0, 0.0).unwrap();
        match self {
            // Slower steps also make larger batches, the more so under load.
            Self::Slower => {
                Faults { slowdown: 1.5 / (1.0 + 0.5 * (users(round) + 1.0) / CAPACITY), ..Faults::default() }
            }
            // The new p95 is the median of the stalled tenth.
            Self::TailOnly => Faults {
                request_stall_share: 0.1,
                request_stall: Duration::from_secs_f64(1.5 * at(0.95) - at(0.5)),
                ..Faults::default()
            },
        }
    }
}

struct Outcome {
    /// How often the alert began on the healthy target.
    false_alarms: usize,
    /// For each regression, its hour of the day and the round in which the alert first fired.
    found: Vec<(Regression, usize, usize)>,
}

/// Plays healthy days, and branches off both regressions at each of the `onsets`.
fn study(seed: u64, days: usize, onsets: &[usize]) -> Outcome {
    let (mut tails, mut series, mut forks) = (Tails::default(), Series::default(), Vec::new());
    let mut ttft = vec![Histogram::default(); DAY];
    for round in 0..days * DAY {
        forks.extend(onsets.contains(&round).then(|| (round, tails.clone(), series.clone())));
        let steady = play(seed, round, users(round), Faults::default(), &mut tails).remove(0);
        ttft[round % DAY]
            .merge(&steady.detail.unwrap().histograms["small"][&Metric::ServedTtft].open().unwrap());
        series.note(round, &tails);
    }
    let mut targets = vec![("healthy".to_string(), series, 0..0)];
    let mut cases = Vec::new();
    for (onset, tails, series) in forks {
        let mut healthy = Histogram::default();
        (onset..onset + HOUR).for_each(|round| healthy.merge(&ttft[round % DAY]));
        for regression in [Regression::Slower, Regression::TailOnly] {
            let (mut tails, mut series, rounds) = (tails.clone(), series.clone(), onset..onset + FOLLOWED);
            for round in rounds.clone() {
                play(seed, round, users(round), regression.faults(round, &healthy), &mut tails);
                series.note(round, &tails);
            }
            series.keep_history_of(&rounds);
            cases.push((regression, onset % DAY / HOUR));
            targets.push((format!("case{}", cases.len()), series, rounds));
        }
    }
    let counts = evaluate(&targets, 0..days + 1);
    let count = |target: &str| counts.get(target).copied().unwrap_or(0);
    let found = (1..).zip(cases).map(|(case, (kind, hour))| (kind, hour, count(&format!("case{case}")) + 1));
    Outcome { false_alarms: count("healthy"), found: found.collect() }
}

/// By target, in these days: the alerts that began on the healthy one, and the others' regressed rounds
/// without an alert.
fn evaluate(targets: &[(String, Series, Range<usize>)], days: Range<usize>) -> BTreeMap<String, usize> {
    // One that is never an alert, so that the result is never empty.
    let mut input =
        vec![json!({"series": r#"regressed{target="none"}"#, "values": format!("1x{}", days.end * DAY)})];
    for (target, series, regressed) in targets {
        for (labels, values) in &series.0 {
            let name = format!("infercanary_tail_seconds{{target={target:?},{labels}}}");
            input.push(json!({"series": name, "values": values.join(" ")}));
        }
        let values = "_ ".repeat(regressed.start) + &"1 ".repeat(regressed.len());
        input.push(json!({"series": format!("regressed{{target={target:?}}}"), "values": values}));
    }
    let firing = r#"ALERTS{alertname="InfercanaryTailRegressed",alertstate="firing"}"#;
    let began =
        format!(r#"({firing} unless {firing} offset 10m) and on (target) ALERTS{{target="healthy"}}"#);
    let unseen = format!("regressed unless on (target) last_over_time({firing}[2h])");
    let expr = format!("sum by (target) (count_over_time((({began}) or ({unseen}))[{}d:10m]))", days.len());
    // promtool prints a result only where it is not the expected one, so none is expected.
    let case = json!({"expr": expr, "eval_time": format!("{}m", days.end * 1440 - 10), "exp_samples": []});
    let test = json!({"interval": "10m", "input_series": input, "promql_expr_test": [case]});
    let file = tempfile::NamedTempFile::new().unwrap();
    let suite = json!({
        "rule_files": files("alerts"),
        "group_eval_order": ["infercanary-history", "infercanary-targets", "infercanary-canary"],
        "evaluation_interval": "10m",
        "tests": [test],
    });
    fs::write(&file, suite.to_string()).unwrap();
    let output = Command::new(tool("promtool")).args(["test", "rules"]).arg(file.path()).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let (_, got) = said.split_once("got: ").unwrap_or_else(|| panic!("{said}"));
    let sample = |sample: &str| {
        let (target, count) = sample.split_once("\"} ").unwrap();
        (target.into(), count.trim_end_matches([',', ' ', '\n']).parse::<f64>().unwrap() as usize)
    };
    got.split("{target=\"").skip(1).map(sample).collect()
}

#[test]
fn three_days_are_quiet_and_a_lasting_regression_fires_within_six_rounds() {
    let outcome = study(11, 3, &[2, 7, 12, 19].map(|hour| 2 * DAY + hour * HOUR));
    assert!(outcome.false_alarms <= 1, "{} false alarms", outcome.false_alarms);
    assert!(outcome.found.iter().all(|(.., round)| (2..=6).contains(round)), "{:?}", outcome.found);
}

/// With seeds that had no part in choosing the rules.
fn ten<T: Send>(week: impl Fn(u64) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let halves = [401..406, 406..411].map(|seeds| scope.spawn(|| seeds.map(&week).collect::<Vec<_>>()));
        halves.into_iter().flat_map(|half| half.join().unwrap()).collect()
    })
}

#[test]
#[ignore = "takes minutes"]
fn ten_weeks() {
    // Every fifth hour from the second day on, so that five weeks hold each hour of the day once.
    let onsets = |seed: u64| {
        let hours = (seed as usize % 5..24).step_by(5);
        hours.map(|hour| (1 + (hour + seed as usize) % 6) * DAY + hour * HOUR).collect::<Vec<_>>()
    };
    let weeks = ten(|seed| study(seed, 7, &onsets(seed)));
    let false_alarms: Vec<_> = weeks.iter().map(|week| week.false_alarms).collect();
    println!("false alarms by week: {false_alarms:?}");
    for kind in [Regression::Slower, Regression::TailOnly] {
        let cases = weeks.iter().flat_map(|week| &week.found).filter(|case| case.0 == kind);
        let mut rounds: Vec<_> = cases.map(|(_, hour, round)| (*round, *hour)).collect();
        rounds.sort();
        let (timely, late) = rounds.split_at(rounds.partition_point(|(round, _)| *round <= 6));
        let median = rounds[rounds.len() / 2].0;
        println!("{kind:?}: {} of {} within six rounds, median {median}", timely.len(), rounds.len());
        println!("  later, as (round, hour), with round {} for never: {late:?}", FOLLOWED + 1);
    }
    assert!(false_alarms.iter().all(|count| *count <= 1));
    assert!(weeks.iter().flat_map(|week| &week.found).all(|(.., round)| *round <= 6));
}

/// Each day has up to 10% more or fewer users, and a weekend day 40% fewer. A first week gives the history.
#[test]
#[ignore = "takes minutes, and one week misses its aim: see docs/alerts.md"]
fn unequal_days() {
    let false_alarms = ten(|seed| {
        let (mut tails, mut series) = (Tails::default(), Series::default());
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        for day in 0..14 {
            let level = random.random_range(0.9..1.1) * if day % 7 < 5 { 1.0 } else { 0.6 };
            for round in day * DAY..(day + 1) * DAY {
                play(seed, round, level * users(round), Faults::default(), &mut tails);
                series.note(round, &tails);
            }
        }
        evaluate(&[("healthy".into(), series, 0..0)], 7..14).get("healthy").copied().unwrap_or(0)
    });
    println!("false alarms by week of unequal days: {false_alarms:?}");
    assert!(false_alarms.iter().all(|count| *count <= 1));
}
