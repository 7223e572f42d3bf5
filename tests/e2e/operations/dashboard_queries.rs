//! Every variable, panel, annotation and rule, on real Prometheus servers that scrape the real exporter.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    process::Command,
    time::{Duration, SystemTime},
};

use infercanary_sim::Faults;
use serde_json::Value;

use super::{dashboards, list, output, prompt_rules, rules};
use crate::support::{
    process::{tool, wait_until},
    programs::{Exporter, simulator},
    prometheus::{Flavour, Options, Prometheus},
    serve::client,
};

fn config(main: &str, other: &str, revision: &str) -> String {
    format!(
        "
        scrape_interval: 250ms
        max_lag: 1m
        heartbeat: 100ms
        targets:
          - {{name: main, url: '{main}', interval: 0s, token_budget: 100000000000, busy_at: 1000, gpus: {{url: '{main}/gpu/metrics'}}, price_per_hour: 2}}
          - {{name: other, url: '{other}', dedicated: true, sleeps: {{after: 1s}}, revision: {revision}}}
        patterns:
          - name: steady
            stages: [{{duration: 500ms, rate: 60}}]
            shapes: [{{name: small, prompt_tokens: 40, output_tokens: 8, conversation: {{turns: 2, new_tokens: 4}}}}]
            max_in_flight: 100
        objectives: [{{measure: ttft_p95, under: 500ms}}]"
    )
}

/// The data of an answer of the API. An error in the query fails the test at once.
async fn ask(store: &Prometheus, path: &str, form: &[(&str, &str)]) -> Value {
    let request = client().get(format!("{}/api/v1/{path}", store.url)).query(form);
    let mut answer: Value = request.send().await.unwrap().json().await.unwrap();
    assert_eq!(answer["status"], "success", "{form:?}: {answer}");
    answer["data"].take()
}

/// A dashboard's variables, by how a query writes them.
struct Variables(BTreeMap<String, String>);

impl Variables {
    /// As Grafana sets them when the dashboard is opened.
    async fn of(dashboard: &Value, store: &Prometheus) -> Self {
        let builtin = [("$__interval", "2s"), ("$__rate_interval", "10s"), ("$__range", "5m")];
        let mut set = Self(builtin.map(|(name, value)| (name.into(), value.into())).into());
        for variable in list(&dashboard["templating"]["list"]) {
            let text = |pointer| variable.pointer(pointer).and_then(Value::as_str).map(String::from);
            let (name, query) = (text("/name").unwrap(), set.fill(&text("/query").unwrap()));
            let mut chosen = text("/current/value");
            if variable["type"] == "query" {
                let arguments = query.strip_prefix("label_values(").unwrap().strip_suffix(')').unwrap();
                let (selector, label) = arguments.rsplit_once(", ").unwrap();
                let first = wait_until(&query, async || {
                    let values = ask(store, &format!("label/{label}/values"), &[("match[]", selector)]).await;
                    values[0].as_str().map(String::from).ok_or("no values".into())
                });
                chosen = Some(text("/allValue").unwrap_or(first.await));
            }
            set.0.extend(chosen.map(|value| (format!("${name}"), value)));
            set.0.extend(text("/current/text").map(|text| (format!("${{{name}:text}}"), text)));
        }
        set
    }

    fn fill(&self, query: &str) -> String {
        self.0.iter().fold(query.into(), |query: String, (name, value)| query.replace(name, value))
    }
}

/// Waits until a query has a number or a histogram with buckets, at some time since `start`.
async fn has_data(store: &Prometheus, query: &str, instant: bool, start: u64) {
    wait_until(query, async || {
        let [start, end] = [start, now()].map(|time| time.to_string());
        let form = [("query", query), ("start", &start), ("end", &end), ("step", "2")];
        let data = ask(store, if instant { "query" } else { "query_range" }, &form).await;
        let has_number = |series: &Value| {
            let mut samples = list(&series["values"]).iter().chain(series.get("value"));
            samples.any(|sample| sample[1].as_str().unwrap().parse::<f64>().unwrap().is_finite())
                || list(&series["histograms"]).iter().any(|sample| sample[1]["buckets"].is_array())
        };
        list(&data["result"]).iter().any(has_number).then_some(()).ok_or(format!("{}: {data}", store.url))
    })
    .await;
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// The panel and annotation queries of a dashboard.
fn queries(dashboard: &Value) -> impl Iterator<Item = &Value> {
    let panels = list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"]));
    panels.chain(list(&dashboard["annotations"]["list"]))
}

#[tokio::test]
async fn every_query_and_rule_has_data_on_prometheus_2_and_3_with_and_without_native_histograms() {
    let (main, other) = (simulator("sim-error-share: 0.05"), simulator("sim-seed: 1"));
    let exporter = Exporter::start(&config(&main.url(), &other.url(), "one")).await;
    let (folder, start) = (&exporter.desk.path(""), now());
    let mut stores = Vec::new();
    for flavour in [Flavour::Two, Flavour::Three] {
        for native_histograms in [true, false] {
            let data = folder.join(format!("data{}", stores.len()));
            let options = Options {
                flavour,
                native_histograms,
                data,
                targets: vec![exporter.address],
                interval: Duration::from_secs(1),
                rule_files: prompt_rules(folder),
                ..Options::default()
            };
            stores.push((Prometheus::start(options).await, native_histograms));
        }
    }
    for (store, native) in &stores {
        has_data(store, r#"infercanary_last_run_info{revision="one"} offset 3s"#, true, start).await;
        assert_eq!(store.query("infercanary_tpot_seconds_bucket").await.is_empty(), *native);
    }
    // A longer tail, so that there is an alert to show.
    exporter.until("tail_limit_seconds", &["main"], |_| true).await;
    let request_stall = Duration::from_millis(500);
    main.set_faults(Faults {
        error_share: 0.05,
        request_stall_share: 0.5,
        request_stall,
        ..Faults::default()
    })
    .unwrap();
    exporter.desk.write("c.yaml", &config(&main.url(), &other.url(), "two"));
    client().post(exporter.url("/-/reload")).send().await.unwrap().error_for_status().unwrap();

    let (dashboards, rules, mut stored) = (dashboards(), rules(), BTreeSet::new());
    for (store, _) in &stores {
        for dashboard in &dashboards {
            let mut variables = Variables::of(dashboard, store).await;
            for query in queries(dashboard) {
                // Only `other` changes its revision, and only `main` has GPUs and errors.
                let target = if query["name"] == "Revision changes" { "other" } else { "main" };
                variables.0.entry("$target".into()).and_modify(|chosen| {
                    *chosen = if chosen == ".+" { ".+" } else { target }.into();
                });
                has_data(
                    store,
                    &variables.fill(query["expr"].as_str().unwrap()),
                    query["instant"] == true,
                    start,
                )
                .await;
            }
        }
        for rule in rules.iter().filter(|rule| rule["record"].is_string()) {
            has_data(store, rule["expr"].as_str().unwrap(), false, start).await;
        }
        let groups = ask(store, "rules", &[]).await;
        let loaded: Vec<_> = list(&groups["groups"]).iter().flat_map(|group| list(&group["rules"])).collect();
        assert_eq!(loaded.len(), rules.len());
        loaded.iter().for_each(|rule| assert_eq!(rule["health"], "ok", "{rule}"));
        let names = ask(store, "label/__name__/values", &[]).await;
        stored.extend(list(&names).iter().map(|name| name.as_str().unwrap().to_string()));
    }

    // A silent alert, or the unused side of an `or`, would hide a misspelt name.
    for query in dashboards.iter().flat_map(queries).chain(&rules) {
        let words =
            query["expr"].as_str().unwrap().split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
        for name in words.filter(|word| word.contains("infercanary_")) {
            // This machine's GPUs need NVML. The same code writes a target's.
            assert!(stored.contains(&name.replace("infercanary_gpu_", "infercanary_target_gpu_")), "{name}");
        }
    }

    exporter.desk.write("page", &exporter.get("/metrics").await);
    output(
        Command::new(tool("promtool"))
            .args(["check", "metrics"])
            .stdin(fs::File::open(folder.join("page")).unwrap()),
    );
}
