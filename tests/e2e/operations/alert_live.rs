//! From a degrading server to Alertmanager, with every part real but the server.

use std::{fs, net::SocketAddr, process::Command, time::Duration};

use infercanary_sim::Faults;
use serde_json::{Value, json};

use super::{backfill, lines, list, prompt_rules};
use crate::support::{
    process::{Process, free_address, tool, wait_until},
    programs::{Exporter, pattern, simulator},
    serve::client,
};

async fn get(url: String) -> Value {
    client().get(url).send().await.unwrap().json().await.unwrap()
}

/// Starts Alertmanager, and a Prometheus with the shipped rules.
async fn watch(exporter: &Exporter) -> (SocketAddr, SocketAddr, [Process; 2]) {
    let folder = &exporter.desk.path("");
    let (manager, prometheus) = (free_address(), free_address());
    let settings = json!({
        "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
        "rule_files": prompt_rules(folder),
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager]}]}]},
        "scrape_configs": [{"job_name": "infercanary", "static_configs": [{"targets": [exporter.address]}]}],
    });
    fs::write(folder.join("prometheus.yml"), settings.to_string()).unwrap();
    fs::write(folder.join("alertmanager.yml"), "{route: {receiver: none}, receivers: [{name: none}]}")
        .unwrap();
    let start = async |name: &str, address, flag: &str| {
        let flags = [&format!("--config.file={name}.yml"), &format!("--web.listen-address={address}")];
        let mut command = Command::new(tool(name));
        command.args(flags).args(flag.split(' ')).current_dir(folder);
        let mut process = Process::start(&mut command);
        process.wait_for(&format!("http://{address}/-/ready")).await;
        process
    };
    let alerting = start("alertmanager", manager, "--cluster.listen-address= --storage.path=manager").await;
    let scraping = start("prometheus", prometheus, "--storage.tsdb.path=data").await;
    (manager, prometheus, [alerting, scraping])
}

#[tokio::test]
async fn a_tail_that_degrades_while_the_median_holds_reaches_alertmanager() {
    // So far away that a busy machine's delays are small beside it.
    let healthy = Faults { network_delay: Duration::from_millis(500), ..Faults::default() };
    let server = simulator("sim-seed: 1");
    server.set_faults(healthy).unwrap();
    let config = format!(
        "
        scrape_interval: 250ms
        max_lag: 1m
        answers: false
        targets: [{{name: main, url: '{}', dedicated: true}}]
        patterns:
          - name: steady
            arrivals: uniform
            stages: [{{duration: 500ms, rate: 80}}]
            shapes: [{{name: small, prompt_tokens: 16, output_tokens: 2}}]
            max_in_flight: 100",
        server.url()
    );
    let exporter = Exporter::start(&config).await;
    let median = async || exporter.sum("last_run_latency_seconds", &["\"ttft\"", "p50"]).await.unwrap();

    // What is measured now stands in for yesterday.
    let tails = wait_until("there are tails", async || {
        Some(lines(&exporter, &["infercanary_tail_seconds"]).await)
            .filter(|lines| lines.len() == 2)
            .ok_or("none".into())
    })
    .await;
    let (folder, healthy_median) = (&exporter.desk.path(""), median().await);
    backfill(&folder.join("data"), &tails, 1);

    let (manager, prometheus, _processes) = watch(&exporter).await;
    let alerts = async || get(format!("http://{manager}/api/v2/alerts")).await;

    let judged = "infercanary_tail_seconds<ignoring(job,instance)cell:infercanary_tail_seconds:limit";
    wait_until("both tails are within their limits", async || {
        let answer = get(format!("http://{prometheus}/api/v1/query?query={judged}")).await;
        (list(&answer["data"]["result"]).len() == 2).then_some(()).ok_or(answer.to_string())
    })
    .await;
    assert_eq!(alerts().await, json!([]));

    let degraded = Faults { request_stall_share: 0.2, request_stall: Duration::from_secs(1), ..healthy };
    server.set_faults(degraded).unwrap();
    let alert =
        wait_until("an alert arrives", async || alerts().await.get(0).cloned().ok_or("none".into())).await;
    assert_eq!(
        alert["labels"],
        json!({"alertname": "InfercanaryTailRegressed", "severity": "warning", "target": "main"})
    );
    assert!(
        alert["annotations"]["description"].as_str().unwrap().contains("p95 of steady/small at"),
        "{alert}"
    );
    assert!(median().await < healthy_median * 1.35, "the median did not hold");
}

#[tokio::test]
async fn replies_that_turn_to_junk_reach_alertmanager() {
    let server = simulator("sim-step-ms: 0.2\nsim-request-ms: 0");
    let settings = "scrape_interval: 250ms\nmax_lag: 1m\nanswers: {interval: 1s}";
    let target = format!(
        "targets: [{{name: main, url: '{}', interval: 1s, token_budget: 100000000000}}]",
        server.url()
    );
    let exporter = Exporter::start(&format!("{settings}\n{}{target}", pattern(10, 200, ""))).await;
    let (manager, prometheus, _processes) = watch(&exporter).await;
    let alerts = async || get(format!("http://{manager}/api/v2/alerts")).await;
    wait_until("all answers are sound", async || {
        let answer =
            get(format!("http://{prometheus}/api/v1/query?query=infercanary_answers_sound_ratio==1")).await;
        (list(&answer["data"]["result"]).len() == 1).then_some(()).ok_or(answer.to_string())
    })
    .await;
    assert_eq!(alerts().await, json!([]));

    server.set_faults(Faults { junk_share: 1.0, ..Faults::default() }).unwrap();
    let alert = wait_until("an alert arrives", async || {
        let all = alerts().await;
        list(&all)
            .iter()
            .find(|alert| alert["labels"]["severity"] == "critical")
            .cloned()
            .ok_or(all.to_string())
    })
    .await;
    assert_eq!(
        alert["labels"],
        json!({"alertname": "InfercanaryAnswersBroken", "severity": "critical", "target": "main"})
    );
    assert!(
        exporter.get("/api/v1/answers").await.contains("!!!!")
            && exporter.runs(1).await[0].delivery == Some(1.0)
    );
}
