//! Us and our peers, in turn, against one loopback server with known timing. Linux only.
//!
//! `cargo bench --bench peers -- [PART]..` runs the named parts, or all. `docs/performance.md` says
//! how to name the peers, and holds the results.
#![allow(clippy::unwrap_used)]

mod clients;
mod exporter;
mod server;
mod usage;
mod waits;

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/e2e/support"]
mod support {
    pub mod process;
    pub mod programs;
    pub mod serve;
}

use std::time::Duration;

use clients::{Client, Load, Measured};
use server::Timing;

const REPEATS: usize = 5;
const TIMING: Timing = Timing { gap: Duration::from_millis(10), stall_at: None };
const USUAL: Load =
    Load { rate: 200, requests: 2000, prompt_tokens: 512, cap: None, timing: TIMING, one_core: false };
const ALL: [Client; 3] = [Client::Ours, Client::VllmRs, Client::AiPerf];

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Measures the clients in turn, and prints the median of each figure.
async fn compare(title: &str, clients: &[Client], load: Load, repeats: usize) {
    let mut results = Vec::new();
    for client in clients.iter().filter(|client| client.program().is_some()) {
        // The peers' start-up is left out of their CPU. Ours is not.
        let start_up = match client {
            Client::Ours => 0.0,
            peer => peer.measure(Load { requests: 2, ..load }).await.cpu_seconds,
        };
        results.push((*client, start_up, Vec::new()));
    }
    for _ in 0..repeats {
        for (client, _, runs) in &mut results {
            runs.push(client.measure(load).await);
        }
    }
    println!("{title}, median of {repeats}");
    for (client, start_up, runs) in results {
        let of = |figure: &dyn Fn(&Measured) -> f64| median(runs.iter().map(figure).collect());
        let error = |index: usize| of(&|run| (run.reported[index] - run.logged[index]) * 1e3);
        let ours: Vec<_> = runs.iter().filter_map(|run| run.summary.as_ref()).collect();
        print!(
            "  {client:?}: {:.2} us a token, ",
            of(&|run| (run.cpu_seconds - start_up) * 1e6 / run.tokens as f64)
        );
        print!("{:.1} MB, {} streams, ", of(&|run| run.peak_megabytes), of(&|run| run.peak_streams as f64));
        print!("TTFT error {:+.2}/{:+.2} ms, ", error(0), error(1));
        print!(
            "p99 {:.0} ms reported, {:.0} ms logged",
            of(&|run| run.reported[1] * 1e3),
            of(&|run| run.logged[1] * 1e3)
        );
        match ours.last() {
            Some(last) => println!(
                ", {} valid, {} dropped",
                ours.iter().filter(|run| run.valid).count(),
                last.outcomes.dropped
            ),
            None => println!(),
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    infercanary_io::raise_open_file_limit();
    let parts: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    let slow = Load { rate: 20, requests: 400, ..USUAL };
    let stalled = Load { requests: 600, timing: Timing { stall_at: Some(200), ..TIMING }, ..slow };
    let streams = Timing { gap: Duration::from_millis(100), ..TIMING };
    for (part, clients, load, repeats) in [
        ("usual", &ALL[..], USUAL, REPEATS),
        ("slow", &ALL[..2], Load { requests: 200, ..slow }, REPEATS),
        ("tenfold", &ALL[..1], Load { requests: 20_000, ..USUAL }, 1),
        ("long-prompts", &ALL[..1], Load { prompt_tokens: 100_000, requests: 200, ..slow }, 1),
        (
            "streams",
            &ALL[..1],
            Load { rate: 800, requests: 16_000, timing: streams, one_core: true, ..USUAL },
            REPEATS,
        ),
        ("stall", &ALL[..], Load { cap: Some(30), ..stalled }, 1),
        ("stall-uncapped", &ALL[..1], stalled, 1),
    ] {
        if wanted(part) {
            compare(part, clients, load, repeats).await;
        }
    }
    if wanted("idle") {
        exporter::idle().await;
    }
    if wanted("scrape") {
        exporter::scrapes().await;
    }
    if wanted("waits") {
        waits::all();
    }
}
