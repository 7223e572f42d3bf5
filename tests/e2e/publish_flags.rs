//! The binary's GitHub flags, on its own and under the Action.

use serde_json::{Value, json};

use crate::{
    action::script,
    github_accept::{REASON, judged},
    support::{
        actions::{Job, MERGE, Step, pull_request},
        gauges::{file, recent},
        github::{Fault, GitHub, HEAD, PULL},
        process::free_address,
    },
};

/// A job whose base checkout has the run files of a baseline and of a much slower candidate.
fn job(github: &GitHub, event: &Value) -> Job {
    let job = Job::new(github, event);
    for (name, profile) in [("main", "max-num-seqs: 256"), ("slow", "sim-step-ms: 100")] {
        job.write(&format!(".infercanary/base/{name} runs"), &file(&recent(name, profile)));
    }
    job
}

async fn gate(job: &Job, flags: &[&str], unset: &str) -> Step {
    let mut command = job.command("infercanary");
    command.args(["gate", "--baseline=main runs", "--candidate=slow runs"]).args(flags).env_remove(unset);
    job.step(command.current_dir(job.path(".infercanary/base"))).await
}

#[tokio::test]
async fn the_event_says_which_commit_gets_the_verdict() {
    let queue = json!({"head_sha": HEAD, "head_ref": "refs/heads/gh-readonly-queue/main/pr-7-abc"});
    for (event, sha, comments) in [
        (pull_request(), HEAD, 1),
        (json!({"workflow_run": {"head_sha": HEAD, "pull_requests": [{"number": PULL}]}}), HEAD, 1),
        (json!({"merge_group": queue}), HEAD, 0),
        (json!({"ref": "refs/heads/main"}), MERGE, 0),
    ] {
        let github = GitHub::start().await;
        let step = gate(&job(&github, &event), &["--github"], "").await;
        assert_eq!((step.code, &*step.outputs["verdict"]), (1, "regression"), "{step:?}");
        assert!(step.summary.contains("**Regression"), "{step:?}");
        let forge = github.forge();
        assert_eq!(
            (&*forge.statuses[0].sha, &*forge.statuses[0].state, forge.comments.len()),
            (sha, "failure", comments)
        );
        assert_eq!(forge.statuses[0].target_url, "https://github.example/owner/serving/actions/runs/42");
        assert_eq!(step.outputs["comment-id"].is_empty(), comments == 0);
    }
}

#[tokio::test]
async fn a_read_only_token_changes_neither_verdict_nor_exit_code() {
    let github = GitHub::start().await;
    for operation in ["issues/create-comment", "repos/create-commit-status"] {
        github.forge().faults.push(Fault { operation, status: 403, times: usize::MAX, ..Fault::default() });
    }
    let job = job(&github, &pull_request());
    for (flags, code) in [(&["--github"][..], 1), (&["--github", "--report-only"], 0)] {
        let step = gate(&job, flags, "").await;
        assert_eq!((step.code, &*step.outputs["verdict"]), (code, "regression"), "{step:?}");
        assert!(
            step.log.contains("comment was not posted") && step.log.contains("status was not set"),
            "{step:?}"
        );
        assert!(step.summary.contains("**Regression"));
    }
}

#[tokio::test]
async fn bad_flags_are_refused_before_anything_is_judged() {
    let github = GitHub::start().await;
    let job = job(&github, &json!({}));
    for (flags, unset, expected) in [
        (&["--github"][..], "GITHUB_TOKEN", "needs GITHUB_TOKEN"),
        (&["--github"], "GITHUB_EVENT_PATH", "GITHUB_EVENT_PATH is not set"),
        (&["--github", "--pr=7"], "", "give --sha"),
        (&["--github-repo=owner/../../user"], "", "OWNER/NAME"),
        (&["--github", "--sha=main"], "", "hexadecimal"),
        (&["--github", "--comment-key=a-->b"], "", "a key has"),
        (&["--github", "--report=absent/report.html"], "", "no folder absent"),
    ] {
        let step = gate(&job, flags, unset).await;
        assert!(step.code == 2 && step.log.contains(expected) && step.outputs.is_empty(), "{step:?}");
    }
    assert!(github.forge().requests.is_empty());
}

#[tokio::test]
async fn the_action_fails_on_a_regression_until_it_is_accepted() {
    let github = judged(infercanary_judge::Decision::Pass).await;
    let job = job(&github, &pull_request());
    job.write(".infercanary/out/.keep", "");
    let inputs =
        [("INPUT_COMMAND", "gate"), ("INPUT_BASELINE", "main runs"), ("INPUT_CANDIDATE", "slow runs")];
    let step = script(&job, "run", &inputs).await;
    assert!(step.code == 1 && job.path(".infercanary/out/report.html").exists(), "{step:?}");

    let on_comment = Job::new(&github, &json!({"issue": {"number": PULL, "pull_request": {}}}));
    let step = script(&on_comment, "run", &[("INPUT_COMMAND", "accept")]).await;
    assert!(step.code == 1 && step.log.contains("Not accepted: a reason"), "{step:?}");
    github.forge().comment("maintainer", REASON);
    assert_eq!(script(&on_comment, "run", &[("INPUT_COMMAND", "accept")]).await.code, 0);
    assert_eq!(github.forge().statuses.last().unwrap().state, "success");

    let step = script(&job, "run", &inputs).await;
    assert_eq!((step.code, &*step.outputs["accepted"]), (0, "true"), "{step:?}");
}

#[tokio::test]
async fn the_action_does_not_pass_on_earlier_runs_when_measuring_fails() {
    let github = GitHub::start().await;
    let job = job(&github, &pull_request());
    job.write(".infercanary/out/runs.jsonl", &file(&recent(HEAD, "max-num-seqs: 256")));
    let (earlier, dead) = (job.path(".infercanary/out/runs.jsonl"), format!("http://{}", free_address()));
    let inputs = [("INPUT_COMMAND", "gate"), ("INPUT_BASELINE", "main runs"), ("INPUT_SHA", HEAD)];
    let step =
        script(&job, "run", &[&inputs[..], &[("INPUT_CANDIDATE", earlier.to_str().unwrap())]].concat()).await;
    assert_eq!(step.code, 0, "{step:?}");
    let step = script(
        &job,
        "run",
        &[&inputs[..], &[("INPUT_URL", &*dead), ("INPUT_ROUNDS", "1"), ("INPUT_SIZE", "short")]].concat(),
    )
    .await;
    assert!(
        step.code == 3 && step.outputs["headline"].contains("Measuring the candidate broke off"),
        "{step:?}"
    );
    assert_eq!(github.forge().statuses.last().unwrap().state, "failure");
}

#[tokio::test]
async fn the_action_serves_the_bases_profile_under_the_bases_config() {
    let github = GitHub::start().await;
    let job = Job::new(&github, &pull_request());
    let pattern = json!({"name": "p", "stages": [{"duration": "200ms", "rate": 20}], "arrivals": "uniform",
        "shapes": [{"name": "s", "prompt_tokens": 16, "output_tokens": 2}]});
    job.write(".infercanary/base/gate.yaml", &json!({"patterns": [pattern]}).to_string());
    job.write(".infercanary/base/a $profile", "max-num-seqs: 8");
    job.write(".infercanary/candidate/gate.yaml", "not a config");
    job.write(".infercanary/candidate/a $profile", "max-num-seqs: 0");
    job.write(".infercanary/out/.keep", "");
    let serve = "echo \"given: $HF_TOKEN.$GITHUB_TOKEN.\"\ninfercanary sim --profile {profile} --listen 127.0.0.1:{port}";
    let inputs = [
        ("INPUT_COMMAND", "compare"),
        ("INPUT_CONFIG", "gate.yaml"),
        ("INPUT_PROFILE", "a $profile"),
        ("INPUT_SERVE", serve),
        ("INPUT_PASS_ENV", "OTHER\nHF_TOKEN\n"),
        ("HF_TOKEN", "hf"),
    ];
    let step = script(&job, "run", &inputs).await;
    assert!(step.code == 1 && step.outputs["headline"].contains("did not start"), "{step:?}");
    let comment = github.forge().comments.remove(0).body;
    assert!(comment.contains("given: hf..") && comment.contains("max-num-seqs"), "{comment}");
}
