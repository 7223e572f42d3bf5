//! What a run learns from GPUs and from the server's own metrics.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use infercanary_model::{Figure, Figures};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{
    programs::{Desk, Exporter, PATIENT, pattern, run_once, simulator, sum},
    serve::{client, serve},
};

#[tokio::test]
#[cfg(target_os = "linux")]
async fn nvml_gauges_are_right_absent_where_unsupported_and_read_by_another_host() {
    let desk = Desk::new("");
    let mut rustc = std::process::Command::new("rustc");
    rustc.args([
        "--edition=2024",
        "--crate-type=cdylib",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nvml/src/lib.rs"),
        "-o",
    ]);
    assert!(rustc.arg(desk.path("libnvidia-ml.so.1")).status().unwrap().success());
    let folder = desk.path("");
    let host =
        Exporter::start_with(desk, |command| command.arg("--gpu-only").env("LD_LIBRARY_PATH", &folder)).await;
    host.until("gpu_sm_occupancy_ratio", &[], |_| true).await;
    let page = host.get("/metrics").await;
    for (name, label, [full, under_mig]) in [
        ("utilization_ratio", "", [Some(0.75), None]),
        ("memory_used_bytes", "", [Some(2_147_483_648.0); 2]),
        ("power_watts", "", [Some(250.5); 2]),
        ("energy_joules_total", "", [Some(9.0), None]),
        ("temperature_celsius", "", [Some(61.0); 2]),
        ("sm_clock_hertz", "", [Some(1e9); 2]),
        ("memory_clock_hertz", "", [Some(2e9); 2]),
        ("sm_occupancy_ratio", "", [Some(0.125), None]),
        ("tensor_activity_ratio", "", [None; 2]),
        ("throttled", "software_thermal", [Some(1.0); 2]),
        ("throttled", "idle", [Some(0.0); 2]),
    ] {
        let found =
            ["GPU-1", "GPU-2"].map(|uuid| sum(&page, &format!("infercanary_gpu_{name}"), &[uuid, label]));
        assert_eq!(found, [full, under_mig], "{name}");
    }
    host.desk.write("lost", "");
    host.until("gpu_up", &["GPU-3"], |up| up == 0.0).await;
    assert_eq!(
        (host.sum("gpu_power_watts", &["GPU-3"]).await, host.sum("gpu_up", &[]).await),
        (None, Some(2.0))
    );

    let server = simulator("");
    let targets = format!(
        "targets: [{{name: a, url: '{0}', gpus: {{url: '{1}', devices: [0]}}}}, {{name: b, url: '{0}', gpus: {{devices: [GPU-1]}}}}, {{name: c, url: '{0}'}}]",
        server.url(),
        host.url("/metrics")
    );
    let desk = Desk::new(&format!("{PATIENT}{}{targets}", pattern(3, 500, "")));
    let exporter = Exporter::start_with(desk, |command| {
        command.arg("--config.file=c.yaml").env("LD_LIBRARY_PATH", &folder)
    })
    .await;
    let [remote, local, unnamed] = &exporter.runs(3).await[..] else { panic!() };
    for run in [remote, local] {
        let figures =
            [Figure::MeanGpu, Figure::MeanOccupancy, Figure::Throttled].map(|figure| run.figures.get(figure));
        assert_eq!((figures, &*run.identity.gpu), ([Some(0.75), Some(0.125), Some(1.0)], "1 x Stand-in"));
        assert!((run.figures.get(Figure::Energy).unwrap() / run.duration - 250.5).abs() < 0.01);
    }
    assert_eq!(
        (unnamed.figures.get(Figure::MeanGpu), &*unnamed.identity.gpu),
        (None, ""),
        "a local GPU is never a guess"
    );
}

/// Hands each new connection to the next replica.
async fn balancer(replicas: Vec<SocketAddr>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        for replica in replicas.into_iter().cycle() {
            let (mut client, _) = listener.accept().await.unwrap();
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(replica).await?).await
            });
        }
    });
    url
}

#[tokio::test]
async fn replicas_behind_a_balancer_are_told_apart_and_never_mixed() {
    let servers = ["sim-step-ms: 30", "sim-step-ms: 30", "sim-step-ms: 200"].map(simulator);
    let url = balancer(servers.iter().map(|server| server.address()).collect()).await;
    let traffic = pattern(90, 1500, "");
    let unlisted = run_once(&url, &traffic).await;
    assert!(unlisted.outcomes.ok == 90 && unlisted.identity.deployment.is_empty(), "{unlisted:?}");
    assert_eq!(
        [Figure::MeanRunning, Figure::OurShare, Figure::QueueTime].map(|figure| unlisted.figures.get(figure)),
        [None; 3]
    );

    let urls: Vec<_> = servers.iter().map(|server| format!("{}/metrics", server.url())).collect();
    let listed = run_once(
        &url,
        &format!("targets: [{{name: t, url: '{url}', replicas: {{urls: {urls:?}}}}}]\n{traffic}"),
    )
    .await;
    let gaps = servers
        .each_ref()
        .map(|server| listed.replicas[&server.address().to_string()].get(Figure::ServerGap).unwrap());
    assert!(gaps[2] > 2.0 * gaps[0].max(gaps[1]), "{gaps:?}");
    assert_eq!(
        (listed.figures.get(Figure::ServerOutputTokens), listed.figures.get(Figure::OurShare)),
        (Some(360.0), Some(1.0))
    );

    let named = format!(
        "targets: [{{name: t, url: '{}', replicas: {{dns: 'http://localhost:{}/metrics'}}}}]\n",
        servers[0].url(),
        servers[0].address().port()
    );
    let found = run_once(&servers[0].url(), &(named + &pattern(2, 100, ""))).await;
    assert_eq!(found.figures.get(Figure::ServerOutputTokens), Some(8.0));
}

#[tokio::test]
async fn cost_is_given_alone_and_left_out_beside_other_traffic() {
    let server = simulator("");
    let url = server.url();
    let config = format!(
        "targets: [{{name: t, url: '{url}', price_per_hour: 3.6, gpus: {{url: '{url}/gpu/metrics'}}}}]\n{}",
        pattern(10, 1000, "")
    );
    let priced = |figures: &Figures| {
        [Figure::CostPerMillion, Figure::EnergyPerMillion, Figure::MeanGpu]
            .map(|figure| figures.get(figure).is_some())
    };
    let alone = run_once(&url, &config).await;
    assert!((alone.figures.get(Figure::CostPerMillion).unwrap() - alone.duration * 25.0).abs() < 0.01);
    assert_eq!(priced(&alone.figures), [true; 3]);

    let others = async {
        let body = serde_json::json!({"model": "simulated", "prompt": "a user", "max_tokens": 8});
        loop {
            client().post(format!("{url}/v1/completions")).json(&body).send().await.unwrap();
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let shared = tokio::select! {
        run = run_once(&url, &config) => run,
        never = others => never,
    };
    assert!(shared.shared_the_server());
    assert_eq!(priced(&shared.figures), [false, false, true]);
}

#[tokio::test]
async fn a_page_that_fails_once_costs_neither_the_revision_nor_holding_back() {
    let server = simulator("");
    let flaky = |page: &'static str| {
        let asked = Arc::new(AtomicUsize::new(0));
        get(async move || {
            if asked.fetch_add(1, Ordering::Relaxed) == 0 {
                Err(StatusCode::SERVICE_UNAVAILABLE)
            } else {
                Ok(page)
            }
        })
    };
    let pages = Router::new()
        .route("/metrics", flaky("vllm:num_requests_running 100"))
        .route("/revision", flaky("abc"));
    let pages = serve(pages).await;
    let keys = format!(
        "revision_url: 'http://{pages}/revision', replicas: {{urls: ['http://{pages}/metrics']}}, price_per_hour: 1"
    );
    let exporter = Exporter::start(&format!(
        "{PATIENT}targets: [{{name: t, url: '{}', {keys}}}]\n{}",
        server.url(),
        pattern(30, 3000, "")
    ))
    .await;
    let run = exporter.runs(1).await.remove(0);
    assert!(run.valid && run.held_back > 0 && run.identity.revision == "abc", "{run:?}");
    assert_eq!(run.figures.get(Figure::CostPerMillion), None, "our share of a shared server is unknown");
}
