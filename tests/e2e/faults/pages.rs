//! What a server says of itself stays text, and stays small.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    fs::File,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use infercanary_model::Figure;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::support::{
    mock::{self, Mock, STREAM_HEAD},
    process::{tool, wait_until},
    programs::{Exporter, PATIENT, pattern, sum},
};

const HOSTILE: &str = "a\\\"} 1\ninjected{b=\"\r\u{1b}[2J<script>\\";

#[tokio::test]
async fn a_servers_words_stay_text_and_add_few_series_however_they_change() {
    let readings = Arc::new(AtomicUsize::new(0));
    let reads = readings.clone();
    let mock = Mock::start_bare(move |request, socket| {
        let long = HOSTILE.repeat(1000);
        let page = match &*request.path {
            "/v1/models" => json!({"data": [{"id": long}]}).to_string(),
            "/version" => json!({"version": long}).to_string(),
            "/revision" => long,
            "/gpus" => {
                let (read, name) = (reads.fetch_add(1, Ordering::Relaxed), r#"\"} 1\ninjected \\"#.repeat(9));
                let device = |gpu| {
                    format!(
                        "DCGM_FI_DEV_GPU_UTIL{{gpu=\"{gpu}\",UUID=\"{read}\",modelName=\"{gpu}{name}\"}} 5\n"
                    )
                };
                (0..500).map(device).collect()
            }
            _ if request.is_traffic() => return mock::write(mock::reply(500, &long), socket),
            _ => return mock::write(request.answered(), socket),
        };
        mock::write(mock::reply(200, &page), socket)
    })
    .await;
    let keys = format!(
        "url: '{0}', revision_url: '{0}/revision', gpus: {{url: '{0}/gpus'}}, dedicated: true",
        mock.url
    );
    let exporter =
        Exporter::start(&format!("{PATIENT}targets: [{{name: t, {keys}}}]\n{}", pattern(2, 600, ""))).await;
    // Every reading names 64 new GPUs. The longest page has them, and a finished run.
    let (gpus, page) = (RefCell::new(BTreeSet::new()), RefCell::new(String::new()));
    wait_until("there have been many readings", async || {
        let scraped = exporter.get("/metrics").await;
        let shown = scraped.lines().filter(|line| line.starts_with("infercanary_target_gpu_up"));
        gpus.borrow_mut().extend(shown.map(String::from));
        if scraped.len() > page.borrow().len() {
            page.replace(scraped);
        }
        (readings.load(Ordering::Relaxed) > 12).then_some(()).ok_or(String::new())
    })
    .await;
    let (gpus, page) = (gpus.take().len(), page.take());
    assert!((64..=256).contains(&gpus), "{gpus}");
    assert_eq!(sum(&page, "infercanary_target_gpu_up", &[]), Some(64.0));
    assert!(page.lines().all(|line| line.starts_with("# ") || line.starts_with("infercanary_")));
    // Some stores refuse a scrape over a label of 2,048 bytes.
    assert!(page.lines().all(|line| line.len() < 2048) && !page.contains(['\r', '\u{1b}']));
    exporter.desk.write("page", &page);
    let mut promtool = Command::new(tool("promtool"));
    promtool.args(["check", "metrics"]).stdin(File::open(exporter.desk.path("page")).unwrap());
    let checked = promtool.output().unwrap();
    assert!(checked.status.success(), "{checked:?}");
    let identity = exporter.runs(1).await.remove(0).identity;
    assert!(
        [identity.model, identity.version, identity.revision]
            .iter()
            .all(|text| text.starts_with("a\\\"} 1 injected"))
    );
    let (landing, log) = (exporter.get("/").await, exporter.process.log());
    assert!(landing.contains("&lt;script&gt;") && !landing.contains("<script>"));
    assert!(log.contains("injected") && !log.contains("\ninjected") && !log.contains('\u{1b}'));
    let shown = exporter.desk.infercanary("run --config c.yaml").await.expect(0);
    assert!(![shown.stdout, shown.stderr].concat().contains(['\r', '\u{1b}']));
}

#[tokio::test]
async fn an_endless_metrics_page_gives_no_figures_and_takes_little_memory() {
    for line in ["vllm:num_requests_running 1\n", "a 1\n", "DCGM_FI_DEV_GPU_UTIL{", "# a comment\n"] {
        let mock = Mock::start_bare(move |request, mut socket| {
            if request.path != "/metrics" {
                return mock::write(request.answered(), socket);
            }
            Box::pin(async move {
                socket
                    .write_all(format!("{STREAM_HEAD}vllm:num_requests_running 7\n{line}").as_bytes())
                    .await?;
                let block = if line.ends_with('\n') { line } else { "a=\"\"," }.repeat(1 << 14);
                for _ in 0..(1 << 30) / block.len() {
                    socket.write_all(block.as_bytes()).await?;
                }
                Ok(None)
            })
        })
        .await;
        let target = format!("targets: [{{name: t, url: '{0}', gpus: {{url: '{0}/metrics'}}}}]", mock.url);
        let exporter = Exporter::start(&format!("{PATIENT}{}{target}", pattern(2, 50, ""))).await;
        let run = exporter.runs(1).await.remove(0);
        exporter.stayed_under(200.0);
        assert_eq!((run.outcomes.ok, run.figures.get(Figure::MeanRunning)), (2, None), "{line}");
    }
}

#[tokio::test]
async fn a_placeholder_page_at_the_start_does_not_hide_the_version_for_good() {
    let deployed = Arc::new(AtomicBool::new(false));
    let is_deployed = deployed.clone();
    let mock = Mock::start_bare(move |request, socket| {
        let answer = match &*request.path {
            _ if !is_deployed.load(Ordering::Relaxed) => mock::reply(200, "<html>Coming soon</html>"),
            "/version" => mock::reply(200, r#"{"version": "1.2"}"#),
            _ => request.answered(),
        };
        mock::write(answer, socket)
    })
    .await;
    let target = format!("targets: [{{name: t, url: '{}', model: mock, dedicated: true}}]", mock.url);
    let exporter = Exporter::start(&format!("{PATIENT}{}{target}", pattern(1, 10, ""))).await;
    exporter.runs(1).await;
    deployed.store(true, Ordering::Relaxed);
    exporter.until("last_run_info", &[r#"revision="1.2""#], |_| true).await;
}
