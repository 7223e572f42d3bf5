//! How long the gate takes to read two targets from a real Prometheus that holds a week of simulated runs.
//!
//! Each target runs four patterns, one every 100 s, is scraped every 15 s, and gets a new revision every
//! day. `idle` stops after five rounds a day, so its whole week is searched. Filling the store takes a few
//! minutes and, for a moment, a gigabyte of disk.
#![allow(clippy::unwrap_used)]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/e2e/support"]
mod support {
    pub mod gauges;
    pub mod process;
    pub mod prometheus;
    pub mod serve;
}

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::Command,
    time::{Duration, Instant, SystemTime},
};

use infercanary_gate::prometheus::Store;
use infercanary_model::Summary;
use support::{
    gauges,
    process::tool,
    prometheus::{Options, Prometheus},
};

const TARGETS: [&str; 3] = ["main", "busy", "idle"];
const DAY: u64 = 86_400;
const WEEK: u64 = 7 * DAY;
const RUN: u64 = 100;
const IDLE_RUNS: u64 = 20;
const SCRAPE: usize = 15;
/// As long as Prometheus itself makes blocks at its default retention.
const BLOCK: u64 = 18 * 3_600;

/// The lines of a target's run in the `slot`th 100 s, if it has one. Ten simulated rounds take turns.
fn lines(rounds: &[Vec<Summary>], target: &str, slot: u64, start: u64) -> Option<Vec<String>> {
    let (day, of_day) = (slot * RUN / DAY, slot % (DAY / RUN));
    let number =
        if target == "idle" { (of_day < IDLE_RUNS).then_some(day * IDLE_RUNS + of_day)? } else { slot };
    let mut run = rounds[number as usize / 4 % rounds.len()][number as usize % 4].clone();
    (run.target, run.sequence, run.ended) = (target.into(), number / 4 + 1, (start + slot * RUN) as f64);
    run.identity.revision = format!("day-{day}");
    Some(gauges::lines(&run))
}

/// Gives the number of samples.
fn backfill(data: &Path) -> usize {
    let rounds: Vec<_> = (1..=10).map(|seed| gauges::round("", "", "origin", seed)).collect();
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - WEEK;
    let scrapes: Vec<_> = (start..start + WEEK).step_by(SCRAPE).collect();
    let (mut shown, mut next, mut samples) = (BTreeMap::new(), 0, 0);
    // A file a block, because promtool reads its whole input for each block.
    for block in scrapes.chunk_by(|one, other| one / BLOCK == other / BLOCK) {
        let path = data.with_extension("txt");
        let mut file = BufWriter::new(File::create(&path).unwrap());
        for time in block {
            if start + next * RUN <= *time {
                for target in TARGETS {
                    shown
                        .extend(lines(&rounds, target, next, start).map(|lines| ((target, next % 4), lines)));
                }
                next += 1;
            }
            let stamp = format!(" {time}\n");
            for line in shown.values().flatten() {
                file.write_all(line.as_bytes()).and_then(|()| file.write_all(stamp.as_bytes())).unwrap();
                samples += 1;
            }
        }
        file.write_all(b"# EOF\n").and_then(|()| file.flush()).unwrap();
        let mut promtool = Command::new(tool("promtool"));
        promtool.args(["tsdb", "create-blocks-from", "--quiet", "--max-block-duration=18h", "openmetrics"]);
        assert!(promtool.args([&path, data]).status().unwrap().success());
    }
    samples
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    println!("{} samples", backfill(&data));
    let prometheus = Prometheus::start(Options { data, ..Options::default() }).await;
    for (other, revision) in [("busy", None), ("busy", Some("day-1")), ("idle", None)] {
        for _ in 0..3 {
            let store = Store::new(&prometheus.url.parse().unwrap(), &Default::default()).unwrap();
            for call in ["first call", "next poll"] {
                let began = Instant::now();
                let read = |target| store.runs(target, revision, Duration::from_secs(WEEK));
                let (main, preview) = tokio::try_join!(read("main"), read(other)).unwrap();
                let (revision, runs) = (revision.unwrap_or("latest"), main.len() + preview.len());
                println!("main and {other}, {revision:6} {call:10} {runs} runs in {:.2?}", began.elapsed());
            }
        }
    }
}
