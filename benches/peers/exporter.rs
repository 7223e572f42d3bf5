//! What the exporter costs when it is idle, and what a large scrape costs.

use std::time::{Duration, Instant};

use infercanary_model::Metric;
use tokio::time::sleep;

use crate::{
    REPEATS, median,
    server::{Server, Timing},
    support::{programs::Exporter, serve::client},
    usage,
};

const TIMING: Timing = Timing { gap: Duration::from_millis(1), stall_at: None };
const PROTOBUF: &str =
    "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited";
/// The built-in patterns and their shapes, cut short.
const PATTERNS: &str = "
patterns:
  - {name: steady, stages: &short [{duration: 5s, rate: 3}]}
  - {name: burst, stages: *short}
  - {name: uneven-size, stages: *short}
  - {name: spike-to-zero, stages: *short}
";

/// An exporter that has run one round on each of `count` targets.
async fn after_a_round(count: usize, url: &str) -> (Exporter, String) {
    let targets: String = (0..count)
        .map(|number| format!("  - {{name: target-{number}, url: '{url}', interval: 1h}}\n"))
        .collect();
    let config = format!("{PATTERNS}targets:\n{targets}");
    let exporter = Exporter::start(&config).await;
    sleep(Duration::from_secs(21)).await;
    exporter.runs(4 * count).await;
    (exporter, config)
}

async fn scrape(exporter: &Exporter, accept: &str) -> (f64, usize) {
    let start = Instant::now();
    let mut response = client().get(exporter.url("/metrics")).header("accept", accept).send().await.unwrap();
    let mut bytes = 0;
    while let Some(chunk) = response.chunk().await.unwrap() {
        bytes += chunk.len();
    }
    (start.elapsed().as_secs_f64() * 1e3, bytes)
}

pub async fn idle() {
    let (exporter, _) = after_a_round(1, &Server::start(TIMING).url).await;
    let (process, mut shares) = (exporter.process.child.id(), Vec::new());
    for _ in 0..REPEATS {
        let before = usage::cpu_seconds(process).0;
        scrape(&exporter, PROTOBUF).await;
        sleep(Duration::from_secs(15)).await;
        shares.push((usage::cpu_seconds(process).0 - before) / 15.0 * 100.0);
    }
    let mean = shares.iter().sum::<f64>() / REPEATS as f64;
    println!(
        "idle, scraped every 15 s: {mean:.3}% of a core, {:.1} MB",
        crate::support::process::megabytes(process, "VmRSS")
    );
}

pub async fn scrapes() {
    let (exporter, config) = after_a_round(100, &Server::start(TIMING).url).await;
    let page = exporter.get("/metrics").await;
    let own: Vec<_> = page.lines().filter(|line| line.contains("\"target-7\"")).collect();
    let histograms = own.iter().filter(|line| line.contains("_seconds_count{")).count();
    let classic = own
        .iter()
        .filter(|line| {
            ["_seconds_bucket{", "_seconds_sum{", "_seconds_count{"].iter().any(|part| line.contains(part))
        })
        .count();
    println!(
        "series a target: {} with native histograms, {} with classic ones",
        own.len() - classic + histograms,
        own.len()
    );
    for (name, accept) in [("protobuf", PROTOBUF), ("text", "text/plain")] {
        let mut millis = Vec::new();
        for _ in 0..3 * REPEATS {
            millis.push(scrape(&exporter, accept).await.0);
        }
        println!(
            "{name} scrape of 100 targets: {:.1} ms, {:.1} MB",
            median(millis),
            scrape(&exporter, accept).await.1 as f64 / 1e6
        );
    }

    // One more target is measured in turn with and without a scrape every second.
    let (server, mut errors) = (Server::start(TIMING), [Vec::new(), Vec::new()]);
    let busy = "  - {name: busy, arrivals: uniform, stages: [{duration: 5s, rate: 100}], shapes: [{name: s, prompt_tokens: 512, output_tokens: 16}]}\n";
    let config = config
        .replace("1h}", "1h, patterns: [steady, burst, uneven-size, spike-to-zero]}")
        .replace("targets:\n", &format!("{busy}targets:\n"));
    for turn in 0..=2 * REPEATS {
        let target = format!(
            "  - {{name: watched, url: '{}', dedicated: true, interval: 1h, patterns: [busy], revision: r{turn}}}",
            server.url
        );
        exporter.desk.write("c.yaml", &format!("scrape_interval: 1s\n{config}{target}"));
        server.log.lock().unwrap().ttft.clear();
        client().post(exporter.url("/-/reload")).send().await.unwrap().error_for_status().unwrap();
        // The first turn also waits out the round that the changed config starts on the others.
        for _ in 0..if turn == 0 { 25 } else { 6 } {
            let scraped = async {
                if turn % 2 == 1 {
                    scrape(&exporter, PROTOBUF).await;
                }
            };
            tokio::join!(scraped, sleep(Duration::from_secs(1)));
        }
        let run = exporter.runs(401).await.pop().unwrap();
        let mut logged = std::mem::take(&mut server.log.lock().unwrap().ttft);
        logged.sort_by(f64::total_cmp);
        assert_eq!((run.identity.revision, logged.len()), (format!("r{turn}"), 500));
        errors[turn % 2]
            .extend((turn > 0).then(|| (run.shapes["s"][Metric::Ttft].p99.unwrap() - logged[494]) * 1e3));
    }
    let [quiet, scraped] = errors.map(median);
    println!(
        "TTFT p99 error beside them: {quiet:.2} ms unscraped, {scraped:.2} ms with a scrape every second"
    );
    println!(
        "peak memory: {:.0} MB",
        crate::support::process::megabytes(exporter.process.child.id(), "VmHWM")
    );
}
