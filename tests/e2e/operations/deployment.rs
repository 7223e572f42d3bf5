//! The chart and the Compose file, as far as they can be tried without a cluster or a container engine.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use super::{dashboards, list, output, rules, rules_of, shipped, yaml};
use crate::support::{
    process::{Process, free_address, tool, wait_until},
    programs::{EXPORTER, get, simulator},
};

const CHART: &str = "deploy/helm/infercanary";

/// The objects of a release with these values, which must pass `helm lint`.
fn render(values: &Value) -> Vec<Value> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, values.to_string()).unwrap();
    let helm = |arguments: [&str; 2]| {
        output(
            Command::new(tool("helm")).args(arguments).arg(shipped(CHART)).arg("--values").arg(file.path()),
        )
    };
    helm(["lint", "--strict"]);
    serde_saphyr::from_multiple(&helm(["template", "canary"])).unwrap()
}

fn find<'a>(objects: &'a [Value], kind: &str, suffix: &str) -> &'a Value {
    let name = format!("canary-infercanary{suffix}");
    objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).expect(kind)
}

fn selects(selector: &Value, labels: &Value) -> bool {
    selector.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value)
}

/// Starts a pod's container as the first replica, with its mounts under `root`, and waits for its probes.
async fn start(pod: &Value, root: &Path) -> (Process, String) {
    let container = &pod["containers"][0];
    let mut command = Command::new(EXPORTER);
    for argument in list(&container["args"]).iter().map(|argument| argument.as_str().unwrap()) {
        let argument = argument.replace("$(POD_INDEX)", "0").replace("=/", &format!("={}/", root.display()));
        // The peers' names resolve only in a cluster, so they become a loopback port where nothing listens.
        let peers = format!("--shard.peers=http://127.0.0.{{index}}:{}", free_address().port());
        command.arg(if argument.starts_with("--shard.peers=") { peers } else { argument });
    }
    let port = &container["ports"][0];
    assert!(
        command
            .get_args()
            .any(|argument| *argument == *format!("--web.listen-address=:{}", port["containerPort"]))
    );
    let (mut process, url) =
        (Process::start(&mut command), format!("http://127.0.0.1:{}", port["containerPort"]));
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"].map(|probe| &container[probe]["httpGet"])
    {
        assert_eq!(probe["port"], port["name"]);
        process.wait_for(&format!("{url}{}", probe["path"].as_str().unwrap())).await;
    }
    (process, url)
}

#[tokio::test]
async fn the_rendered_pods_start_answer_their_probes_and_use_an_existing_secret() {
    let (server, root) = (simulator("api-key: sesame"), tempfile::tempdir().unwrap());
    let objects = render(&json!({
        "port": free_address().port(),
        "gpu": {"enabled": true},
        "existingSecrets": ["vllm"],
        "files": {"trace.csv": "time,prompt_tokens,output_tokens\n0,16,2\n0.1,16,2\n"},
        "config": {
            "max_lag": "1m",
            "targets": [{
                "name": "main", "url": server.url(), "token_budget": 50_000_000,
                "http": {"api_key": {"file": "../secrets/vllm/key"}},
            }],
            "patterns": [{"name": "replay", "trace": {"file": "trace.csv"}}],
        },
    }));
    let pod = &find(&objects, "StatefulSet", "")["spec"]["template"]["spec"];
    for (mount, volume) in list(&pod["containers"][0]["volumeMounts"]).iter().zip(list(&pod["volumes"])) {
        assert_eq!(mount["name"], volume["name"]);
        let folder = root.path().join(&mount["mountPath"].as_str().unwrap()[1..]);
        fs::create_dir_all(&folder).unwrap();
        let secret = json!({"key": "sesame"});
        let data = if volume["secret"]["secretName"] == "vllm" {
            &secret
        } else {
            &find(&objects, "ConfigMap", "")["data"]
        };
        for (name, text) in data.as_object().unwrap() {
            fs::write(folder.join(name), text.as_str().unwrap()).unwrap();
        }
    }
    let (exporter, url) = start(pod, root.path()).await;
    wait_until("a run is served", async || {
        let runs = get(&format!("{url}/api/v1/runs")).await;
        runs.contains("\"ok\":2").then_some(()).ok_or(runs)
    })
    .await;
    drop(exporter);

    // It shares the replicas' job, where it must not pass for one of them.
    let (_gpus, url) =
        start(&find(&objects, "DaemonSet", "-gpu")["spec"]["template"]["spec"], root.path()).await;
    assert!(!get(&format!("{url}/metrics")).await.contains("infercanary_shards"));
}

#[test]
fn the_objects_select_each_other_and_hold_the_shipped_files() {
    let objects = render(&json!({
        "replicas": 3,
        "gpu": {"enabled": true},
        "config": {"targets": [{"name": "main", "url": "http://vllm:8000"}]},
        "serviceMonitor": {"scrapeNativeHistograms": null},
        "prometheusRule": {"disabled": ["InfercanaryGpuLost"]},
    }));
    let (set, pods) = (&find(&objects, "StatefulSet", "")["spec"], find(&objects, "Service", "-pods"));
    for workload in [set, &find(&objects, "DaemonSet", "-gpu")["spec"]] {
        let labels = &workload["template"]["metadata"]["labels"];
        assert!(
            selects(&workload["selector"]["matchLabels"], labels)
                && selects(&pods["spec"]["selector"], labels)
        );
    }
    assert_eq!(set["serviceName"], pods["metadata"]["name"]);
    assert!(
        list(&set["template"]["spec"]["containers"][0]["args"]).contains(&"--shard=$(POD_INDEX)/3".into())
    );

    // A second Service under the monitor would have the first replica scraped twice.
    let monitor = &find(&objects, "ServiceMonitor", "")["spec"];
    let scraped = objects
        .iter()
        .filter(|object| selects(&monitor["selector"]["matchLabels"], &object["metadata"]["labels"]));
    assert_eq!(scraped.collect::<Vec<_>>(), [pods]);
    assert_eq!(monitor["endpoints"][0]["port"], pods["spec"]["ports"][0]["name"]);
    assert_eq!(monitor["scrapeProtocols"][0], "PrometheusProto");
    assert_eq!(monitor.get("scrapeNativeHistograms"), None);

    let kept: Vec<_> = rules().into_iter().filter(|rule| rule["alert"] != "InfercanaryGpuLost").collect();
    assert_eq!(rules_of(&find(&objects, "PrometheusRule", "")["spec"]), kept);
    let maps = objects.iter().filter(|object| object["metadata"]["labels"]["grafana_dashboard"] == "1");
    let texts = maps.flat_map(|map| map["data"].as_object().unwrap().values());
    let held: Vec<Value> = texts.map(|text| serde_json::from_str(text.as_str().unwrap()).unwrap()).collect();
    assert_eq!(held, dashboards());
}

#[test]
fn the_default_values_render_without_a_pod_that_could_not_start() {
    assert!(render(&json!({})).iter().all(|object| object["kind"] != "StatefulSet"));
    assert_eq!(yaml(&shipped(CHART).join("Chart.yaml"))["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_compose_file_mounts_files_that_their_programs_accept() {
    let folder = shipped("deploy/compose");
    let compose = yaml(&folder.join("compose.yaml"));
    let mounts =
        compose["services"].as_object().unwrap().values().flat_map(|service| list(&service["volumes"]));
    for source in
        mounts.filter_map(|mount| mount.as_str()?.split(':').next()).filter(|path| path.starts_with('.'))
    {
        assert!(folder.join(source).exists(), "{source}");
    }
    output(Command::new(EXPORTER).args(["--config.check", "--config.file=config.yaml"]).current_dir(&folder));
    output(Command::new(tool("promtool")).args(["check", "config", "prometheus.yml"]).current_dir(&folder));
}
