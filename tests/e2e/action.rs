//! The scripts of the GitHub Action, run as its steps run them.

use crate::{
    github_comment::{STATUS, fault},
    support::{
        actions::{Job, MERGE, Step, assert_backed_off, pull_request},
        github::{GitHub, HEAD},
    },
};

pub async fn script(job: &Job, name: &str, variables: &[(&str, &str)]) -> Step {
    let mut command = job.command(format!("{}/action/{name}", env!("CARGO_MANIFEST_DIR")));
    job.step(command.envs(variables.iter().copied())).await
}

/// Runs a line of shell in one of the Action's checkouts, and gives its output.
async fn in_checkout(job: &Job, side: &str, line: &str) -> String {
    let line = format!(
        "mkdir -p .infercanary/{side} && cd .infercanary/{side} && git init -qb main && \
         git config user.name test && git config user.email test@example.test && {line}"
    );
    let step = job.step(job.command("sh").args(["-ec", &line])).await;
    assert_eq!(step.code, 0, "{}", step.log);
    step.log.lines().next().unwrap_or_default().into()
}

#[tokio::test]
async fn a_fork_fails_the_job_unless_it_is_allowed() {
    let github = GitHub::start().await;
    let job = Job::new(&github, &pull_request());
    for (event, pr, fork, allowed, checked_out) in [
        ("pull_request", "7", "false", "false", Some(MERGE)),
        ("pull_request", "7", "true", "false", None),
        ("pull_request_target", "7", "true", "false", None),
        ("pull_request_target", "7", "true", "true", Some("refs/pull/7/merge")),
        ("workflow_dispatch", "7", "false", "false", Some("refs/pull/7/merge")),
        ("workflow_dispatch", "7\nref=main", "false", "false", None),
        ("merge_group", "", "false", "false", Some(MERGE)),
        ("push", "", "false", "false", None),
    ] {
        let given = [("GITHUB_EVENT_NAME", event), ("PR", pr), ("FORK", fork), ("ALLOW_FORKS", allowed)];
        let step =
            script(&job, "plan", &[&given[..], &[("COMMAND", "compare"), ("SHA", HEAD)]].concat()).await;
        assert_eq!(step.outputs.get("ref").map(String::as_str), checked_out, "{given:?}");
        assert_eq!(step.code == 0, checked_out.is_some(), "{step:?}");
    }
}

/// Makes the candidate's checkout a pull request's merge, and gives its base and its head.
async fn merged(job: &Job) -> (String, String) {
    let commit = "git commit -q --allow-empty -m";
    let merge = format!(
        "{commit} a; git switch -qc pr; {commit} b; git switch -q main; {commit} c; git merge -q pr -m d"
    );
    let parents = in_checkout(job, "candidate", &format!("{merge}; git log -1 --format=%P")).await;
    parents.split_once(' ').map(|(base, head)| (base.into(), head.into())).unwrap()
}

#[tokio::test]
async fn a_manual_run_deploys_the_merge_of_the_reviewed_commit() {
    let github = GitHub::start().await;
    let job = Job::new(&github, &pull_request());
    let (_, head) = merged(&job).await;
    for workflow in
        [include_str!("../../docs/workflows/stored.yml"), include_str!("../../docs/workflows/exporter.yml")]
    {
        let workflow: serde_json::Value = serde_saphyr::from_str(workflow).unwrap();
        let steps = &workflow["jobs"]["measure"]["steps"];
        let checkout = &steps[0]["with"];
        assert!(
            checkout["ref"].as_str().unwrap().contains("refs/pull/{0}/merge") && checkout["fetch-depth"] == 2
        );
        for (reviewed, code) in [(&*head, 0), (HEAD, 1)] {
            let mut check = job.command("bash");
            check.args(["-ec", steps[1]["run"].as_str().unwrap()]).env("SHA", reviewed);
            assert_eq!(job.step(check.current_dir(job.path(".infercanary/candidate"))).await.code, code);
        }
    }
}

#[tokio::test]
async fn the_base_is_the_merges_first_parent_and_the_head_must_be_the_reviewed_one() {
    let github = GitHub::start().await;
    let job = Job::new(&github, &pull_request());
    let (base, head) = merged(&job).await;
    assert_eq!(script(&job, "base", &[("SHA", &head), ("QUEUE_BASE", "")]).await.outputs["sha"], base);
    assert_eq!(script(&job, "base", &[("SHA", HEAD), ("QUEUE_BASE", "")]).await.code, 2);
}

#[tokio::test]
async fn only_a_change_outside_the_paths_passes_unmeasured() {
    let github = GitHub::start().await;
    let job = Job::new(&github, &pull_request());
    for side in ["base", "candidate"] {
        in_checkout(&job, side, &format!("echo same >'my chart'; echo {side} >profile; git add .")).await;
    }
    let changes = async |paths| {
        script(&job, "changes", &[("PATHSPECS", paths), ("SHA", HEAD), ("COMMENT_KEY", "h100")]).await
    };
    for paths in ["my chart\nprofile\n", ""] {
        assert_eq!(changes(paths).await.outputs["changed"], "true");
    }
    assert_eq!(changes("my chart\nprofil\n").await.code, 2);
    assert!(github.forge().statuses.is_empty());

    assert_eq!(changes("my chart\n").await.outputs["changed"], "false");
    let status = github.forge().statuses.remove(0);
    assert_eq!([&status.sha, &status.state, &status.context], [HEAD, "success", "infercanary/h100"]);
}

#[tokio::test]
async fn nothing_passes_unmeasured_while_github_is_down() {
    let github = GitHub::start().await;
    github.forge().faults.push(fault(STATUS, 503, usize::MAX));
    let job = Job::new(&github, &pull_request());
    for side in ["base", "candidate"] {
        in_checkout(&job, side, "echo same >profile; git add .").await;
    }
    let step = script(&job, "changes", &[("PATHSPECS", "profile"), ("SHA", HEAD), ("COMMENT_KEY", "")]).await;
    assert!(step.code != 0 && step.outputs.is_empty(), "{step:?}");
    assert_backed_off(&github.forge().times(STATUS));
}
