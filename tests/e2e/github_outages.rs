//! The binary while GitHub is down, slow or rate-limiting.

use crate::{
    github_accept::{REASON, judged},
    github_comment::{CREATE, STATUS, UPDATE, fault},
    support::{
        actions::{Job, Step, assert_backed_off, pull_request},
        gauges::{file, recent},
        github::{Fault, GitHub},
        process::free_address,
    },
};

const ALWAYS: usize = usize::MAX;
const GATE: &str = "gate --baseline main --candidate slow --github";

/// A job with a regression to post.
fn job(github: &GitHub) -> Job {
    let job = Job::new(github, &pull_request());
    job.write("main", &file(&recent("main", "")));
    job.write("slow", &file(&recent("slow", "sim-slowdown: 3")));
    job
}

#[track_caller]
fn assert_blocked(step: &Step) {
    let outputs = ["verdict", "accepted"].map(|name| &*step.outputs[name]);
    assert_eq!((step.code, outputs), (1, ["regression", "false"]), "{step:?}");
    step.assert_no_workflow_command();
}

/// Nothing answers properly until the second job, which must then make the only comment.
async fn outage(fault: Fault, flags: &str, said: &str) -> Vec<std::time::Instant> {
    let github = GitHub::start().await;
    github.forge().faults.push(fault);
    let job = job(&github);
    let step = job.infercanary(&format!("{GATE} {flags}")).await;
    assert_blocked(&step);
    assert!(step.log.contains("status was not set") && step.log.contains(said), "{step:?}");
    let tries = github.forge().times(STATUS);
    assert!(github.forge().requests.len() <= 3 * tries.len(), "the pull request, the status and the user");

    github.forge().faults.clear();
    assert_blocked(&job.infercanary(GATE).await);
    let forge = github.forge();
    assert!(forge.comments.len() == 1 && forge.statuses.iter().all(|status| status.state == "failure"));
    tries
}

#[tokio::test]
async fn a_github_that_is_down_slow_or_limiting_is_given_up_on_and_passes_nothing() {
    let limit =
        |seconds: &str| Fault { headers: vec![("retry-after", seconds.into())], ..fault("", 429, ALWAYS) };
    let refused = async {
        let (job, dead) = (job(&GitHub::start().await), format!("http://{}", free_address()));
        let step =
            job.step(job.command("infercanary").args(GATE.split(' ')).env("GITHUB_API_URL", &dead)).await;
        assert_blocked(&step);
        assert!(step.log.contains(&format!("cannot reach GitHub at {dead}")), "{step:?}");
    };
    let ((), down, slow, limited, spent) = tokio::join!(
        refused,
        outage(fault("", 503, ALWAYS), "", "503"),
        outage(Fault { hangs: true, ..fault("", 0, ALWAYS) }, "--github-timeout 1s", "no reply within 1s"),
        outage(limit("1"), "", "rate limit"),
        outage(limit("3600"), "", "Try again in 3600 s"),
    );
    [&down, &slow, &limited].into_iter().for_each(|tries| assert_backed_off(tries));
    assert!((limited[1] - limited[0]).as_secs() >= 1, "it waits as long as it is asked to");
    assert_eq!(spent.len(), 1, "an hour is not waited for");
}

#[tokio::test]
async fn a_write_that_fails_hangs_or_is_limited_ends_as_one_comment() {
    let recovers = async |fault: Fault| {
        let github = GitHub::start().await;
        let faults = [CREATE, UPDATE].map(|operation| Fault { operation, ..fault.clone() });
        github.forge().faults.extend(faults);
        let job = job(&github);
        for _ in 0..2 {
            let step = job.infercanary(&format!("{GATE} --github-timeout 3s")).await;
            assert_blocked(&step);
            assert_eq!(
                (&*step.outputs["comment-id"], github.forge().comments.len()),
                ("1001", 1),
                "{step:?}"
            );
        }
        assert!(
            github.forge().faults[0].times == 0 && github.forge().comments[0].body.contains("**Regression")
        );
    };
    tokio::join!(
        recovers(fault("", 502, 1)),
        recovers(Fault { applied: true, ..fault("", 502, 1) }),
        recovers(Fault { applied: true, hangs: true, ..fault("", 0, 1) }),
        recovers(Fault { headers: vec![("retry-after", "1".into())], ..fault("", 403, 1) }),
    );
}

#[tokio::test]
async fn nothing_is_accepted_while_github_cannot_say_who_may_accept() {
    let github = judged(infercanary_judge::Decision::Regression).await;
    github.forge().comment("maintainer", REASON);
    github.forge().faults.push(fault("repos/get-collaborator-permission-level", 503, ALWAYS));
    let job = job(&github);
    assert_eq!(job.infercanary("accept --github").await.code, 2);
    assert_blocked(&job.infercanary(GATE).await);
    assert!(github.forge().statuses.iter().all(|status| status.state == "failure"));
}
