//! Text from configs, servers and pull requests, on its way through the binary to a job and a comment.

use infercanary_judge::Decision;
use serde_json::{Value, json};

use crate::{
    github_accept::judged,
    support::{
        actions::{Job, Step, pull_request},
        gauges::{file, recent},
        github::GitHub,
    },
};

/// Markup, a mention, both forms of workflow command, and a shell command.
const HOSTILE: &str = "::error::<img src=x> ##[error] @team **a** $(touch owned)";

#[track_caller]
fn assert_inert(step: &Step, job: &Job, github: &GitHub) {
    step.assert_no_workflow_command();
    assert!(step.outputs.keys().eq(["accepted", "comment-id", "headline", "verdict"]), "{step:?}");
    for markdown in [&step.summary, &github.forge().comments[0].body] {
        // An indented line is code.
        let prose: String = markdown.lines().filter(|line| !line.starts_with("    ")).collect();
        assert!(prose.contains("&lt;img"), "{markdown}");
        assert!(["<img", "@team", "**a**"].iter().all(|markup| !prose.contains(markup)), "{markdown}");
    }
    let page = std::fs::read_to_string(job.path("report.html")).unwrap();
    assert!(page.contains("&lt;img") && !page.contains("<img") && !job.path("owned").exists());
}

#[tokio::test]
async fn names_in_runs_stay_text_and_hundreds_of_them_fit_a_comment() {
    let github = GitHub::start().await;
    let (job, text) = (Job::new(&github, &pull_request()), format!("\n{HOSTILE}\nforged=true"));
    for (name, profile) in [("main", ""), ("slow", "sim-slowdown: 3")] {
        let mut runs = recent(name, profile);
        for run in &mut runs {
            let shape = run.shapes.pop_first().unwrap().1;
            run.shapes = (0..150)
                .map(|index| (format!("{text}{}{index}", "遅🐢".repeat(20)), shape.clone()))
                .collect();
            (run.pattern, run.identity.model) = (text.clone(), format!("{name}{text}"));
        }
        job.write(name, &file(&runs));
    }
    for format in ["text", "json"] {
        let flags = format!("--github --report report.html --format {format}");
        let step = job.infercanary(&format!("gate --baseline main --candidate slow {flags}")).await;
        assert_eq!(step.code, 1, "{step:?}");
        assert_inert(&step, &job, &github);
        if format == "json" {
            let verdict: Value = serde_json::from_str(step.log.lines().next().unwrap()).unwrap();
            assert!(verdict["measures"][0]["cells"][0][0] == text && step.log.len() > 300_000);
        }
    }
    let forge = github.forge();
    let [comment] = &forge.comments[..] else { panic!("{} comments", forge.comments.len()) };
    assert!(comment.body.len() < 65_536 && comment.body.contains("-->\n❌ **Regression.**"));
    assert!(comment.body.contains("Shortened to fit") && forge.statuses.len() == 2);
}

#[tokio::test]
async fn a_profiles_name_its_servers_log_and_a_patterns_name_stay_text() {
    let github = GitHub::start().await;
    let (job, profile) = (Job::new(&github, &pull_request()), format!("{HOSTILE}\n{HOSTILE}"));
    let pattern = json!({"name": HOSTILE, "stages": [{"duration": "200ms", "rate": 20}], "arrivals": "uniform",
        "shapes": [{"name": HOSTILE, "prompt_tokens": 16, "output_tokens": 2}]});
    job.write("c.yaml", &json!({"patterns": [pattern]}).to_string());
    job.write("main", "max-num-seqs: 8");
    job.write(&profile, &format!("```\n{HOSTILE}\r{HOSTILE}\n"));
    let mut command = job.command("infercanary");
    command.args("compare --baseline main --config c.yaml --github --report report.html".split(' '));
    let serve = "cat {profile}; infercanary sim --profile {profile} --listen 127.0.0.1:{port}";
    let step =
        job.step(command.args(["--candidate", &profile, "--serve", serve, "--stop", "ls {profile}"])).await;
    assert!(step.code == 1 && step.summary.contains(&format!("\n    {HOSTILE}")), "{step:?}");
    assert_inert(&step, &job, &github);
}

#[tokio::test]
async fn a_reason_for_accepting_stays_text() {
    let github = judged(Decision::Regression).await;
    github.forge().comment("maintainer", &format!("/infercanary accept 111111111111\n{HOSTILE}"));
    let job = Job::new(&github, &pull_request());
    let step = job.infercanary("accept --github").await;
    assert!(step.code == 0 && step.log.contains("@team"), "{step:?}");
    step.assert_no_workflow_command();

    job.write("main", &file(&recent("main", "")));
    job.write("slow", &file(&recent("slow", "sim-slowdown: 3")));
    let step = job.infercanary("gate --baseline main --candidate slow --github --report report.html").await;
    assert!(step.log.contains("@team") && step.summary.contains("&lt;img"), "{step:?}");
    assert!(!step.summary.contains("@team") && !github.forge().comments[0].body.contains("@team"));
    step.assert_no_workflow_command();
}
