//! `compare`, and `gate` on run files.

use std::{
    net::TcpStream,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use infercanary_model::{Summary, run};
use rustix::process::Signal;

use crate::{
    github_accept::REASON,
    support::{
        gauges::{file, recent},
        github::{GitHub, HEAD, PULL, REPOSITORY, TOKEN},
        mock::{self, Mock},
        process::{Process, wait_until},
        programs::{Desk, INFERCANARY, PATIENT, Ran, exit_code, pattern, signal, simulator},
    },
};

const SERVER: &str = "sim-step-ms: 40\nsim-request-ms: 0\n";
/// A profile whose name a shell would run.
const HOSTILE: &str = "pr $(touch owned) 'x\".yaml";

fn desk() -> Desk {
    let desk = Desk::new(&format!("{PATIENT}{}", pattern(20, 400, "")));
    desk.write("main.yaml", SERVER);
    desk.write(HOSTILE, &format!("{SERVER}sim-slowdown: 4"));
    desk
}

/// `compare` with a simulator that notes its port and environment, as a grandchild of the command.
fn served(desk: &Desk, candidate: &str, more: &str) -> Command {
    let mut command = desk
        .command(INFERCANARY, &format!("compare --baseline main.yaml --config c.yaml --format json {more}"));
    let serve = format!(
        "echo {{port}} >> ports; env > env; {INFERCANARY} sim --listen 127.0.0.1:{{port}} --profile {{profile}}; true"
    );
    command.args(["--candidate", candidate, "--serve", &serve]);
    command
}

fn is_listening(port: &str) -> bool {
    TcpStream::connect(format!("127.0.0.1:{port}")).is_ok()
}

#[tokio::test]
async fn each_round_gets_a_new_server_without_tokens_and_a_second_try_adds_up() {
    let desk = desk();
    let mut command = served(&desk, HOSTILE, "--out runs.jsonl --report report.html --pass-env HF_TOKEN");
    let secrets = ["GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "ACTIONS_RUNTIME_URL", "A_COPY"];
    command
        .envs(secrets.map(|name| (name, "very-secret")))
        .envs([("HF_TOKEN", "wanted"), ("MAX_TOKENS", "harmless")]);
    let verdict = Ran::of(command).await.expect(1).json();
    assert_eq!((&verdict["verdict"], &verdict["pairs"]), (&"regression".into(), &1.into()));
    let env = desk.read("env");
    assert!(!env.contains("very-secret") && env.contains("wanted") && env.contains("harmless"), "{env}");
    assert!(!desk.path("owned").exists() && desk.read("report.html").contains("report: regression"));
    assert_eq!(Ran::of(served(&desk, HOSTILE, "--out runs.jsonl")).await.expect(1).json()["pairs"], 2);

    desk.write("fast.yaml", "sim-step-ms: 5");
    desk.write("c.yaml", &format!("{}gate: {{max_pairs: 3}}", desk.read("c.yaml")));
    Ran::of(served(&desk, "fast.yaml", "--out turns.jsonl")).await;
    let runs: Vec<Summary> = run::from_lines(&desk.read("turns.jsonl")).unwrap().runs;
    let order: String = runs.iter().map(|run| format!("{}{} ", &run.target[..1], run.seed)).collect();
    assert_eq!(order, "b0 c0 c1 b1 b2 c2 ");
    assert!(runs.is_sorted_by(|a, b| a.identity.deployment < b.identity.deployment));
}

#[tokio::test]
async fn a_candidate_that_does_not_start_is_a_regression_that_no_second_try_undoes() {
    let desk = desk();
    desk.write("flaky.yaml", &format!("{SERVER}sim-seed: 1"));
    let attempt = async |commit: &str| {
        let flags = format!(
            "--baseline main.yaml --candidate flaky.yaml --config c.yaml --out runs.jsonl --sha {}",
            commit.repeat(40)
        );
        let mut command =
            desk.command(INFERCANARY, &format!("compare {flags} --format json --pass-env HF_TOKEN --serve"));
        let fail_once =
            "if grep -q seed {profile} && mkdir tried; then echo no access with $HF_TOKEN; exit 7; fi";
        command
            .arg(format!("{fail_once}; {INFERCANARY} sim --listen 127.0.0.1:{{port}} --profile {{profile}}"));
        command.env("HF_TOKEN", "hf_very_secret");
        Ran::of(command).await
    };
    let verdict = attempt("a").await.expect(1).json();
    assert!(verdict["log_tail"].as_str().unwrap().starts_with("no access with <secret>"), "{verdict}");
    assert_eq!(
        attempt("a").await.expect(3).json()["findings"][0]["kind"],
        "did_not_start",
        "a second try does not undo it"
    );
    desk.write("c.yaml", &format!("{}gate: {{max_pairs: 3}}", desk.read("c.yaml")));
    let verdict = attempt("b").await.json();
    assert!(
        verdict["pairs"] == 3 && !verdict["findings"].to_string().contains("did_not_start"),
        "a new commit starts afresh: {verdict}"
    );
}

#[tokio::test]
async fn a_longer_chat_template_is_not_calibrated_away() {
    let desk = desk();
    desk.write("main.yaml", &format!("{SERVER}sim-prompt-token-ms: 0.05"));
    let longer =
        format!("{}\nsim-extra-template-tokens: 4000\nenable-prefix-caching: false", desk.read("main.yaml"));
    desk.write("longer.yaml", &longer);
    let verdict = Ran::of(served(&desk, "longer.yaml", "")).await.expect(1).json();
    assert!(verdict["notes"].to_string().contains("4508 tokens in place of 508"), "{verdict}");

    let (before, after) = (simulator(SERVER), simulator(&format!("{SERVER}sim-extra-template-tokens: 20")));
    let measure = async |url: String, flags: &str| {
        let ran =
            desk.infercanary(&format!("run --config c.yaml --target {url} --format json {flags}")).await;
        ran.expect(0).json()["shapes"]["s"]["prompt_tokens"].as_u64().unwrap() / 20
    };
    assert_eq!(measure(before.url(), "--out main.jsonl").await, 40);
    assert_eq!(measure(after.url(), "--out own.jsonl").await, 40);
    assert_eq!(measure(after.url(), "--calibration-from main.jsonl").await, 60);
    let ran = desk.infercanary("gate --baseline main.jsonl --candidate own.jsonl --format json").await;
    assert_eq!(ran.expect(3).json()["findings"][0]["kind"], "less_work");
}

#[tokio::test]
async fn a_server_that_ends_under_load_leaves_its_log() {
    let desk = desk();
    desk.write("c.yaml", &format!("{PATIENT}{}", pattern(40, 2000, "")));
    desk.write("crash.yaml", &format!("{SERVER}# crash"));
    let serve = format!(
        "{INFERCANARY} sim --listen 127.0.0.1:{{port}} --profile {{profile}} & grep -q crash {{profile}} || wait; \
         until curl -s --noproxy '*' 127.0.0.1:{{port}}/metrics | grep -Eq '^vllm:generation_tokens_total.* [5-9][0-9]'; \
         do sleep 0.05; done; echo CUDA out of memory; kill -9 $!; exit 1"
    );
    let flags = "compare --baseline main.yaml --candidate crash.yaml --config c.yaml --format json --serve";
    let mut command = desk.command(INFERCANARY, flags);
    command.arg(serve);
    let verdict = Ran::of(command).await.expect(1).json();
    assert!(verdict["log_tail"].as_str().unwrap().contains("CUDA out of memory"), "{verdict}");
    assert!(verdict["notes"].to_string().contains("The candidate's server ended under load"), "{verdict}");
}

#[tokio::test]
async fn a_configs_targets_lend_their_settings_or_say_why_not() {
    let desk = desk();
    let config = desk.read("c.yaml");
    let with = async |second: &str| {
        let first = "{name: a, url: 'http://127.0.0.1:3', scale: 0.5, replicas: {urls: ['http://127.0.0.1:3/metrics']}}";
        let targets = format!("targets: [{first}, {{name: b, url: 'http://127.0.0.1:2', {second}}}]");
        desk.write("c.yaml", &format!("{config}{targets}"));
        Ran::of(served(&desk, HOSTILE, "--out runs.jsonl")).await
    };
    with("scale: 2").await.refused("`a` and `b` differ");
    assert!(with("scale: 0.5").await.expect(1).stderr.contains("`replicas` of the target `a`"));
    let runs: Vec<Summary> = run::from_lines(&desk.read("runs.jsonl")).unwrap().runs;
    assert!(runs.iter().all(|run| run.offered == 10));
}

#[tokio::test]
async fn measuring_stops_and_says_why_when_no_run_is_valid() {
    let (desk, server) = (Desk::new(&format!("max_lag: 1us\n{}", pattern(20, 100, ""))), simulator(""));
    let sides = format!("--baseline {0} --candidate {0}", server.url());
    let ran = desk.infercanary(&format!("compare {sides} --config c.yaml --format json")).await.expect(3);
    assert_eq!(ran.stderr.matches("the run is invalid (client_late)").count(), 6, "{}", ran.stderr);
    assert!(ran.stdout.contains("no valid pair") && ran.stdout.contains("max_lag"), "{}", ran.stdout);
}

#[tokio::test]
async fn the_repair_of_a_baseline_that_does_not_start_can_be_accepted() {
    let (desk, github) = (desk(), GitHub::start().await);
    github.forge().writers.push("maintainer".into());
    github.forge().labels.push("infercanary-accept".into());
    desk.write("main.yaml", "max-num-seqs: many");
    let posting = async |mut command: Command| {
        command.args(["--github-repo", REPOSITORY, "--pr", &PULL.to_string(), "--sha", HEAD]);
        command.env("GITHUB_TOKEN", TOKEN).env("GITHUB_API_URL", &github.url);
        Ran::of(command).await
    };
    let verdict = posting(served(&desk, HOSTILE, "")).await.expect(3).json();
    let why = verdict["findings"][0]["message"].as_str().unwrap();
    assert!(why.starts_with("The baseline's server (main.yaml) did not start."), "{verdict}");
    assert!(verdict["log_tail"].as_str().unwrap().contains("many"), "{verdict}");
    github.forge().comment("maintainer", REASON);
    posting(desk.command(INFERCANARY, "accept")).await.expect(0);
    assert_eq!(github.forge().statuses.last().unwrap().state, "success");

    desk.write(HOSTILE, "max-num-seqs: none");
    let neither = posting(served(&desk, HOSTILE, "")).await.expect(2);
    assert!(neither.stderr.contains("did not start, and neither did the candidate's"), "{}", neither.stderr);
    posting(desk.command(INFERCANARY, "accept")).await.expect(1);
}

#[tokio::test]
async fn a_server_that_lists_its_model_while_it_loads_is_waited_for() {
    let desk = Desk::new(&format!("{PATIENT}{}gate: {{max_pairs: 3}}", pattern(4, 50, "")));
    let (up, tries) = (desk.path("up"), AtomicUsize::new(0));
    let mock = Mock::start_listing(
        move || up.exists(),
        move |request, socket| match tries.fetch_add(1, Ordering::Relaxed) {
            ..40 => mock::write(mock::reply(503, "Loading model"), socket),
            _ => mock::write(request.served(), socket),
        },
    )
    .await;
    let flags = format!(
        "compare --baseline c.yaml --candidate c.yaml --config c.yaml --out runs.jsonl --url {}",
        mock.url
    );
    let mut command = desk.command(INFERCANARY, &flags);
    command.args(["--serve", "cp {profile} up", "--stop", "rm up"]);
    let ran = Ran::of(command).await;
    let runs: Vec<Summary> = run::from_lines(&desk.read("runs.jsonl")).unwrap().runs;
    assert!(runs.len() == 6 && runs.iter().all(|run| run.delivery == Some(1.0)), "{}", ran.stderr);
}

#[tokio::test]
async fn no_server_outlives_the_command_however_that_ends() {
    for ending in [Signal::INT, Signal::TERM, Signal::KILL] {
        let desk = desk();
        desk.write("c.yaml", &pattern(600, 600_000, ""));
        let mut compare =
            Process::start(served(&desk, HOSTILE, "").args(["--stop", "echo {port} > stopped"]));
        let started = async || {
            Some(desk.read("ports").trim().to_owned()).filter(|port| is_listening(port)).ok_or(compare.log())
        };
        let port = wait_until("the server listens", started).await;
        signal(&compare, ending);
        assert_eq!(exit_code(&mut compare).await, (ending != Signal::KILL).then_some(2));
        wait_until("the server is gone", async || (!is_listening(&port)).then_some(()).ok_or(String::new()))
            .await;
        assert_eq!(desk.read("stopped").trim(), port);
    }
}

#[tokio::test]
async fn servers_that_are_up_are_compared_live_or_from_run_files() {
    let (desk, fast, slow) = (desk(), simulator(SERVER), simulator(&format!("{SERVER}sim-slowdown: 4")));
    let (fast, slow) = (fast.url(), slow.url());
    let compare = format!("compare --baseline {fast} --candidate {slow} --config c.yaml");
    assert!(desk.infercanary(&compare).await.expect(1).stdout.contains("Regression."));

    let (old, new) = ("a".repeat(40), "b".repeat(40));
    for (url, file) in [(&fast, "fast.jsonl"), (&slow, "slow.jsonl")] {
        desk.infercanary(&format!(
            "run --target {url} --config c.yaml --rounds 3 --revision {old:.7} --out {file}"
        ))
        .await
        .expect(0);
    }
    let gate =
        async |more: &str| desk.infercanary(&format!("gate --baseline fast.jsonl --candidate {more}")).await;
    gate("slow.jsonl --report r.html").await.expect(1);
    gate("slow.jsonl --report-only").await.expect(0);
    gate(&format!("slow.jsonl --sha {old}")).await.expect(1);
    gate(&format!("slow.jsonl@{} --sha {new}", &old[..7])).await.expect(1);
    assert!(gate(&format!("slow.jsonl --sha {new}")).await.expect(3).stdout.contains(&new));
    desk.write("empty.jsonl", "");
    gate("empty.jsonl").await.expect(3);
    desk.infercanary("report fast.jsonl slow.jsonl --out both.html").await.expect(0);
    assert!(desk.read("both.html").contains("<svg") && desk.read("r.html").contains("<svg"));
}

#[tokio::test]
async fn the_same_runs_on_both_sides_are_an_error() {
    let (desk, main) = (Desk::new(""), file(&recent("main", "")));
    desk.write("main", &main);
    desk.write("copy", &main);
    desk.write("both", &format!("{main}{}", file(&recent("pull", ""))));
    for (baseline, candidate) in [("main", "main"), ("main", "copy"), ("both", "both"), ("main", "both@main")]
    {
        let ran = desk.infercanary(&format!("gate --baseline {baseline} --candidate {candidate}")).await;
        ran.refused("hold the same runs");
    }
    desk.infercanary("gate --baseline both@main --candidate both@pull").await.expect(0);
}

#[tokio::test]
async fn a_torn_last_line_costs_gate_and_report_only_that_line() {
    let (desk, mut runs) = (Desk::new(""), recent("pull", ""));
    desk.write("main", &file(&recent("main", "")));
    runs.iter_mut().for_each(|run| run.identity.model = "遅".into());
    let (whole, five) = (file(&runs), file(&runs[..5]).len());
    for end in [five + 1, five + 20, whole.rfind('遅').unwrap() + 1, whole.len() - 2] {
        std::fs::write(desk.path("torn"), &whole.as_bytes()[..end]).unwrap();
        for sides in ["main --candidate torn", "torn --candidate main --report gate.html"] {
            let ran = desk.infercanary(&format!("gate --format json --baseline {sides}")).await.expect(0);
            assert!(
                ran.json()["pairs"] == 5 && ran.stderr.contains("line 6 was cut short"),
                "{}",
                ran.stderr
            );
        }
        desk.infercanary("report torn --out report.html").await.expect(0);
        assert!(desk.read("report.html").contains(">5 runs"));
    }
}
