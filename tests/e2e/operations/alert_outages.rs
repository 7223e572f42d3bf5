//! How soon an outage pages, on virtual time: the default rounds on the simulator, the exporter's own heartbeat
//! policy, and the shipped rules under promtool.

use std::{collections::BTreeMap, time::Duration};

use infercanary_exporter::{
    HoldBack,
    heartbeat::{Beat, OwnTraffic, Pulse, TIMEOUT},
};
use infercanary_model::{
    Attempt, Chunks, Ending, Reason, Summary, Usage,
    builtin::{self, Size},
    config::Config,
    series,
};
use infercanary_sim::{Faults, Player, Profile};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::promtool::Series;

/// Between scrapes, and between evaluations.
const STEP: usize = 15;
const ROUND: usize = 600;

/// What a server does to a request.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// It answers this share with this status.
    Fails(f64, u16),
    Hung,
}

/// A healthy server has its odd error too.
const HEALTHY: State = State::Fails(0.001, 500);

/// A server's state at some second after an outage has begun.
type Outage = fn(usize) -> State;

const OUTAGES: [(&str, Outage, usize); 6] = [
    ("down", |_| State::Fails(1.0, 502), 180),
    ("hung", |_| State::Hung, 180),
    ("crash loop", |second| if second % 120 < 88 { State::Fails(1.0, 502) } else { HEALTHY }, 180),
    ("a third of 502s", |_| State::Fails(1.0 / 3.0, 502), 180),
    ("a third of 503s", |_| State::Fails(1.0 / 3.0, 503), 180),
    ("5% of errors", |_| State::Fails(0.05, 500), 1800),
];

/// Each second's own traffic, and the runs by the second at which they end. A run has the state in which it starts.
fn rounds(
    state: &dyn Fn(usize) -> State,
    users: f64,
    seconds: usize,
    seed: u64,
) -> (Vec<OwnTraffic>, Vec<(usize, Summary)>) {
    let (mut own, mut runs, mut second) = (vec![OwnTraffic::default(); seconds + ROUND * 2], Vec::new(), 0);
    while second < seconds {
        let (mut player, began) = (
            Player::new(Profile { seed: Some(seed + second as u64), ..Profile::default() }).unwrap(),
            second,
        );
        player.driver.admission = Some(Box::new(HoldBack::new(10.0)));
        player.world.users.set_rate(users);
        player.wait(Duration::from_secs(10));
        for pattern in builtin::all(Size::Gentle) {
            let faults = match state(second) {
                State::Fails(error_share, error_status) => {
                    Faults { error_share, error_status, ..Faults::default() }
                }
                State::Hung => Faults {
                    request_stall_share: 1.0,
                    request_stall: 2 * pattern.timeout,
                    ..Faults::default()
                },
            };
            player.world.engine.set_faults(faults).unwrap();
            let run = player.run(&pattern, (second / ROUND) as u32);
            let (timeline, took) = (run.detail.unwrap().timeline, run.summary.duration as usize);
            for into in 0..took {
                let (at, in_flight) =
                    (second + into, timeline.points[(into as f64 / timeline.step) as usize].in_flight);
                let (before, now) = (own[at.saturating_sub(1)], Some(Duration::from_secs(at as u64)));
                let serves = matches!(state(at), State::Fails(share, _) if share < 1.0) && in_flight > 0;
                let (served_at, burst_at) =
                    (now.filter(|_| serves), now.filter(|_| pattern.is_burst() && in_flight > 0));
                own[at] = OwnTraffic {
                    in_flight,
                    served_at: served_at.or(before.served_at),
                    burst_at: burst_at.or(before.burst_at),
                    failed_at: None,
                };
            }
            second += took;
            runs.push((second, run.summary));
        }
        second = second.max(began + ROUND);
    }
    (own, runs)
}

/// What the exporter shows of a target over so many seconds.
fn watch(
    all: &mut Series,
    target: &str,
    state: &dyn Fn(usize) -> State,
    users: f64,
    seconds: usize,
    seed: u64,
) {
    let (own, runs) = rounds(state, users, seconds, seed);
    let (mut random, mut pulse) = (Xoshiro256PlusPlus::seed_from_u64(seed), Pulse::new(None));
    let mut endings = Vec::new();
    for sent in (0..seconds).step_by(Config::default().heartbeat.as_secs() as usize) {
        let mut chunks = Chunks::default();
        chunks.push(Duration::ZERO, true, None);
        let reply =
            chunks.finish(Usage { prompt_tokens: 30, output_tokens: 1, cached_tokens: None }, 0).unwrap();
        let (after, ending, status) = match state(sent) {
            State::Hung => (TIMEOUT.as_secs() as usize, Ending::Timeout, None),
            State::Fails(share, status) if random.random_bool(share) => {
                (1, Ending::Error(Reason::of_status(status)), Some(status))
            }
            State::Fails(..) => (1, Ending::Ok(reply), Some(200)),
        };
        endings.push((sent + after, Attempt { ending, status, ..Attempt::default() }));
    }
    endings.sort_by_key(|(at, _)| *at);
    let results = [Beat::Ok, Beat::Shed, Beat::Timeout, Beat::BadGateway, Beat::Unavailable, Beat::Failed];
    let (mut endings, mut counts) =
        (endings.into_iter().peekable(), BTreeMap::from(results.map(|beat| (beat, 0.0))));
    for step in 0..seconds / STEP {
        while let Some((at, attempt)) = endings.next_if(|(at, _)| *at <= step * STEP) {
            *counts
                .get_mut(&pulse.completed(Duration::from_secs(at as u64), 0, &attempt, own[at]).unwrap())
                .unwrap() += 1.0;
        }
        for (beat, count) in &counts {
            all.set(
                "infercanary_heartbeats_total",
                &format!("target={target:?},result={:?}", <&str>::from(beat)),
                step,
                *count,
            );
        }
        for pattern in builtin::all(Size::Gentle) {
            let labels = format!("target={target:?},pattern={:?}", pattern.name);
            all.set("infercanary_pattern_burst", &labels, step, u8::from(pattern.is_burst()).into());
            let last = runs.iter().rfind(|(ended, run)| *ended <= step * STEP && run.pattern == pattern.name);
            let samples = last.into_iter().flat_map(|(_, run)| series::to_samples(run));
            for sample in
                samples.filter(|sample| ["requests", "shed_requests", "valid"].contains(&&*sample.name))
            {
                let labels =
                    format!("{labels},outcome={:?}", sample.label("outcome")).replace(r#",outcome="""#, "");
                all.set(&format!("{}{}", series::PREFIX, sample.name), &labels, step, sample.value);
            }
        }
    }
}

const PAGES: &str = r#"ALERTS{severity="critical",alertstate="firing"}"#;

/// The seconds to a page in each case of each outage. They begin at every `spacing` seconds of a round.
fn seconds_to_pages(spacing: usize) -> BTreeMap<&'static str, Vec<usize>> {
    let mut all = BTreeMap::new();
    for (name, outage, goal) in OUTAGES {
        // A target's first minutes, and half an hour after it was down for five.
        for earlier in [0, 2100] {
            let (mut series, mut onsets, seconds) =
                (Series::default(), Vec::new(), earlier + ROUND + goal + 60);
            for (users, onset) in [0.0, 10.0]
                .into_iter()
                .flat_map(|users| (7..ROUND).step_by(spacing).map(move |into| (users, earlier + into)))
            {
                let state = |second: usize| match second.checked_sub(onset) {
                    Some(since) => outage(since),
                    None if earlier > 0 && second < 300 => State::Fails(1.0, 502),
                    None => HEALTHY,
                };
                let (target, seed) = (onsets.len().to_string(), (earlier + onsets.len()) as u64 * 10_000);
                watch(&mut series, &target, &state, users, seconds, seed);
                onsets.push(onset);
            }
            let times = format!("timestamp(group by (target) ({PAGES})) >= {}", earlier.saturating_sub(60));
            let first =
                series.evaluate(STEP, seconds / STEP, &format!("min_over_time(({times})[2h:{STEP}s])"));
            for (target, onset) in onsets.into_iter().enumerate() {
                let paged = first.get(&target.to_string()).map_or(seconds, |at| *at as usize);
                assert!(paged >= onset, "{name}: a page at {paged} s, before it began at {onset} s");
                all.entry(name).or_insert_with(Vec::new).push(paged - onset);
            }
        }
    }
    all
}

fn assert_timely(spacing: usize) {
    let mut all = seconds_to_pages(spacing);
    for (name, seconds) in &mut all {
        seconds.sort_unstable();
        println!(
            "{name}: {} cases, {} s at the median and {} s at most",
            seconds.len(),
            seconds[seconds.len() / 2],
            seconds[seconds.len() - 1]
        );
    }
    assert!(OUTAGES.iter().all(|(name, _, goal)| all[name].last() <= Some(goal)), "{all:?}");
}

#[test]
fn each_outage_pages_in_time() {
    assert_timely(ROUND);
}

#[test]
#[ignore = "is the same with more cases; docs/alerts.md has its result"]
fn each_outage_pages_in_time_whenever_it_begins() {
    assert_timely(53);
}

/// Either four replicas each fail their share for ten seconds, a minute apart, or all fail for twenty.
#[test]
fn seventy_restarts_raise_no_page() {
    let (mut series, seconds) = (Series::default(), 3 * ROUND);
    for restart in 0..70 {
        let state = |second: usize| match second.checked_sub(restart * 60 % ROUND) {
            Some(since @ ..240) if restart % 2 == 0 && since % 60 < 10 => State::Fails(0.25, 502),
            Some(..20) if restart % 2 == 1 => State::Fails(1.0, 502),
            _ => HEALTHY,
        };
        watch(
            &mut series,
            &restart.to_string(),
            &state,
            [0.0, 0.0, 8.0][restart % 3],
            seconds,
            restart as u64 * 10_000,
        );
    }
    assert_eq!(
        series.evaluate(STEP, seconds / STEP, &format!("count_over_time({PAGES}[1h])")),
        BTreeMap::new()
    );
}
