//! Targets that misbehave, and a client that runs short.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use infercanary_model::{
    outcome::Reason,
    run::{self, Run},
    summary::{Invalid, Summary},
};
use infercanary_sim::{Profile, Server};
use rustix::process::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::sleep,
};

use crate::support::{
    mock::{self, Handled, Mock, STREAM_HEAD, TOKEN},
    process::{Process, free_address, wait_until},
    programs::{Desk, Exporter, INFERCANARY, PATIENT, Ran, exit_code, pattern, run_once, signal, simulator},
};

/// Each fault, and the reason that it must end as. None is a timeout.
const FAULTS: [(&str, Option<Reason>); 10] = [
    ("closes", Some(Reason::Reset)),
    ("resets mid-stream", Some(Reason::Reset)),
    ("stops mid-stream", Some(Reason::Incomplete)),
    ("hangs", None),
    ("drips bytes", None),
    ("never ends", Some(Reason::Malformed)),
    ("sends a gigabyte line", Some(Reason::Malformed)),
    ("sends an HTML error", Some(Reason::Failed)),
    ("sends HTML as a success", Some(Reason::Malformed)),
    ("limits the rate", Some(Reason::RateLimited)),
];

fn misbehave(fault: &'static str, mut socket: TcpStream) -> Handled {
    Box::pin(async move {
        let (start, again) = match fault {
            "closes" => return Ok(None),
            "hangs" => return socket.read(&mut [0]).await.map(|_| None),
            "resets mid-stream" => {
                (format!("HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n{TOKEN}"), String::new())
            }
            "stops mid-stream" => (format!("{STREAM_HEAD}{TOKEN}"), String::new()),
            "drips bytes" => (format!("{STREAM_HEAD}data: "), " ".into()),
            "never ends" => (STREAM_HEAD.into(), format!("{TOKEN}:{}\n", " ".repeat(1 << 16))),
            "sends a gigabyte line" => (format!("{STREAM_HEAD}data: "), "a".repeat(1 << 16)),
            "sends an HTML error" => (mock::reply(502, "<html>Bad gateway</html>"), String::new()),
            "sends HTML as a success" => (format!("{STREAM_HEAD}<html>Sign in</html>"), String::new()),
            _ => (mock::reply(429, "{}"), String::new()),
        };
        socket.write_all(start.as_bytes()).await?;
        for _ in 0..if again.is_empty() { 0 } else { 1 << 14 } {
            socket.write_all(again.as_bytes()).await?;
            sleep(Duration::from_millis(if again.len() == 1 { 20 } else { 0 })).await;
        }
        Ok(None)
    })
}

#[tokio::test]
async fn each_fault_ends_as_one_outcome_and_the_exporter_recovers() {
    let (mut targets, mut mocks) = (String::new(), Vec::new());
    for (fault, _) in FAULTS {
        let seen = AtomicUsize::new(0);
        let mock = Mock::start(move |request, socket| {
            match request.is_setup() || seen.fetch_add(1, Ordering::Relaxed) >= 3 {
                true => mock::write(request.served(), socket),
                false => misbehave(fault, socket),
            }
        })
        .await;
        targets += &format!("  - {{name: {fault}, url: '{}', dedicated: true}}\n", mock.url);
        mocks.push(mock);
    }
    let exporter =
        Exporter::start(&format!("{PATIENT}{}targets:\n{targets}", pattern(3, 100, "timeout: 8s"))).await;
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
    if let Ok(status) = std::fs::read_to_string(format!("/proc/{}/status", exporter.process.child.id())) {
        let peak_kilobytes: u64 =
            status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
        assert!(peak_kilobytes < 150_000, "{peak_kilobytes} kB");
    }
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
    assert_eq!((run.shapes["s"].ttft.p50, run.shapes["s"].served_ttft.p50), (Some(2.0), None));
    wait_until("the server aborts it", async || {
        (server.stats().aborted == 1).then_some(()).ok_or(String::new())
    })
    .await;
}

#[tokio::test]
async fn running_out_of_descriptors_is_the_clients_fault() {
    let server = simulator("sim-step-ms: 500");
    let desk = Desk::new(&format!("{PATIENT}{}", pattern(100, 200, "")));
    let mut command = desk.command("sh", "-c");
    command.arg(format!(
        "ulimit -n 40; exec {INFERCANARY} run --target {} --config c.yaml --format json",
        server.url()
    ));
    let run = Ran::of(command).await.runs().remove(0);
    assert_eq!((run.invalid_reason, run.offered), (Some(Invalid::ClientResources), 100));
}

#[tokio::test]
async fn a_run_that_spans_a_restart_is_invalid() {
    let address = free_address();
    let server = Server::start(Profile::default(), address).unwrap();
    let (url, config) = (server.url(), pattern(30, 5000, ""));
    let restart = async move {
        wait_until("traffic flows", async || {
            (server.stats().finished_length > 3).then_some(()).ok_or(String::new())
        })
        .await;
        drop(server);
        wait_until("the port is free", async || {
            Server::start(Profile::default(), address).map_err(|error| error.to_string())
        })
        .await
    };
    let (run, _server) = tokio::join!(run_once(&url, &config), restart);
    assert_eq!(run.invalid_reason, Some(Invalid::ServerChanged));
}

#[tokio::test]
async fn a_kill_or_a_full_disk_costs_only_the_run_that_was_cut() {
    let served = Arc::new(AtomicUsize::new(0));
    let counter = served.clone();
    let mock = Mock::answering(move |request| {
        counter.fetch_add(1, Ordering::Relaxed);
        request.served()
    })
    .await;
    let desk = Desk::new(&format!("{PATIENT}{}", pattern(4, 200, "")));
    let arguments = format!("run --target {} --config c.yaml --out runs.jsonl", mock.url);
    let mut endless = Process::start(&mut desk.command(INFERCANARY, &format!("{arguments} --rounds 1000")));
    wait_until("a third run is under way", async || {
        (served.load(Ordering::Relaxed) > 10).then_some(()).ok_or(String::new())
    })
    .await;
    signal(&endless, Signal::KILL);
    exit_code(&mut endless).await;
    let kept = run::from_lines::<Summary>(&desk.read("runs.jsonl")).unwrap().runs;
    assert!(kept.len() >= 2 && kept.iter().all(|run| run.outcomes.ok == 4));

    // A size limit a little past the file's end stands in for a full disk.
    let blocks = desk.read("runs.jsonl").len() / 512 + 1;
    let mut command = desk.command("sh", "-c");
    command.arg(format!("trap '' XFSZ; ulimit -f {blocks}; exec {INFERCANARY} {arguments}"));
    assert!(Ran::of(command).await.expect(2).stderr.contains("cannot write runs.jsonl"));

    assert!(desk.infercanary(&arguments).await.expect(0).stderr.contains("was cut short"));
    let lines = run::from_lines::<Run>(&desk.read("runs.jsonl")).unwrap();
    assert_eq!((lines.runs.len(), lines.torn), (kept.len() + 1, vec![kept.len() + 1]));
    assert_eq!(
        lines.runs[kept.len()].summary.seed as usize,
        kept.len() % 10,
        "seeds go on where the file stopped"
    );
}
