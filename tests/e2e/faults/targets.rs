//! Targets that misbehave.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::future::join_all;
use infercanary_model::{Invalid, Metric, Reason};
use infercanary_sim::{Profile, Server};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::sleep,
};

use crate::support::{
    mock::{self, Handled, Mock, STREAM_HEAD, TOKEN},
    process::{free_address, wait_for, wait_until},
    programs::{Desk, Exporter, PATIENT, pattern, run_once, simulator},
};

/// Each fault, and the reason that it must end as. None is a timeout.
const FAULTS: [(&str, Option<Reason>); 14] = [
    ("closes", Some(Reason::Reset)),
    ("resets mid-stream", Some(Reason::Reset)),
    ("stops mid-stream", Some(Reason::Incomplete)),
    ("sends an HTML error", Some(Reason::Failed)),
    ("sends HTML as a success", Some(Reason::Malformed)),
    ("limits the rate", Some(Reason::RateLimited)),
    ("redirects to itself", Some(Reason::Malformed)),
    ("hangs", None),
    ("drips bytes", None),
    ("drips tokens", None),
    ("never ends", Some(Reason::Malformed)),
    ("sends a gigabyte line", Some(Reason::Malformed)),
    ("sends a gigabyte header", Some(Reason::Reset)),
    ("sends a gigabyte error", Some(Reason::Failed)),
];
/// The first so many faults are over at once.
const QUICK_FAULTS: usize = 7;

fn misbehave(fault: &'static str, mut socket: TcpStream) -> Handled {
    Box::pin(async move {
        let (once, flood) = (String::new(), "a".repeat(1 << 16));
        let (start, again) = match fault {
            "closes" => return Ok(None),
            "hangs" => return socket.read(&mut [0]).await.map(|_| None),
            "resets mid-stream" => {
                socket.set_zero_linger()?;
                (format!("{STREAM_HEAD}{TOKEN}"), once)
            }
            "stops mid-stream" => (format!("{STREAM_HEAD}{TOKEN}"), once),
            "drips bytes" => (format!("{STREAM_HEAD}data: "), " ".into()),
            "drips tokens" => (STREAM_HEAD.into(), TOKEN.into()),
            "never ends" => (STREAM_HEAD.into(), format!("{TOKEN}:{flood}\n")),
            "sends a gigabyte line" => (format!("{STREAM_HEAD}data: "), flood),
            "sends a gigabyte header" => ("HTTP/1.1 200 OK\r\nserver: ".into(), flood),
            "sends a gigabyte error" => ("HTTP/1.1 500 X\r\n\r\n".into(), flood),
            "sends an HTML error" => (mock::reply(502, "<html>Bad gateway</html>"), once),
            "sends HTML as a success" => (format!("{STREAM_HEAD}<html>Sign in</html>"), once),
            "redirects to itself" => {
                ("HTTP/1.1 307 X\r\nlocation: /v1/chat/completions\r\n\r\n".into(), once)
            }
            _ => (mock::reply(429, "{}"), once),
        };
        socket.write_all(start.as_bytes()).await?;
        for _ in 0..if again.is_empty() { 0 } else { 1 << 14 } {
            socket.write_all(again.as_bytes()).await?;
            sleep(Duration::from_millis(if fault.starts_with("drips") { 20 } else { 0 })).await;
        }
        Ok(None)
    })
}

fn targets(mocks: &[Mock]) -> String {
    let target = |((fault, _), mock): (_, &Mock)| {
        format!("  - {{name: {fault}, url: '{}', dedicated: true}}\n", mock.url)
    };
    FAULTS.into_iter().zip(mocks).map(target).fold("targets:\n".into(), |all, one| all + &one)
}

#[tokio::test]
async fn each_fault_ends_as_one_outcome_and_the_exporter_recovers() {
    let mocks = join_all(FAULTS.map(|(fault, _)| {
        let seen = AtomicUsize::new(0);
        Mock::start(move |request, socket| {
            match request.is_setup() || seen.fetch_add(1, Ordering::Relaxed) >= 3 {
                true => mock::write(request.served(), socket),
                false => misbehave(fault, socket),
            }
        })
    }))
    .await;
    let exporter =
        Exporter::start(&format!("{PATIENT}{}{}", pattern(3, 100, "timeout: 8s"), targets(&mocks))).await;
    for (fault, reason) in FAULTS {
        let target = format!("target=\"{fault}\"");
        exporter.until("last_run_delivery_ratio", &[&target], |delivery| delivery == 1.0).await;
        let count = async |name, label: &str| exporter.sum(name, &[&target, label]).await.unwrap();
        let failed = [
            count("requests_total", "outcome=\"timeout").await,
            count("requests_total", "outcome=\"error").await,
        ];
        assert_eq!(failed, if reason.is_some() { [0.0, 3.0] } else { [3.0, 0.0] }, "{fault}");
        if let Some(reason) = reason {
            assert_eq!(count("errors_total", &format!("reason=\"{reason}")).await, 3.0, "{fault}");
        }
        assert_eq!(
            count("ttft_seconds_sum", "served=\"false").await,
            24.0,
            "{fault}: even a fast failure enters at the timeout"
        );
    }
    exporter.stayed_under(150.0);
}

#[tokio::test]
async fn a_fault_on_every_page_stops_a_command_but_not_the_exporter() {
    let mended = Arc::new(AtomicBool::new(false));
    let mocks = join_all(FAULTS.map(|(fault, _)| {
        let mended = mended.clone();
        Mock::start_bare(move |request, socket| match mended.load(Ordering::Relaxed) {
            true => mock::write(request.answered(), socket),
            false => misbehave(fault, socket),
        })
    }))
    .await;
    let config =
        format!("max_lag: 60s\nscrape_interval: 2s\n{}{}", pattern(1, 10, "timeout: 4s"), targets(&mocks));
    let (exporter, desk) = (Exporter::start(&config).await, Desk::new(""));
    let refused = async |mock: &Mock| {
        desk.infercanary(&format!("run --target {}", mock.url)).await.refused("/v1/models");
    };
    join_all(mocks.iter().map(refused)).await;
    for (fault, _) in FAULTS {
        exporter.until("target_up", &[fault], |up| up == 0.0).await;
    }
    mended.store(true, Ordering::Relaxed);
    for (fault, _) in FAULTS {
        exporter.until("last_run_delivery_ratio", &[fault], |delivery| delivery == 1.0).await;
        exporter.until("target_up", &[fault], |up| up == 1.0).await;
    }
    exporter.stayed_under(250.0);
}

#[tokio::test]
async fn any_mix_of_faults_and_split_replies_adds_up_to_what_the_server_did() {
    let state = Arc::new(Mutex::new((SmallRng::seed_from_u64(8), BTreeMap::new())));
    let shared = state.clone();
    let mock = Mock::start(move |request, mut socket| {
        let (random, counts) = &mut *shared.lock().unwrap();
        let fault = FAULTS[..QUICK_FAULTS].get(random.random_range(0..2 * QUICK_FAULTS));
        if let Some((fault, reason)) = fault.filter(|_| request.is_traffic()) {
            *counts.entry(reason.unwrap()).or_default() += 1;
            return misbehave(fault, socket);
        }
        let piece = random.random_range(1..200);
        Box::pin(async move {
            socket.set_nodelay(true)?;
            // Without kept connections nothing is resent, so each request meets one fate.
            for piece in
                request.served().replacen("\r\n", "\r\nconnection: close\r\n", 1).as_bytes().chunks(piece)
            {
                socket.write_all(piece).await?;
                sleep(Duration::from_millis(1)).await;
            }
            Ok(None)
        })
    })
    .await;
    let run = run_once(&mock.url, &pattern(300, 1000, "max_in_flight: 16")).await;
    let (outcomes, errors) = (run.outcomes, state.lock().unwrap().1.clone());
    assert_eq!((run.offered, outcomes.ok + outcomes.error + outcomes.dropped), (300, 300));
    assert_eq!((outcomes.ok + outcomes.error, &run.errors), (mock.traffic().len() as u64, &errors));
    assert_eq!(
        (run.shapes["s"].output_tokens, run.shapes["s"][Metric::Gap].count),
        (4 * outcomes.ok, 3 * outcomes.ok)
    );
}

#[tokio::test]
async fn only_a_connection_that_was_idle_earns_a_resend() {
    let mock = Mock::start(|request, socket| match request.reused {
        0 => mock::write(request.served(), socket),
        _ => misbehave("closes", socket),
    })
    .await;
    let one_by_one = "patterns: [{name: p, closed_loop: {concurrency: 1, requests: 5}, shapes: [{name: s, prompt_tokens: 40, output_tokens: 4}]}]";
    let run = run_once(&mock.url, one_by_one).await;
    assert_eq!((run.outcomes.ok, run.resends as usize), (5, mock.traffic().len() - 5));
    assert!(run.resends > 0);
}

#[tokio::test]
async fn a_request_at_the_cap_is_dropped_and_one_that_is_abandoned_is_cancelled() {
    let server = simulator("sim-step-ms: 50");
    let slow =
        pattern(2, 200, "max_in_flight: 1, timeout: 2s").replace("output_tokens: 4", "output_tokens: 9000");
    let run = run_once(&server.url(), &slow).await;
    assert_eq!((run.offered, run.outcomes.timeout, run.outcomes.dropped, run.peak_in_flight), (2, 1, 1, 1));
    assert_eq!(
        (run.shapes["s"][Metric::Ttft].p50, run.shapes["s"][Metric::ServedTtft].p50),
        (Some(2.0), None)
    );
    wait_for("the server aborts it", || server.stats().aborted == 1).await;
}

#[tokio::test]
async fn a_run_that_spans_a_restart_is_invalid() {
    let address = free_address();
    let server = Server::start(Profile::default(), address).unwrap();
    let (url, config) = (server.url(), pattern(30, 5000, ""));
    let restart = async move {
        wait_for("traffic flows", || server.stats().finished_length > 3).await;
        drop(server);
        wait_until("the port is free", async || {
            Server::start(Profile::default(), address).map_err(|error| error.to_string())
        })
        .await
    };
    let (run, _server) = tokio::join!(run_once(&url, &config), restart);
    assert_eq!(run.invalid_reason, Some(Invalid::ServerChanged));
}
