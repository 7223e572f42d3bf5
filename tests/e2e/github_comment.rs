//! The comment and the status, against a fake GitHub.

use std::time::Duration;

use infercanary_gate::forge::{self, Commented, Post, Published, StatusCheck, Subject};
use infercanary_judge::Decision;

use crate::support::github::{ACTIONS, Fault, GitHub, HEAD, PULL, REPOSITORY, TOKEN};

pub const NEWER: &str = "2222222222222222222222222222222222222222";
pub const CREATE: &str = "issues/create-comment";
pub const UPDATE: &str = "issues/update-comment";
pub const STATUS: &str = "repos/create-commit-status";

pub fn check(url: &str, key: Option<&str>) -> StatusCheck {
    let key = key.map(|key| key.parse().unwrap());
    let forge =
        forge::GitHub::new(url.parse().unwrap(), REPOSITORY.parse().unwrap(), TOKEN, forge::GitHub::TIMEOUT);
    StatusCheck::new(Box::new(forge.unwrap()), key.as_ref(), None)
}

pub fn post(decision: impl Into<Option<Decision>>, markdown: &str) -> Post<'_> {
    Post { decision: decision.into(), headline: "The headline", markdown, report_only: false }
}

pub async fn publish(github: &GitHub, sha: &str, post: Post<'_>) -> Published {
    check(&github.url, None).publish(&sha.parse().unwrap(), Subject::PullRequest(PULL), &post).await
}

async fn pass(github: &GitHub, sha: &str, markdown: &str) -> Commented {
    publish(github, sha, post(Decision::Pass, markdown)).await.comment.unwrap().unwrap()
}

pub fn fault(operation: &'static str, status: u16, times: usize) -> Fault {
    Fault { operation, status, times, ..Fault::default() }
}

#[tokio::test]
async fn only_our_own_comment_is_edited_whatever_the_token() {
    for (author, minimal, status_fails) in [
        (ACTIONS, false, false),
        (ACTIONS, false, true),
        (ACTIONS, true, false),
        ("our-app[bot]", false, false),
        ("a-person", false, false),
        ("a-person", false, true),
    ] {
        let github = GitHub::start().await;
        github.forge().author = author.into();
        github.forge().minimal = minimal;
        github.forge().faults.extend(status_fails.then(|| fault(STATUS, 403, usize::MAX)));
        pass(&github, HEAD, "first").await;
        // The copies come before ours.
        let ours = github.forge().comments.remove(0).body;
        let quoted = format!("> {ours}");
        for (author, body) in
            [("reviewer", &ours), ("other-app[bot]", &ours), (author, &quoted), (author, &ours)]
        {
            github.forge().comment(author, body);
        }
        let before = github.forge().comments.clone();
        assert_eq!(pass(&github, HEAD, "second").await, Commented::Written(Some(before[3].id)), "{author}");
        let forge = github.forge();
        assert_eq!((forge.comments.len(), &forge.comments[..3]), (4, &before[..3]));
        assert!(forge.comments[3].body.contains("second") && !forge.comments[3].body.contains("first"));
    }
}

#[tokio::test]
async fn a_persons_copy_is_left_alone_when_our_author_is_unknown() {
    let github = GitHub::start().await;
    github.forge().minimal = true;
    pass(&github, HEAD, "first").await;
    github.forge().comments[0].author = "reviewer".into();
    pass(&github, HEAD, "second").await;
    let forge = github.forge();
    assert_eq!((forge.count(UPDATE), forge.comments.len()), (0, 2));
}

#[tokio::test]
async fn no_second_comment_is_made_while_github_cannot_say_whose_token_it_is() {
    let github = GitHub::start().await;
    github.forge().author = "a-person".into();
    pass(&github, HEAD, "first").await;
    for operation in [STATUS, "users/get-authenticated"] {
        let headers = vec![("retry-after", "3600".into())];
        github.forge().faults.push(Fault { headers, ..fault(operation, 429, 1) });
    }
    let published = publish(&github, HEAD, post(Decision::Pass, "second")).await;
    assert_eq!(github.forge().comments.len(), 1);
    assert!(published.comment.unwrap().unwrap_err().to_string().contains("rate limit"));
}

#[tokio::test]
async fn our_comment_is_found_as_number_120_of_130() {
    let elsewhere = GitHub::start().await;
    for (unpaged, links_elsewhere) in [(false, false), (true, false), (false, true)] {
        let github = GitHub::start().await;
        github.forge().unpaged = unpaged;
        if links_elsewhere {
            github.forge().link_base.clone_from(&elsewhere.url);
        }
        (0..119).for_each(|_| drop(github.forge().comment("reviewer", "earlier")));
        pass(&github, HEAD, "first").await;
        (0..10).for_each(|_| drop(github.forge().comment("reviewer", "later")));
        pass(&github, HEAD, "second").await;
        let forge = github.forge();
        assert_eq!((forge.count(CREATE), forge.count(UPDATE), forge.comments.len()), (1, 1, 130));
        assert!(forge.comments[119].body.contains("second"));
    }
    assert!(elsewhere.forge().requests.is_empty(), "the token went to another origin");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (github, elsewhere) = (GitHub::start().await, GitHub::start().await);
    let headers = vec![("location", format!("{}/user", elsewhere.url))];
    github.forge().faults.push(Fault { headers, ..fault(STATUS, 307, 1) });
    let error = publish(&github, HEAD, post(Decision::Pass, "")).await.status.unwrap_err();
    assert!(error.to_string().contains("renamed") && github.forge().statuses.is_empty(), "{error}");
}

#[tokio::test]
async fn each_key_has_its_own_comment_and_status() {
    let github = GitHub::start().await;
    for key in [Some("h100-tp2"), Some("h100"), None, Some("h100")] {
        check(&github.url, key)
            .publish(&HEAD.parse().unwrap(), Subject::PullRequest(PULL), &post(Decision::Pass, ""))
            .await;
    }
    let forge = github.forge();
    assert_eq!((forge.comments.len(), forge.count(UPDATE)), (3, 1));
    let contexts: Vec<_> = forge.statuses.iter().map(|status| &status.context).collect();
    assert_eq!(contexts, ["infercanary/h100-tp2", "infercanary/h100", "infercanary", "infercanary/h100"]);
}

#[tokio::test]
async fn an_old_commit_gets_its_status_but_not_the_comment() {
    for minimal in [false, true] {
        let github = GitHub::start().await;
        github.forge().minimal = minimal;
        pass(&github, HEAD, "old").await;
        github.forge().head = NEWER.into();
        pass(&github, NEWER, "new").await;
        assert_eq!(pass(&github, HEAD, "old again").await, Commented::Superseded);
        let forge = github.forge();
        assert!(forge.comments.len() == 1 && forge.comments[0].body.contains("\nnew\n"));
        assert_eq!(forge.statuses.last().unwrap().sha, HEAD);
    }
}

#[tokio::test]
async fn a_slow_job_does_not_replace_one_that_started_later() {
    let github = GitHub::start().await;
    github.forge().minimal = true;
    let slow = check(&github.url, None);
    tokio::time::sleep(Duration::from_millis(5)).await;
    pass(&github, NEWER, "new").await;
    let published =
        slow.publish(&HEAD.parse().unwrap(), Subject::PullRequest(PULL), &post(Decision::Pass, "old")).await;
    assert_eq!(published.comment.unwrap().unwrap(), Commented::Superseded);
}

#[tokio::test]
async fn a_force_push_back_to_an_earlier_commit_is_commented_on() {
    let github = GitHub::start().await;
    for sha in [HEAD, NEWER, HEAD] {
        github.forge().head = sha.into();
        assert_eq!(pass(&github, sha, "").await, Commented::Written(Some(1001)));
    }
}

#[tokio::test]
async fn a_write_that_only_seemed_to_fail_is_not_repeated() {
    for (applied, author) in [(true, ACTIONS), (true, "unknown-person"), (false, ACTIONS)] {
        let github = GitHub::start().await;
        github.forge().minimal = true;
        github.forge().author = author.into();
        github.forge().faults.push(Fault { applied, ..fault(CREATE, 502, 1) });
        assert_eq!(pass(&github, HEAD, "verdict").await, Commented::Written(Some(1001)));
        assert_eq!(github.forge().comments.len(), 1);
    }
}

#[tokio::test]
async fn a_write_that_lands_after_its_retry_is_removed() {
    let github = GitHub::start().await;
    github.forge().faults.push(Fault { applied: true, ..fault(CREATE, 504, 1) });
    // The first comment is out of sight for the retry's look, and is back before the last one.
    let hide = async {
        let first = loop {
            if let Some(first) = github.forge().comments.pop() {
                break first;
            }
            tokio::task::yield_now().await;
        };
        while github.forge().comments.is_empty() {
            tokio::task::yield_now().await;
        }
        github.forge().comment(ACTIONS, &first.body);
    };
    tokio::join!(pass(&github, HEAD, "verdict"), hide);
    let forge = github.forge();
    assert_eq!((forge.count(CREATE), forge.comments.len()), (2, 1));
}

#[tokio::test]
async fn a_rate_limit_is_waited_out_unless_it_is_long() {
    let github = GitHub::start().await;
    github.forge().faults.push(Fault { headers: vec![("retry-after", "2".into())], ..fault(CREATE, 403, 1) });
    pass(&github, HEAD, "verdict").await;
    let creates = |github: &GitHub| github.forge().times(CREATE);
    assert!(matches!(creates(&github)[..], [first, second] if second - first >= Duration::from_secs(2)));

    let spent = vec![("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", "99999999999".into())];
    for headers in [vec![("retry-after", "3600".into())], spent] {
        let github = GitHub::start().await;
        github.forge().faults.push(Fault { headers, ..fault(CREATE, 429, usize::MAX) });
        let error = publish(&github, HEAD, post(Decision::Pass, "")).await.comment.unwrap().unwrap_err();
        assert!(error.to_string().contains("rate limit") && creates(&github).len() == 1, "{error}");
    }
}

#[tokio::test]
async fn the_status_and_the_comment_fail_apart() {
    for (operation, code, tries) in [(CREATE, 403, 1), (STATUS, 403, 1), (CREATE, 500, 4), (STATUS, 503, 4)] {
        let github = GitHub::start().await;
        github.forge().faults.push(fault(operation, code, usize::MAX));
        let Published { status, comment, .. } = publish(&github, HEAD, post(Decision::Regression, "")).await;
        let error = status.err().xor(comment.unwrap().err()).unwrap();
        assert!(
            error.to_string().contains(&code.to_string()) && !format!("{error} {error:?}").contains(TOKEN),
            "{error}"
        );
        assert_eq!(error.to_string().contains("from a fork"), code == 403);
        let forge = github.forge();
        assert_eq!((forge.count(operation), forge.comments.len() + forge.statuses.len()), (tries, 1));
    }
}

#[tokio::test]
async fn only_a_pass_or_a_watching_team_gets_a_green_status() {
    let github = GitHub::start().await;
    for (state, blocking, watching) in [
        (Some(Decision::Pass), "success", "success"),
        (Some(Decision::Regression), "failure", "success"),
        (Some(Decision::Inconclusive), "failure", "success"),
        (None, "error", "error"),
    ] {
        for (report_only, expected) in [(false, blocking), (true, watching)] {
            publish(&github, HEAD, Post { report_only, ..post(state, "") }).await;
            let forge = github.forge();
            let status = forge.statuses.last().unwrap();
            assert_eq!(status.state, expected, "{state:?}");
            assert_eq!(status.description.starts_with("Report only"), expected != blocking);
            assert_eq!(forge.comments[0].body.contains("Report only"), expected != blocking);
        }
    }
}
