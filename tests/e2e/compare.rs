//! `compare`, and `gate` on run files.

use std::{net::TcpStream, process::Command};

use infercanary_model::{run, summary::Summary};
use rustix::process::Signal;

use crate::support::{
    process::{Process, wait_until},
    programs::{Desk, INFERCANARY, PATIENT, Ran, exit_code, pattern, signal, simulator},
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
    assert_eq!((&verdict["verdict"], &verdict["pairs"]), (&"regression".into(), &3.into()));
    let env = desk.read("env");
    assert!(!env.contains("very-secret") && env.contains("wanted") && env.contains("harmless"), "{env}");
    assert!(!desk.path("owned").exists() && desk.read("report.html").contains("report: regression"));

    let runs: Vec<Summary> = run::from_lines(&desk.read("runs.jsonl")).unwrap().runs;
    let order: String = runs.iter().map(|run| format!("{}{} ", &run.target[..1], run.seed)).collect();
    assert_eq!(order, "b0 c0 c1 b1 b2 c2 ");
    assert!(runs.is_sorted_by(|a, b| a.identity.deployment < b.identity.deployment));
    assert_eq!(Ran::of(served(&desk, HOSTILE, "--out runs.jsonl")).await.expect(1).json()["pairs"], 4);
}

#[tokio::test]
async fn a_candidate_that_does_not_start_is_a_regression_and_a_baseline_is_an_error() {
    let desk = desk();
    desk.write("broken.yaml", "max-num-seqs: many");
    let verdict = Ran::of(served(&desk, "broken.yaml", "")).await.expect(1).json();
    assert!(verdict["log_tail"].as_str().unwrap().contains("max-num-seqs"), "{verdict}");
    desk.write("main.yaml", "max-num-seqs: many");
    assert!(
        Ran::of(served(&desk, HOSTILE, ""))
            .await
            .expect(2)
            .stderr
            .contains("the baseline's server (main.yaml) did not start")
    );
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
            "run --target {url} --config c.yaml --rounds 3 --revision {old} --out {file}"
        ))
        .await
        .expect(0);
    }
    let gate =
        async |more: &str| desk.infercanary(&format!("gate --baseline fast.jsonl --candidate {more}")).await;
    gate("slow.jsonl --report r.html").await.expect(1);
    gate("slow.jsonl --report-only").await.expect(0);
    gate(&format!("slow.jsonl --sha {old}")).await.expect(1);
    assert!(gate(&format!("slow.jsonl --sha {new}")).await.expect(3).stdout.contains(&new));
    desk.write("empty.jsonl", "");
    gate("empty.jsonl").await.expect(3);
    desk.infercanary("report fast.jsonl slow.jsonl --out both.html").await.expect(0);
    assert!(desk.read("both.html").contains("<svg") && desk.read("r.html").contains("<svg"));
}
