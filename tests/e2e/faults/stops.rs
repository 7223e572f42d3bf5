//! A program is stopped or killed in the middle of a run.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use infercanary_model::{Summary, run};
use rustix::process::Signal;
use tokio::io::AsyncReadExt;

use crate::support::{
    mock::{self, Mock},
    process::{Process, free_address, wait_for, wait_until},
    programs::{Desk, EXPORTER, INFERCANARY, PATIENT, exit_code, pattern, signal},
    prometheus::{Options, Prometheus},
};

/// A server that holds every sixth request: the second of every second run of four, sent one by one.
struct Stalling {
    mock: Mock,
    /// Held requests whose client has gone.
    cancelled: Arc<AtomicUsize>,
    desk: Desk,
}

impl Stalling {
    async fn start() -> Self {
        let (seen, cancelled) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
        let counter = cancelled.clone();
        let mock = Mock::start(move |request, mut socket| {
            if request.is_setup() || seen.fetch_add(1, Ordering::Relaxed) % 6 != 5 {
                return mock::write(request.served(), socket);
            }
            let counter = counter.clone();
            Box::pin(async move {
                let closed = socket.read(&mut [0]).await;
                counter.fetch_add(1, Ordering::Relaxed);
                closed.map(|_| None)
            })
        })
        .await;
        let one_by_one = pattern(4, 1000, "").replace(
            "arrivals: uniform, stages: [{duration: 1000ms, rate: 4}]",
            "closed_loop: {concurrency: 1, requests: 4}",
        );
        let target = format!("targets: [{{name: t, url: '{}', dedicated: true}}]", mock.url);
        Self { mock, cancelled, desk: Desk::new(&format!("{PATIENT}{one_by_one}{target}")) }
    }

    /// Signals the `life`th process once its second run is held, and gives its exit code.
    async fn interrupt(&self, life: usize, process: &mut Process, how: Signal) -> Option<i32> {
        wait_for("a second run is under way", || self.mock.traffic().len() == 6 * life).await;
        signal(process, how);
        wait_for("its request is cancelled", || self.cancelled.load(Ordering::Relaxed) == life).await;
        exit_code(process).await
    }
}

#[tokio::test]
async fn a_run_file_keeps_each_finished_run_and_no_other() {
    let server = Stalling::start().await;
    let ends = [(Signal::KILL, None), (Signal::TERM, Some(2)), (Signal::INT, Some(2))];
    for (life, (how, code)) in (1..).zip(ends) {
        let mut command = server.desk.command(INFERCANARY, "run --config c.yaml --out runs.jsonl --rounds 9");
        assert_eq!(server.interrupt(life, &mut Process::start(&mut command), how).await, code);
    }
    let kept = run::from_lines::<Summary>(&server.desk.read("runs.jsonl")).unwrap().runs;
    let kept: Vec<_> = kept.iter().map(|run| (run.seed, run.offered, run.outcomes.ok)).collect();
    assert_eq!(kept, [(0, 4, 4), (1, 4, 4), (2, 4, 4)]);
}

#[tokio::test]
async fn prometheus_gets_each_finished_run_of_the_exporter_and_no_other() {
    let (server, address) = (Stalling::start().await, free_address());
    let prometheus = Prometheus::start(Options { targets: vec![address], ..Options::default() }).await;
    let value = async |query: &str| {
        let series = prometheus.query(query).await.pop()?;
        series["value"][1].as_str().unwrap().parse::<usize>().ok()
    };
    let ends = [(Signal::KILL, None), (Signal::TERM, Some(0)), (Signal::INT, Some(0))];
    for (life, (how, code)) in (1..).zip(ends) {
        let flags = format!("--config.file c.yaml --web.listen-address {address}");
        let mut exporter = Process::start(&mut server.desk.command(EXPORTER, &flags));
        wait_until("its first run is stored", async || {
            let origins = value("count(last_over_time(infercanary_last_run_info[1h]))").await;
            (origins == Some(life)).then_some(()).ok_or(format!("{origins:?}"))
        })
        .await;
        assert_eq!(server.interrupt(life, &mut exporter, how).await, code);
    }
    assert_eq!(value("max_over_time(infercanary_last_run_sequence[1h])").await, Some(1));
    assert_eq!(value(r#"min_over_time(infercanary_last_run_requests{outcome="ok"}[1h])"#).await, Some(4));
}
