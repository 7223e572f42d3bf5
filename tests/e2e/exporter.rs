//! The exporter as a service.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU16, Ordering},
    },
    time::Duration,
};

use infercanary_model::{Invalid, Metric};
use infercanary_sim::{Profile, Server};
use rustix::process::Signal;
use tokio::sync::watch;

use crate::support::{
    mock::{self, Mock, Request},
    process::{free_address, wait_for, wait_until},
    programs::{Desk, EXPORTER, Exporter, PATIENT, Ran, exit_code, pattern, signal, simulator},
    serve::{client, raw_client},
};

const OK: &str = r#"outcome="ok""#;

fn one_target(url: &str, keys: &str) -> String {
    format!("targets: [{{name: t, url: '{url}', {keys}}}]\n")
}

#[tokio::test]
async fn series_start_at_zero_and_a_scrape_never_waits_for_a_slow_reply() {
    let (release, released) = watch::channel(false);
    let mock = Mock::start(move |request, socket| {
        let mut released = released.clone();
        Box::pin(async move {
            let _ = released.wait_for(|released| *released || request.is_setup()).await.map(drop);
            mock::write(request.served(), socket).await
        })
    })
    .await;
    let exporter =
        Exporter::start(&format!("{PATIENT}{}{}", one_target(&mock.url, ""), pattern(1, 100, ""))).await;
    exporter.until("in_flight", &[], |requests| requests == 1.0).await;
    for (name, labels) in
        [("requests_total", [OK]), ("ttft_seconds_count", [r#"served="false""#]), ("errors_total", ["reset"])]
    {
        assert_eq!(exporter.sum(name, &labels).await, Some(0.0), "{name}");
    }
    assert_eq!(exporter.sum("last_run_sequence", &[]).await, None);
    assert!(
        exporter.get("/-/healthy").await.contains("Healthy")
            && exporter.get("/-/ready").await.contains("Ready")
    );
    release.send_replace(true);
    assert_eq!(exporter.runs(1).await[0].outcomes.ok, 1);
    assert_eq!(exporter.sum("e2e_seconds_count", &[r#"served="true""#]).await, Some(1.0));
    assert_eq!(exporter.process.log().matches("no local GPU is read").count(), 1);
}

#[tokio::test]
async fn it_outlives_a_dead_target_reports_it_and_recovers() {
    let (address, healthy) = (free_address(), simulator(""));
    let targets = format!(
        "targets: [{{name: '<b>dead', url: 'http://{address}', interval: 0s}}, {{name: well, url: '{}'}}]\n",
        healthy.url()
    );
    let exporter = Exporter::start(&format!("{PATIENT}{targets}{}", pattern(5, 200, ""))).await;
    exporter.until("errors_total", &["dead", "connect"], |errors| errors >= 5.0).await;
    exporter.until("requests_total", &["well", OK], |served| served == 5.0).await;
    assert_eq!(
        (exporter.sum("target_up", &["dead"]).await, exporter.sum("target_up", &["well"]).await),
        (Some(0.0), Some(1.0))
    );
    let page = exporter.get("/").await;
    assert!(
        page.contains("&lt;b&gt;dead") && page.contains("cannot reach") && page.contains("100% of 5"),
        "{page}"
    );

    let _revived = Server::start(Profile::default(), address).unwrap();
    exporter.until("last_run_delivery_ratio", &["dead"], |delivery| delivery == 1.0).await;
    exporter.until("target_up", &["dead"], |up| up == 1.0).await;
    assert_eq!(exporter.process.log().matches("cannot reach").count(), 1);
}

#[tokio::test]
async fn a_summary_stays_up_for_two_scrape_intervals_however_short_its_run() {
    let server = simulator("");
    let config = format!(
        "max_lag: 60s\nscrape_interval: 500ms\n{}{}",
        one_target(&server.url(), "dedicated: true"),
        pattern(1, 10, "")
    );
    let exporter = Exporter::start(&config).await;
    let first = exporter.runs(1).await.remove(0);
    exporter.until("last_run_sequence", &[], |sequence| sequence >= first.sequence as f64 + 2.0).await;
    let later = exporter.runs(1).await.remove(0);
    assert!(
        later.ended - first.ended >= (later.sequence - first.sequence) as f64 * 0.99,
        "{first:?} {later:?}"
    );
    assert_eq!(u64::from(later.seed), (later.sequence - 1) % 10);
}

#[tokio::test]
async fn a_bad_reload_keeps_the_old_config_a_good_one_keeps_the_runs_and_a_stop_is_clean() {
    let server = simulator("");
    let config = |keys: &str| format!("{PATIENT}{}{}", one_target(&server.url(), keys), pattern(2, 100, ""));
    let mut exporter = Exporter::start(&config("revision: one")).await;
    let first = exporter.runs(1).await;

    exporter.desk.write("c.yaml", "targetz: []");
    let reload = client().post(exporter.url("/-/reload")).send().await.unwrap();
    assert!(reload.status() == 500 && reload.text().await.unwrap().contains("targetz"));
    assert_eq!(
        (exporter.sum("config_last_reload_successful", &[]).await, exporter.runs(1).await),
        (Some(0.0), first)
    );

    exporter.desk.write("c.yaml", &config("revision: two"));
    signal(&exporter.process, Signal::HUP);
    exporter.until("last_run_info", &[r#"revision="two""#], |_| true).await;
    assert_eq!(exporter.sum("config_last_reload_successful", &[]).await, Some(1.0));
    assert_eq!((exporter.sum("requests_total", &[OK]).await, exporter.runs(1).await[0].seed), (Some(4.0), 1));

    // A run that a reload cuts short is never published.
    exporter.desk.write("c.yaml", &config("revision: cut").replace("100ms, rate", "1h, rate"));
    signal(&exporter.process, Signal::HUP);
    exporter.until("pattern_running", &[], |running| running == 1.0).await;
    exporter.desk.write("c.yaml", &config("revision: three"));
    signal(&exporter.process, Signal::HUP);
    let mut revisions = BTreeSet::new();
    wait_until("the next run is published", async || {
        revisions.insert(exporter.runs(1).await.remove(0).identity.revision);
        revisions.contains("three").then_some(()).ok_or(String::new())
    })
    .await;
    assert!(!revisions.contains("cut"));

    signal(&exporter.process, Signal::TERM);
    assert_eq!(exit_code(&mut exporter.process).await, Some(0));
}

#[tokio::test]
async fn the_config_check_says_what_a_day_costs_and_sends_nothing() {
    let mock = Mock::answering(mock::Request::served).await;
    let check = async |keys: &str| {
        Ran::of(
            Desk::new(&one_target(&mock.url, keys)).command(EXPORTER, "--config.file c.yaml --config.check"),
        )
        .await
    };
    let said = check("").await.expect(0).stdout;
    let tokens: f64 =
        said.split(" tokens a day").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    assert!((30e6..45e6).contains(&tokens) && said.contains("token_budget: 50000000"), "{said}");
    assert!(check("token_budget: 1000000").await.expect(0).stdout.contains("1000000 tokens a day"));
    check("token_budget: 1000").await.refused("over the `token_budget` of 1000");
    check("http: {api_key: {env: UNSET}}").await.refused("UNSET should hold a secret");
    assert!(mock.requests().is_empty());
}

#[tokio::test]
async fn a_spent_budget_stops_traffic_and_a_reload_does_not_refill_it() {
    let server = simulator("");
    let config = |revision| {
        let keys = format!("interval: 0s, token_budget: 4500, revision: {revision}");
        format!("{PATIENT}{}{}", one_target(&server.url(), &keys), pattern(5, 50, ""))
    };
    let exporter = Exporter::start(&config("a")).await;
    for revision in ["a", "b"] {
        exporter.desk.write("c.yaml", &config(revision));
        client().post(exporter.url("/-/reload")).send().await.unwrap().error_for_status().unwrap();
        exporter.until("target_activity", &["over_budget"], |waiting| waiting == 1.0).await;
        assert_eq!(exporter.sum("tokens_total", &[]).await, Some(440.0));
    }
}

#[tokio::test]
async fn a_429_makes_it_hold_back_to_a_trickle_that_still_shows_an_outage() {
    let down = Arc::new(AtomicBool::new(false));
    let is_down = down.clone();
    let mock = Mock::answering(move |request| match request.is_setup() {
        true => request.served(),
        false => mock::reply(if is_down.load(Ordering::Relaxed) { 500 } else { 429 }, ""),
    })
    .await;
    let exporter = Exporter::start(&format!(
        "{PATIENT}{}{}",
        one_target(&mock.url, "interval: 0s"),
        pattern(10, 300, "")
    ))
    .await;
    exporter.until("last_run_sequence", &[], |sequence| sequence >= 2.0).await;
    down.store(true, Ordering::Relaxed);
    exporter.until("last_run_errors", &["http_5xx"], |errors| errors == 1.0).await;
    let run = exporter.runs(1).await.remove(0);
    assert_eq!((run.offered, run.held_back, run.outcomes.dropped, run.delivery), (1, 9, 0, Some(0.0)));
    assert_eq!(exporter.sum("target_up", &[]).await, Some(0.0));
}

#[tokio::test]
async fn a_sleeping_server_falls_asleep_and_its_cold_start_is_measured_apart() {
    let server = simulator("sim-sleep-after: 1s\nsim-cold-start: 6s");
    let target = one_target(&server.url(), "interval: 0s, sleeps: {after: 1s, timeout: 1m}");
    let exporter = Exporter::start(&format!("{PATIENT}{target}{}", pattern(3, 100, "timeout: 5s"))).await;
    exporter.runs(1).await;
    wait_for("it sleeps", || server.is_asleep()).await;
    assert_eq!(exporter.sum("target_up", &[]).await, Some(1.0));
    let seconds = exporter.until("last_cold_start_seconds", &[], |_| true).await;
    println!("a cold start of 6 s was reported as {seconds} s");
    assert!((6.0..60.0).contains(&seconds));
    exporter.until("last_run_sequence", &[], |sequence| sequence >= 2.0).await;
    assert_eq!(
        exporter.runs(1).await[0].delivery,
        Some(1.0),
        "the run's own timeout is shorter than the cold start"
    );
}

#[tokio::test]
async fn a_pause_makes_its_run_invalid_and_stays_out_of_the_live_series() {
    let server = simulator("");
    let target = one_target(&server.url(), "dedicated: true");
    let exporter = Exporter::start(&format!("max_lag: 1s\n{target}{}", pattern(40, 4000, ""))).await;
    exporter.until("requests_total", &[OK], |served| served > 0.0).await;
    signal(&exporter.process, Signal::STOP);
    tokio::time::sleep(Duration::from_secs(3)).await;
    signal(&exporter.process, Signal::CONT);
    let run = exporter.runs(1).await.remove(0);
    assert_eq!((run.valid, run.invalid_reason, run.offered), (false, Some(Invalid::ClientLate), 40));
    assert!(run.shapes["s"][Metric::Ttft].p99 > Some(2.5));
    assert_eq!(exporter.sum("runs_total", &["client_late"]).await, Some(1.0));
    let served = [r#"served="true""#, r#"le="+Inf""#];
    let timed = exporter.sum("ttft_seconds_bucket", &served).await.unwrap();
    assert_eq!(exporter.sum("distorted_requests_total", &[]).await, Some(40.0 - timed));
    assert!(exporter.sum("ttft_seconds_sum", &served[..1]).await < Some(timed));
}

#[tokio::test]
async fn the_control_endpoint_is_off_without_a_token() {
    let exporter =
        Exporter::start(&one_target("http://127.0.0.1:{pr}", "dedicated: true, on_demand: true")).await;
    let claim =
        client().put(exporter.url("/api/v1/leases/t")).bearer_auth("").body("{}").send().await.unwrap();
    assert_eq!(claim.status(), 403);
}

#[tokio::test]
async fn heartbeats_go_on_between_rounds_and_past_hung_ones_and_say_what_fails() {
    let status = Arc::new(AtomicU16::new(200));
    let shared = status.clone();
    let mock = Mock::start(move |request, socket| match shared.load(Ordering::Relaxed) {
        0 => Box::pin(async move {
            std::future::pending::<()>().await;
            Ok(Some(socket))
        }),
        200 => mock::write(request.served(), socket),
        status => mock::write(mock::reply(status, ""), socket),
    })
    .await;
    let settings = PATIENT.replace("heartbeat: 0s", "heartbeat: 20ms");
    let target = format!("targets: [{{name: t, url: '{}', token_budget: 100000000000}}]", mock.url);
    let exporter = Exporter::start(&format!("{settings}{target}\n{}", pattern(1, 10, ""))).await;
    exporter.runs(1).await;
    for (code, result, up) in [(502, "http_502", 0.0), (200, r#""ok""#, 1.0), (401, "refused_key", 0.0)] {
        status.store(code, Ordering::Relaxed);
        let before = exporter.sum("heartbeats_total", &[result]).await.unwrap();
        exporter.until("heartbeats_total", &[result], |count| count > before + 3.0).await;
        assert_eq!(exporter.sum("target_up", &[]).await, Some(up));
    }
    status.store(0, Ordering::Relaxed);
    let before = mock.requests().len();
    wait_until("more are sent", async || {
        (mock.requests().len() > before + 10).then_some(()).ok_or(String::new())
    })
    .await;
}

#[tokio::test]
async fn a_spent_budget_outlives_a_crash_and_its_target_is_still_watched() {
    let mock = Mock::answering(Request::served).await;
    let settings = PATIENT.replace("heartbeat: 0s", "heartbeat: 20ms");
    let target = format!("targets: [{{name: t, url: '{}', interval: 0s, token_budget: 500}}]", mock.url);
    let (config, state) = (format!("{settings}{target}\n{}", pattern(5, 10, "")), Desk::new(""));
    for _ in 0..3 {
        let exporter = Exporter::start_with(Desk::new(&config), |command| {
            command.args(["--config.file=c.yaml", "--storage.path"]).arg(state.path("kept"))
        })
        .await;
        exporter.until("target_activity", &["over_budget"], |is_so| is_so == 1.0).await;
        exporter.until("heartbeats_total", &["listed"], |count| count > 3.0).await;
        assert_eq!((mock.traffic().len(), exporter.sum("target_up", &[]).await), (5, Some(1.0)));
    }
}

#[tokio::test]
async fn a_changed_file_is_reloaded_and_a_new_revision_keeps_the_tails() {
    let mock = Mock::answering(Request::served).await;
    let config = |revision: &str, interval: &str| {
        format!(
            "{PATIENT}targets: [{{name: t, url: '{}', revision: {revision}, interval: {interval}}}]\n{}",
            mock.url,
            pattern(20, 50, "")
        )
    };
    let desk = Desk::new(&config("one", "0s"));
    let exporter =
        Exporter::start_with(desk, |command| command.args(["--config.file=c.yaml", "--config.auto-reload"]))
            .await;
    exporter.until("tail_seconds", &[], |_| true).await;
    exporter.desk.write("c.yaml", &config("two", "1h"));
    exporter.until("last_run_info", &["two"], |_| true).await;
    assert!(exporter.sum("tail_seconds", &[]).await.is_some());

    let raw =
        raw_client().get(exporter.url("/metrics")).header("accept-encoding", "gzip").send().await.unwrap();
    assert_eq!(raw.headers()["content-encoding"], "gzip");
}

#[tokio::test]
async fn a_dedicated_target_that_fails_real_requests_gets_heartbeats_and_they_do_not_hide_it() {
    let serves_some = Arc::new(AtomicBool::new(true));
    let (shared, count) = (serves_some.clone(), AtomicU16::new(0));
    let mock = Mock::answering(move |request| {
        let is_lucky = || shared.load(Ordering::Relaxed) && count.fetch_add(1, Ordering::Relaxed) % 3 > 0;
        if request.body["max_tokens"] == 1 || is_lucky() { request.served() } else { mock::reply(502, "") }
    })
    .await;
    let settings = PATIENT.replace("heartbeat: 0s", "heartbeat: 20ms");
    let target = format!("targets: [{{name: t, url: '{}', dedicated: true}}]", mock.url);
    let exporter = Exporter::start(&format!("{settings}{target}\n{}", pattern(10, 50, ""))).await;
    let more_heartbeats = async || {
        let before = exporter.sum("heartbeats_total", &[r#""ok""#]).await.unwrap();
        exporter.until("heartbeats_total", &[r#""ok""#], |count| count > before + 5.0).await;
    };
    exporter.runs(1).await;
    more_heartbeats().await;
    serves_some.store(false, Ordering::Relaxed);
    exporter.until("target_up", &[], |up| up == 0.0).await;
    for _ in 0..3 {
        more_heartbeats().await;
        assert_eq!(exporter.sum("target_up", &[]).await, Some(0.0));
    }
}
