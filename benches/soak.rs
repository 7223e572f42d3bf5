//! The exporter at 100 requests a second through faults and reloads. Linux only.
//!
//! `cargo bench --bench soak -- [MINUTES]` runs for an hour by default. It fails unless memory,
//! descriptors and series stay flat and our counts equal the simulated server's.
#![allow(clippy::unwrap_used)]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/e2e/support"]
mod support {
    pub mod process;
    pub mod programs;
    pub mod serve;
}

use std::{
    fs,
    time::{Duration, Instant},
};

use infercanary_sim::Profile;
use rustix::process::Signal;
use support::{
    process::{megabytes, wait_until},
    programs::{Exporter, signal, simulator},
};

const FAULTS: [&str; 6] = [
    "",
    "sim-error-share: 0.1",
    "sim-stream-error-share: 0.1",
    "sim-stall: 2s\nsim-stall-every: 5s",
    "sim-stall: 1s\nsim-stall-every: 3s\nsim-max-queue: 20",
    "sim-max-reply-tokens: 3",
];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let minutes: u64 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(60);
    let (server, other) =
        (simulator("sim-step-ms: 10\nsim-request-ms: 0.01\nsim-prompt-token-ms: 0.001"), simulator(""));
    // A reload that changes `other` cuts its run short. `main` stays as it is, so its counts can be compared.
    let config = |turn: usize| {
        format!(
            "max_lag: 10s\nscrape_interval: 1s\nanswers: false
patterns: [{{name: p, stages: [{{duration: 20s, rate: 100}}], max_in_flight: 128, shapes: [{{name: s, prompt_tokens: 256, output_tokens: 16}}]}}]
targets:
  - {{name: main, url: '{}', dedicated: true, interval: 21s}}
  - {{name: other, url: '{}', dedicated: true, scale: 0.05, revision: r{}}}",
            server.url(),
            other.url(),
            turn / 4
        )
    };
    let (exporter, start, mut readings) = (Exporter::start(&config(0)).await, Instant::now(), Vec::new());
    let process = exporter.process.child.id();
    exporter.runs(2).await;
    for turn in (0..).take_while(|_| start.elapsed().as_secs() < minutes * 60) {
        server.set_faults(Profile::from_yaml(FAULTS[turn % FAULTS.len()]).unwrap().faults).unwrap();
        exporter.desk.write("c.yaml", &if turn % 5 == 4 { "broken: [".into() } else { config(turn) });
        signal(&exporter.process, Signal::HUP);
        tokio::time::sleep(Duration::from_secs(10)).await;
        let series = exporter.get("/metrics").await.lines().count();
        readings.push([
            megabytes(process, "VmRSS"),
            fs::read_dir(format!("/proc/{process}/fd")).unwrap().count() as f64,
            series as f64,
        ]);
    }
    server.set_faults(Profile::default().faults).unwrap();

    let quarter = readings.len() / 4;
    for (index, name) in ["MB", "descriptors", "lines of metrics"].into_iter().enumerate() {
        let peak = |part: &[[f64; 3]]| part.iter().map(|reading| reading[index]).fold(0.0, f64::max);
        let (early, late) = (peak(&readings[quarter..2 * quarter]), peak(&readings[3 * quarter..]));
        println!("{name}: at most {early:.1} in the second quarter, {late:.1} in the last");
        assert!(late <= early * 1.1, "{name} grew");
    }
    let agree = async || {
        let count = async |name, label| exporter.sum(name, &["target=\"main\"", label]).await.unwrap() as u64;
        let served = count("requests_total", "\"ok\"").await + count("setup_tokens_total", "output").await;
        let broken =
            count("errors_total", "stream_error").await + count("heartbeats_total", "stream_error").await;
        let (ours, stats) = ([served, broken], server.stats());
        let theirs = [stats.finished_length + stats.finished_stop, stats.finished_error];
        if ours == theirs {
            Ok((ours, count("requests_total", "").await))
        } else {
            Err(format!("{ours:?} against {theirs:?}"))
        }
    };
    let ([served, broken], offered) = wait_until("the counts agree between runs", agree).await;
    println!(
        "{offered} offered in {minutes} minutes; {served} served and {broken} broken streams, as the server counted"
    );
}
