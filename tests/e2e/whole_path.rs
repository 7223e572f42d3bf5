//! From traffic through the exporter and a real Prometheus to a verdict on a pull request.

use std::{fs::File, net::SocketAddr, time::Duration};

use infercanary_gate::prometheus::Store;
use infercanary_model::{Metric, Percentile};

use crate::support::{
    github::{GitHub, HEAD, PULL, REPOSITORY, TOKEN},
    process::{Process, free_address, tool, wait_until},
    programs::{Desk, EXPORTER, Exporter, INFERCANARY, PATIENT, Ran, listening, pattern, simulator},
    prometheus::{Flavour, Options, Prometheus},
};

/// Slow and cheap, so that a busy machine adds little to a latency.
const SERVER: &str = "sim-step-ms: 60\nsim-request-ms: 0\n";
const SCRAPED: &str = "max_lag: 60s\nscrape_interval: 1s\nanswers: false\n";

fn scraping(exporter: SocketAddr) -> Options {
    Options { targets: vec![exporter], interval: Duration::from_millis(500), ..Options::default() }
}

/// Starts Prometheus first, and the exporter once it is being looked for, so that no run goes unscraped.
async fn scraped_exporter(desk: &Desk) -> (Prometheus, Process, String) {
    let address = free_address();
    let prometheus = Prometheus::start(scraping(address)).await;
    wait_until("Prometheus scrapes", async || prometheus.query("up").await.pop().ok_or(String::new())).await;
    let mut command = desk.command(EXPORTER, &format!("--config.file c.yaml --web.listen-address {address}"));
    let mut exporter = Process::start(command.env("CONTROL", "let-me-in"));
    listening(&mut exporter).await;
    (prometheus, exporter, format!("http://{address}"))
}

#[tokio::test]
async fn a_worse_profile_is_blocked_an_equal_one_is_not_and_one_comment_says_so() {
    let (desk, mut servers, mut targets) = (Desk::new(""), Vec::new(), String::new());
    for (name, sequences) in [("main", 256), ("equal", 256), ("worse", 2)] {
        desk.write(name, &format!("{SERVER}max-num-seqs: {sequences}"));
        let mut server = Process::start(
            &mut desk.command(INFERCANARY, &format!("sim --listen 127.0.0.1:0 --profile {name}")),
        );
        let url = format!("http://{}", listening(&mut server).await);
        targets += &format!("  - {{name: {name}, url: '{url}', dedicated: true, revision: {name}-1}}\n");
        servers.push(server);
    }
    desk.write("c.yaml", &format!("{SCRAPED}{}targets:\n{targets}", pattern(21, 1000, "")));
    let (prometheus, _exporter, _) = scraped_exporter(&desk).await;
    let enough = async || {
        let ready = prometheus.query("infercanary_last_run_sequence >= 4").await.len();
        if ready == 3 { Ok(()) } else { Err(format!("{ready} targets have")) }
    };
    wait_until("each target has four runs", enough).await;

    let github = GitHub::start().await;
    let gate = async |candidate: &str| {
        let sides = format!("--baseline main --candidate {candidate} --prometheus {}", prometheus.url);
        let post = format!("--github-repo {REPOSITORY} --pr {PULL} --sha {HEAD}");
        let mut command = desk.command(INFERCANARY, &format!("gate {sides} {post} --format json"));
        command.env("GITHUB_TOKEN", TOKEN).env("GITHUB_API_URL", &github.url);
        let ran = Ran::of(command).await;
        let forge = github.forge();
        assert_eq!((forge.comments.len(), forge.count("issues/create-comment")), (1, 1), "{}", ran.stderr);
        (ran, forge.comments[0].body.clone(), forge.statuses.last().unwrap().state.clone())
    };
    let (blocked, comment, status) = gate("worse@worse-1").await;
    assert_eq!((&blocked.expect(1).json()["verdict"], &*status), (&"regression".into(), "failure"));
    assert!(comment.contains("Regression") && comment.contains("TTFT went from"), "{comment}");

    // A busy machine can leave four pairs undecided. The exporter goes on measuring, as it would for users.
    let passed = async || {
        let (ran, comment, status) = gate("equal").await;
        assert!(matches!(ran.code, Some(0 | 3)), "{}", ran.stdout);
        if ran.code == Some(0) { Ok((comment, status)) } else { Err(ran.stdout) }
    };
    let (comment, status) = wait_until("the equal profile passes", passed).await;
    assert!(comment.contains("Pass") && !comment.contains("Regression") && status == "success", "{comment}");

    let (missing, comment, status) = gate("equal@never-deployed").await;
    assert!(
        missing.expect(3).stdout.contains("never-deployed")
            && comment.contains("Inconclusive")
            && status != "success"
    );
}

#[tokio::test]
async fn runs_come_back_exactly_and_live_quantiles_are_within_a_bucket() {
    let server = simulator("sim-step-noise: 0.3\nsim-error-share: 0.03\nsim-seed: 1");
    let target = format!(
        "{{name: 'a \"b\" \\ é', url: '{0}', interval: 1h, gpus: {{url: '{0}/gpu/metrics'}}}}",
        server.url()
    );
    let objectives = "objectives: [{measure: ttft_p95, under: 1s}]";
    let exporter =
        Exporter::start(&format!("{PATIENT}{}targets: [{target}]\n{objectives}", pattern(300, 1500, "")))
            .await;
    let own = exporter.runs(1).await.remove(0);
    assert!(own.outcomes.error > 0 && own.figures.iter().count() > 20, "{own:?}");

    let read_back = async |flavour, native_histograms| {
        let prometheus =
            Prometheus::start(Options { flavour, native_histograms, ..scraping(exporter.address) }).await;
        let store = Store::new(&prometheus.url.parse().unwrap(), &Default::default()).unwrap();
        let read = async || {
            store.runs(&own.target, None, Duration::from_secs(600)).await.map_err(|error| error.to_string())
        };
        assert_eq!(wait_until("the run is scraped", read).await, std::slice::from_ref(&own));

        let metrics = [Metric::Ttft, Metric::E2e, Metric::Tpot, Metric::Gap, Metric::LongestGap];
        for (metric, percentile) in
            metrics.into_iter().flat_map(|metric| Percentile::ALL.iter().map(move |at| (metric, *at)))
        {
            let query =
                format!("histogram_quantile(0.{}, sum(infercanary_{metric}_seconds))", percentile.percent());
            let result = prometheus.query(&query).await;
            assert_eq!(result.len(), usize::from(native_histograms), "{query}");
            for found in result {
                let live: f64 = found["value"][1].as_str().unwrap().parse().unwrap();
                let truth = own.shapes["s"][metric].get(percentile).unwrap();
                // One bucket of schema 5, and the three digits or the microsecond of the run's own histogram.
                let allowed = truth * (2_f64.powf(1.0 / 32.0) * 1.001 - 1.0) + 1e-5;
                assert!((live - truth).abs() <= allowed, "{query} is {live}, not {truth}");
            }
        }
    };
    tokio::join!(
        read_back(Flavour::Two, true),
        read_back(Flavour::Two, false),
        read_back(Flavour::Three, true),
        read_back(Flavour::Three, false)
    );

    exporter.desk.write("page", &exporter.get("/metrics").await);
    let mut promtool = exporter.desk.command(tool("promtool"), "check metrics");
    let lint = promtool.stdin(File::open(exporter.desk.path("page")).unwrap()).output().unwrap();
    assert!(lint.status.success() && lint.stderr.is_empty(), "{}", String::from_utf8_lossy(&lint.stderr));
}

#[tokio::test]
async fn the_gate_leases_a_preview_and_measures_it_only_until_it_can_decide() {
    let (twin, preview) =
        (simulator(SERVER), simulator(&format!("{SERVER}sim-slowdown: 4\nsim-extra-template-tokens: 20")));
    let equal = simulator(SERVER);
    let targets = format!(
        "targets:\n  - {{name: main, url: '{}', dedicated: true}}\n  \
         - {{name: preview, url: 'http://127.0.0.1:{{pr}}', dedicated: true, on_demand: true, \
         http: {{api_key: {{file: key}}}}}}",
        twin.url()
    );
    let desk =
        Desk::new(&format!("{SCRAPED}control_token: {{env: CONTROL}}\n{}{targets}", pattern(21, 1000, "")));
    desk.write("key", "k");
    let (prometheus, _exporter, exporter) = scraped_exporter(&desk).await;
    let has_run = async || prometheus.query("infercanary_last_run_sequence").await.pop().ok_or(String::new());
    wait_until("the twin has run", has_run).await;
    assert_eq!(preview.stats().prompt_tokens, 0);

    // The pull request's number is the preview's port here.
    let lease = async |candidate: &str, token: &str, port: u16| {
        let flags = format!("--prometheus {} --exporter {exporter} --pr {port} --sha {HEAD}", prometheus.url);
        let mut command = desk.command(
            INFERCANARY,
            &format!("gate --baseline main --candidate {candidate} {flags} --config c.yaml --format json"),
        );
        command.env("INFERCANARY_CONTROL_TOKEN", token);
        Ran::of(command).await
    };
    let gate = async |candidate, token| lease(candidate, token, preview.address().port()).await;
    gate("preview", "a-guess").await.refused("the control token is wrong");
    gate("main", "let-me-in").await.refused("no such target with `on_demand: true`");
    let verdict = gate("preview", "let-me-in").await.expect(1).json();
    assert_eq!((&verdict["pairs"], &verdict["candidate"]["revision"]), (&1.into(), &HEAD.into()));
    let tokens = prometheus.query("infercanary_last_run_tokens{target='preview', kind='prompt'}").await;
    assert_eq!(tokens[0]["value"][1], (21 * (40 + 20)).to_string(), "it gets the baseline's words");
    let released = async || {
        prometheus
            .query("infercanary_target_activity{activity='unleased'} == 1")
            .await
            .pop()
            .ok_or(String::new())
    };
    wait_until("the preview is released", released).await;
    assert_eq!(
        gate("preview", "let-me-in").await.expect(1).json()["pairs"],
        2,
        "a second try adds to the first"
    );

    let verdict =
        lease("preview@flaky --start-timeout 1s", "let-me-in", free_address().port()).await.expect(1).json();
    assert_eq!(verdict["findings"][0]["kind"], "did_not_start");
    let verdict = lease("preview@flaky", "let-me-in", equal.address().port()).await.expect(3).json();
    assert_eq!(verdict["findings"][0]["kind"], "did_not_start", "a second try does not undo a failed start");

    std::fs::remove_file(desk.path("key")).unwrap();
    let blameless = lease("preview@sound --start-timeout 1s", "let-me-in", equal.address().port()).await;
    blameless.refused("the exporter cannot measure");
    assert!(prometheus.query("infercanary_last_run_info{revision='sound'}").await.is_empty());
}

#[tokio::test]
async fn junk_is_blocked_through_prometheus_and_a_lease_also_shows_the_replies() {
    let fast = "sim-step-ms: 0.2\nsim-request-ms: 0\n";
    let (twin, preview) = (simulator(fast), simulator(&format!("{fast}sim-junk-share: 1")));
    let targets = format!(
        "targets: [{{name: main, url: '{}', dedicated: true}}, {{name: preview, url: '{}', dedicated: true, on_demand: true}}]",
        twin.url(),
        preview.url()
    );
    let settings = SCRAPED.replace("answers: false", "control_token: {env: CONTROL}");
    let desk = Desk::new(&format!("{settings}{}{targets}", pattern(21, 1000, "")));
    let (prometheus, _exporter, exporter) = scraped_exporter(&desk).await;
    let asked = async || {
        prometheus.query("infercanary_last_run_sequence{pattern='answers'}").await.pop().ok_or(String::new())
    };
    wait_until("the twin has answered", asked).await;
    let gate = async |more: &str| {
        let flags =
            format!("--prometheus {} --sha {HEAD} --config c.yaml --format json {more}", prometheus.url);
        let mut command =
            desk.command(INFERCANARY, &format!("gate --baseline main --candidate preview {flags}"));
        command.env("INFERCANARY_CONTROL_TOKEN", "let-me-in");
        Ran::of(command).await.expect(1).json()
    };
    let (leased, stored) = (gate(&format!("--exporter {exporter}")).await, gate("").await);
    assert_eq!(leased["findings"][0]["kind"], "broken_answers", "{leased}");
    assert_eq!(leased["findings"][0], stored["findings"][0]);
    assert_eq!(leased["answers"]["sound"], stored["answers"]["sound"]);
    let replies = &leased["answers"]["worst"]["replies"];
    assert!(
        replies[0].to_string().contains("simulated") && replies[1].to_string().contains("!!!!"),
        "{leased}"
    );
    assert!(leased["answers"]["drift"]["found"].as_f64() > Some(1.0), "{leased}");
    assert!(stored["unchecked"].to_string().contains("It needs --exporter"), "{stored}");
    assert!(stored["answers"]["worst"]["replies"][1].is_null(), "{stored}");
}
