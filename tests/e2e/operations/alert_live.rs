//! From a degrading server to Alertmanager, with every part real but the server.

use std::{
    collections::BTreeMap,
    fs,
    net::SocketAddr,
    process::Command,
    time::{Duration, Instant},
};

use infercanary_sim::Faults;
use serde_json::{Value, json};

use super::{list, prompt_rules};
use crate::support::{
    process::{Process, free_address, tool, wait_until},
    programs::{Exporter, pattern, simulator},
    serve::client,
};

async fn get(url: String) -> Value {
    client().get(url).send().await.unwrap().json().await.unwrap()
}

/// Starts Alertmanager, and a Prometheus with the shipped rules.
async fn watch(exporter: &Exporter, interval: &str) -> (SocketAddr, SocketAddr, [Process; 2]) {
    let folder = &exporter.desk.path("");
    let (manager, prometheus) = (free_address(), free_address());
    let settings = json!({
        "global": {"scrape_interval": interval, "evaluation_interval": interval},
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

    let (manager, prometheus, _processes) = watch(&exporter, "250ms").await;
    let alerts = async || get(format!("http://{manager}/api/v2/alerts")).await;
    wait_until("both tails are within their limits", async || {
        let judged = "infercanary_tail_seconds<infercanary_tail_limit_seconds";
        let answer = get(format!("http://{prometheus}/api/v1/query?query={judged}")).await;
        (list(&answer["data"]["result"]).len() == 2).then_some(()).ok_or(answer.to_string())
    })
    .await;
    let healthy_median = median().await;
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
    let (manager, prometheus, _processes) = watch(&exporter, "250ms").await;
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

#[tokio::test]
#[ignore = "takes up to half an hour of real time; docs/alerts.md has its result"]
async fn with_the_defaults_each_outage_reaches_alertmanager_in_time() {
    let fails = |error_share, error_status| Faults { error_share, error_status, ..Faults::default() };
    let hung =
        Faults { request_stall_share: 1.0, request_stall: Duration::from_secs(600), ..Faults::default() };
    let outages = [
        ("down", fails(0.0, 500), "connect", 180),
        ("hung", hung, "timeout", 180),
        ("crash-loop", fails(1.0, 502), "http_502", 180),
        ("third", fails(1.0 / 3.0, 502), "http_502", 180),
        ("twentieth", fails(0.05, 500), "http_5xx", 1800),
    ];
    let mut servers = BTreeMap::from_iter(
        outages.iter().map(|outage| outage.0).chain(["healthy"]).map(|name| (name, simulator(""))),
    );
    let targets =
        Vec::from_iter(servers.iter().map(|(name, server)| json!({"name": name, "url": server.url()})));
    let exporter = Exporter::start(&json!({"targets": targets}).to_string()).await;
    let (manager, _, _processes) = watch(&exporter, "15s").await;
    tokio::time::sleep(Duration::from_secs(60)).await;
    outages.iter().for_each(|(name, faults, ..)| servers[name].set_faults(*faults).unwrap());
    servers.remove("down");
    let (began, mut pages) = (Instant::now(), BTreeMap::new());
    while pages.len() < outages.len() && began.elapsed().as_secs() < 1800 {
        servers["crash-loop"].set_faults(fails((began.elapsed().as_secs() % 120 < 88).into(), 502)).unwrap();
        let alerts = get(format!("http://{manager}/api/v2/alerts")).await;
        for alert in list(&alerts).iter().filter(|alert| alert["labels"]["severity"] == "critical") {
            let [target, said] = [&alert["labels"]["target"], &alert["annotations"]["description"]]
                .map(|text| text.as_str().unwrap().to_owned());
            pages.entry(target).or_insert((began.elapsed().as_secs(), said));
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    println!("{pages:#?}");
    assert!(!pages.contains_key("healthy"));
    assert!(
        outages
            .iter()
            .all(|(name, _, cause, goal)| pages[*name].0 <= *goal && pages[*name].1.contains(cause))
    );
}
