//! Runs read back from real stores equal the runs that were shown to them.

use std::{
    net::SocketAddr,
    time::{Duration, SystemTime},
};

use infercanary_gate::{
    Error, ErrorKind,
    prometheus::{HISTORY_ROUNDS, Store},
};
use infercanary_judge::REVISION_ROUNDS;
use infercanary_model::{Figure, Summary, config, series::to_samples};
use serde_json::{Value, json};

use crate::support::{
    gauges::{Gauges, lines, round},
    process::{tool, wait_until},
    programs::{Desk, Ran},
    prometheus::{Flavour, Options, Prometheus},
};

pub const DAY: Duration = Duration::from_secs(86_400);

pub fn store(url: &str, matchers: &[(&str, &str)]) -> Store {
    let matchers = matchers.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    Store::new(&url.parse().unwrap(), &config::Prometheus { matchers, ..Default::default() }).unwrap()
}

/// Polls until the store has the run's revision with `count` runs in all.
pub async fn read(store: &Store, like: &Summary, count: usize) -> Vec<Summary> {
    wait_until("the runs are stored", async || {
        match store.runs(&like.target, Some(&like.identity.revision), DAY).await {
            Ok(runs) if runs.len() >= count => Ok(runs),
            Ok(runs) => Err(format!("{} of {count} runs", runs.len())),
            Err(error) if error.is_missing_data() => Err(error.to_string()),
            Err(error) => panic!("{error}"),
        }
    })
    .await
}

fn job(name: &str, address: SocketAddr, labels: Value) -> Value {
    json!({"job_name": name, "static_configs": [{"targets": [address], "labels": labels}]})
}

fn assert_same(flavour: Flavour, read: &[Summary], shown: &[Summary]) {
    if flavour != Flavour::Victoria {
        return assert_eq!(read, shown);
    }
    // VictoriaMetrics keeps about twelve digits.
    let samples = |runs: &[Summary]| runs.iter().flat_map(to_samples).collect::<Vec<_>>();
    assert_eq!(samples(read).len(), samples(shown).len());
    for (read, shown) in samples(read).into_iter().zip(samples(shown)) {
        assert_eq!((&read.name, &read.labels), (&shown.name, &shown.labels));
        assert!((read.value - shown.value).abs() <= 1e-10 * shown.value.abs(), "{read:?} is not {shown:?}");
    }
}

/// An exporter that is scraped twice, as by an HA pair, and restarts; and one in another cluster.
async fn runs_survive(flavour: Flavour) {
    let (ours, theirs) = (Gauges::start().await, Gauges::start().await);
    // `replica`, `model` and `kind` collide with the exporter's own labels.
    let labels =
        |replica| json!({"cluster": "eu \"1\"", "replica": replica, "pod": "p", "model": "m", "kind": "k"});
    let jobs = vec![
        job("a", ours.address, labels("a")),
        job("b", ours.address, labels("b")),
        job("other", theirs.address, json!({"cluster": "us"})),
    ];
    let prometheus = Prometheus::start(Options { flavour, jobs, ..Options::default() }).await;
    let (url, matchers) = (&prometheus.url, [("cluster", "eu \"1\"")]);
    let (target, odd) = ("main", r#"v2"} or {a=~".*\ é"#);
    let foreign = round(target, "v1", "elsewhere", 9);
    theirs.show(&foreign);

    let (polling, mut shown) = (store(url, &matchers), Vec::new());
    for (index, (revision, origin, sequence)) in
        [("v1", "first", 1), ("v1", "first", 2), (odd, "second", 1)].into_iter().enumerate()
    {
        let mut runs = round(target, revision, origin, sequence);
        runs.iter_mut().for_each(|run| run.ended += 1e5 * index as f64);
        runs[0].replicas.entry("pod-0".into()).or_default().set(Figure::OurShare, Some(0.5));
        ours.show(&[runs.clone(), round("preview", "pr", origin, 1)].concat());
        shown.extend(runs.clone());
        assert_same(flavour, &read(&polling, &runs[0], shown.len()).await, &shown);
    }
    assert_same(flavour, &polling.runs(target, None, DAY).await.unwrap(), &shown);
    assert_same(flavour, &polling.runs(target, Some("v1"), DAY).await.unwrap(), &shown[..8]);
    assert_same(flavour, &read(&store(url, &matchers), &shown[11], 12).await, &shown);
    assert_eq!(read(&store(url, &[]), &shown[11], 16).await.len(), 16, "both exporters");

    for (target, revision) in [(target, Some("v3")), ("m.*", None), ("main\"}", None)] {
        let error = polling.runs(target, revision, DAY).await.unwrap_err();
        assert!(matches!(error, Error { kind: ErrorKind::Empty, .. }), "{error}");
    }
}

#[tokio::test]
async fn runs_survive_prometheus_2() {
    runs_survive(Flavour::Two).await;
}

#[tokio::test]
async fn runs_survive_prometheus_3() {
    runs_survive(Flavour::Three).await;
}

#[tokio::test]
async fn runs_survive_victoria_metrics() {
    runs_survive(Flavour::Victoria).await;
}

#[tokio::test]
async fn a_run_with_absent_or_nan_figures_is_missing_data_until_a_scrape_holds_all() {
    let gauges = Gauges::start().await;
    let prometheus = Prometheus::start(Options { targets: vec![gauges.address], ..Options::default() }).await;
    let store = store(&prometheus.url, &[]);
    for (target, value) in [("absent", None), ("nan", Some("NaN"))] {
        let runs = round(target, "v1", "origin", 1);
        gauges.show_edited(&runs, |line| match line.rsplit_once(' ') {
            Some((series, _)) if series.contains("delivery_ratio{pattern=\"burst\"") => {
                Some(format!("{series} {}", value?))
            }
            _ => Some(line),
        });
        let error = wait_until("the run is seen", async || match store.runs(target, None, DAY).await {
            Err(error @ Error { kind: ErrorKind::Incomplete, .. }) => Ok(error),
            Ok(runs) if runs.len() == 4 => panic!("a run was made up"),
            other => Err(format!("{other:?}")),
        })
        .await;
        let message = error.to_string();
        assert!(error.is_missing_data() && message.contains("run 1 of `burst`"), "{message}");
        assert!(
            message.contains(&format!("target=\"{target}\"")) && message.contains("last 1day"),
            "{message}"
        );
        gauges.show(&runs);
        assert_eq!(read(&store, &runs[0], 4).await, runs);
    }
}

/// A Prometheus with so many runs of each of these revisions of `main`, numbered from 1, and one every
/// five minutes until now. It has missed those of the empty revision.
async fn history(revisions: &[(&str, usize)]) -> (Prometheus, Desk) {
    let revisions: Vec<_> = revisions.iter().flat_map(|&(revision, count)| vec![revision; count]).collect();
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - 300 * revisions.len() as u64;
    let (desk, mut run, mut samples) =
        (Desk::new(""), round("main", "", "origin", 1).remove(0), String::new());
    for (sequence, revision) in (1..).zip(revisions).filter(|(_, revision)| !revision.is_empty()) {
        let time = start + 300 * sequence;
        (run.sequence, run.ended, run.identity.revision) = (sequence, time as f64, revision.into());
        samples.extend(lines(&run).iter().map(|line| format!("{line} {time}\n")));
    }
    desk.write("samples", &(samples + "# EOF\n"));
    Ran::of(desk.command(tool("promtool"), "tsdb create-blocks-from openmetrics samples data"))
        .await
        .expect(0);
    (Prometheus::start(Options { data: desk.path("data"), ..Options::default() }).await, desk)
}

/// `gate` on this revision of `main`, whose runs are all alike.
async fn gate(prometheus: &Prometheus, revision: &str) -> Ran {
    let sides = format!("--baseline main@old --candidate main@{revision} --prometheus {}", prometheus.url);
    Desk::new("").infercanary(&format!("gate {sides} --format json")).await
}

#[tokio::test]
async fn a_long_history_is_cut_to_the_latest_rounds_and_the_cut_is_no_gap() {
    let (prometheus, _data) = history(&[("old", HISTORY_ROUNDS + 2), ("new", REVISION_ROUNDS + 3)]).await;
    let (old, new) = (HISTORY_ROUNDS as u64 + 2, REVISION_ROUNDS as u64 + 3);
    let runs = store(&prometheus.url, &[]).runs("main", None, DAY).await.unwrap();
    let expected: Vec<_> = (3..=old).chain(old + 4..=old + new).collect();
    assert_eq!(runs.iter().map(|run| run.sequence).collect::<Vec<_>>(), expected);
    gate(&prometheus, "new").await.expect(0);
}

#[tokio::test]
async fn other_previews_between_two_attempts_are_no_gap_but_an_unscraped_run_is() {
    let attempts = [("whole", 2), ("old", 1), ("holed", 2), ("", 1)];
    let later = [("others", 3 * HISTORY_ROUNDS), ("whole", 1), ("holed", 1)];
    let (prometheus, _data) = history(&[&[("old", 3)], &attempts[..], &later].concat()).await;
    gate(&prometheus, "whole").await.expect(0);
    assert_eq!(gate(&prometheus, "holed").await.expect(3).json()["findings"][0]["kind"], "missing_runs");
}
