//! Accepting a trade-off, against a fake GitHub.

use infercanary_gate::forge::{Acceptance, NotAccepted, Subject};
use infercanary_judge::Decision;

use crate::{
    github_comment::{NEWER, UPDATE, check, fault, post, publish},
    support::github::{GitHub, HEAD, PULL},
};

pub const REASON: &str = "/infercanary accept 111111111111 twice the\nthroughput for `batch` @all";

/// A labelled pull request whose head has this verdict.
pub async fn judged(decision: impl Into<Option<Decision>>) -> GitHub {
    let github = GitHub::start().await;
    github.forge().writers = vec!["maintainer".into(), "an-app[bot]".into()];
    github.forge().labels.push("infercanary-accept".into());
    publish(&github, HEAD, post(decision, "The report")).await;
    github
}

async fn accept(github: &GitHub) -> Result<Acceptance, NotAccepted> {
    let accepted = check(&github.url, None).accept(PULL, None).await;
    assert!(!matches!(accepted, Err(NotAccepted::Forge(_))), "{accepted:?}");
    accepted
}

fn last_state(github: &GitHub) -> String {
    github.forge().statuses.last().unwrap().state.clone()
}

#[tokio::test]
async fn a_label_and_a_reason_turn_the_status_green_once() {
    let github = judged(Decision::Regression).await;
    assert!(github.forge().comments[0].body.contains("`/infercanary accept 111111111111 REASON`"));
    github.forge().comment("maintainer", REASON);
    for _ in 0..2 {
        assert_eq!(accept(&github).await.unwrap().by, "maintainer");
    }
    let forge = github.forge();
    let [_, status] = &forge.statuses[..] else { panic!("{:?}", forge.statuses) };
    assert_eq!((&*status.state, &*status.sha), ("success", HEAD));
    assert_eq!(status.description, "Accepted by maintainer: twice the throughput for `batch` @all");
    let body = &forge.comments[0].body;
    assert!(body.contains("throughput for \\`batch\\` @\u{200b}all\n\nThe report"), "{body}");
    assert!(body.matches("Accepted").count() == 1 && !body.contains("REASON"), "{body}");
}

#[tokio::test]
async fn nothing_less_is_accepted() {
    for (labelled, author, comment) in [
        (false, "maintainer", REASON),
        (true, "contributor", REASON),
        (true, "an-app[bot]", REASON),
        (true, "maintainer", "looks fine"),
        (true, "maintainer", "/infercanary accept 111111111111"),
        (true, "maintainer", "/infercanary accept 111111111111 REASON"),
        (true, "maintainer", "/infercanary accept 1111111 too few digits"),
        (true, "maintainer", "/infercanary accept 222222222222 another commit"),
        (true, "maintainer", "> /infercanary accept 111111111111 a quotation"),
    ] {
        let github = judged(Decision::Regression).await;
        github.forge().labels.retain(|_| labelled);
        github.forge().comment(author, comment);
        assert!(matches!(accept(&github).await, Err(NotAccepted::Step { .. })), "{author}: {comment}");
        assert_eq!(publish(&github, HEAD, post(Decision::Regression, "")).await.accepted, None);
        assert!(github.forge().statuses.iter().all(|status| status.state == "failure"));
    }
}

#[tokio::test]
async fn a_commit_that_was_not_judged_cannot_be_accepted() {
    let github = judged(None).await;
    github.forge().comment("maintainer", REASON);
    assert!(matches!(accept(&github).await, Err(NotAccepted::Verdict(_))));
    assert_eq!(last_state(&github), "error");
    github.forge().statuses.clear();
    assert!(matches!(accept(&github).await, Err(NotAccepted::Verdict(_))));
}

#[tokio::test]
async fn a_pass_is_not_taken_for_an_acceptance() {
    let github = judged(Decision::Regression).await;
    publish(&github, HEAD, post(Decision::Pass, "")).await;
    github.forge().comment("maintainer", REASON);
    assert!(matches!(accept(&github).await, Err(NotAccepted::Verdict(_))));
}

#[tokio::test]
async fn a_verdict_that_was_accepted_before_it_came_stays_accepted() {
    let github = judged(None).await;
    github.forge().comment("maintainer", REASON);
    publish(&github, HEAD, post(Decision::Regression, "")).await;
    let before = github.forge().comments.clone();
    assert!(accept(&github).await.is_ok() && github.forge().comments == before);
}

#[tokio::test]
async fn accepting_again_makes_up_for_a_comment_that_could_not_be_edited() {
    let github = judged(Decision::Regression).await;
    github.forge().comment("maintainer", REASON);
    github.forge().faults.push(fault(UPDATE, 403, 1));
    assert!(matches!(check(&github.url, None).accept(PULL, None).await, Err(NotAccepted::Forge(_))));
    accept(&github).await.unwrap();
    let body = &github.forge().comments[0].body;
    assert!(body.contains("**Accepted**") && body.ends_with("commit 111111111111.</sub>\n"), "{body}");
}

#[tokio::test]
async fn a_comment_whose_marker_says_nothing_of_acceptance_is_edited_too() {
    let github = judged(Decision::Regression).await;
    let marker = format!(r#"<!-- infercanary {{"commit":"{HEAD}","replaced":[],"started":1}} -->"#);
    github.forge().comments[0].body = format!("{marker}\nThe report\nIts end\n");
    github.forge().comment("maintainer", REASON);
    for _ in 0..2 {
        accept(&github).await.unwrap();
    }
    let body = github.forge().comments[0].body.clone();
    assert!(body.matches("Accepted").count() == 1 && body.ends_with("The report\nIts end\n"), "{body}");

    github.forge().comments[0].body = format!("{marker}\nThe report\n");
    publish(&github, HEAD, post(Decision::Pass, "Another")).await;
    assert!(github.forge().comments[0].body.contains("Another"));
}

#[tokio::test]
async fn an_acceptance_holds_for_its_commit_and_its_turn_in_the_queue_only() {
    let github = judged(Decision::Inconclusive).await;
    github.forge().comment("maintainer", REASON);
    let (regression, queued) = (post(Decision::Regression, ""), "3333".parse().unwrap());
    publish(&github, HEAD, regression).await;
    assert_eq!(last_state(&github), "success");
    let published = check(&github.url, None).publish(&queued, Subject::Queued(PULL), &regression).await;
    assert!(published.comment.is_none() && last_state(&github) == "success");

    github.forge().head = NEWER.into();
    publish(&github, NEWER, regression).await;
    assert!(accept(&github).await.is_err() && last_state(&github) == "failure");
    check(&github.url, None).publish(&queued, Subject::Queued(PULL), &regression).await;
    assert_eq!(last_state(&github), "failure");
}
