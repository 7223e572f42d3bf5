//! Which repository, pull request and commit a command means: by its flags, or by a workflow's event.

use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use infercanary_gate::forge::{Commit, GitHub, Key, Repository, StatusCheck, Subject};
use serde_json::Value;

/// Where `--help` lists these flags.
pub const HEADING: &str = "GitHub";

/// Which repository, pull request and commit are meant.
#[derive(Debug, clap::Args)]
pub struct GitHubArgs {
    /// Take the repository, pull request and commit from the GitHub Actions event
    #[arg(long, help_heading = HEADING)]
    github: bool,
    /// Post to this repository, with GITHUB_TOKEN and, for Enterprise or Gitea, GITHUB_API_URL
    #[arg(long, help_heading = HEADING, value_name = "OWNER/NAME")]
    github_repo: Option<Repository>,
    /// The pull request's number
    #[arg(long, help_heading = HEADING, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pr: Option<u64>,
    /// The candidate's commit
    #[arg(long, help_heading = HEADING)]
    sha: Option<Commit>,
    /// Keep a comment and a status apart from those of other gates on the pull request
    #[arg(long, help_heading = HEADING, value_name = "KEY")]
    comment_key: Option<Key>,
    /// How long GitHub may take over one request
    #[arg(long, help_heading = HEADING, value_name = "TIME", default_value_t = GitHub::TIMEOUT.into())]
    github_timeout: humantime::Duration,
}

/// The flags, completed from the event.
pub struct Destination {
    /// Missing if nothing is to be posted.
    pub check: Option<StatusCheck>,
    pub commit: Option<Commit>,
    pub subject: Subject,
}

/// An environment variable, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn from_actions(name: &str) -> Result<String> {
    variable(name).with_context(|| {
        format!(
            "--github works inside GitHub Actions, but {name} is not set; give --github-repo, --pr and --sha"
        )
    })
}

/// What a workflow's event is about. Where it has a pull request, `GITHUB_SHA` is not that one's head.
fn read_event() -> Result<(Subject, Option<String>)> {
    let path = from_actions("GITHUB_EVENT_PATH")?;
    let unreadable = || format!("cannot read the event in GITHUB_EVENT_PATH ({path})");
    let event: Value =
        serde_json::from_slice(&fs::read(&path).with_context(unreadable)?).with_context(unreadable)?;
    let text = |pointer| event.pointer(pointer).and_then(Value::as_str);
    let number = |pointer| event.pointer(pointer).and_then(Value::as_u64);
    let commented = number("/issue/number").filter(|_| event["issue"]["pull_request"].is_object());
    let pull =
        number("/pull_request/number").or(commented).or(number("/workflow_run/pull_requests/0/number"));
    // A merge queue's branch is named gh-readonly-queue/BASE/pr-NUMBER-SHA.
    let queued = || text("/merge_group/head_ref")?.rsplit_once("/pr-")?.1.split('-').next()?.parse().ok();
    let subject = pull.map(Subject::PullRequest).or(queued().map(Subject::Queued)).unwrap_or(Subject::Branch);
    let heads = ["/pull_request/head/sha", "/merge_group/head_sha", "/workflow_run/head_sha"];
    Ok((subject, heads.into_iter().find_map(text).map(String::from)))
}

impl GitHubArgs {
    /// Checks the flags and the environment. It sends nothing.
    pub fn resolve(&self) -> Result<Destination> {
        let (subject, head) = if self.github { read_event()? } else { (Subject::Branch, None) };
        let subject = self.pr.map_or(subject, Subject::PullRequest);
        let pushed = || variable("GITHUB_SHA").filter(|_| self.github && subject == Subject::Branch);
        let commit = match (&self.sha, head.or_else(pushed)) {
            (None, Some(head)) => Some(head.parse().map_err(|cause| anyhow!("the event's commit: {cause}"))?),
            (given, _) => given.clone(),
        };
        let repository = match &self.github_repo {
            None if self.github => Some(
                from_actions("GITHUB_REPOSITORY")?
                    .parse()
                    .map_err(|cause| anyhow!("GITHUB_REPOSITORY: {cause}"))?,
            ),
            given => given.clone(),
        };
        let check = repository.map(|repository| self.check(repository)).transpose()?;
        Ok(Destination { check, commit, subject })
    }

    fn check(&self, repository: Repository) -> Result<StatusCheck> {
        let token = variable("GITHUB_TOKEN").context(
            "posting to GitHub needs GITHUB_TOKEN; in a workflow, set `GITHUB_TOKEN: ${{ github.token }}` under `env`",
        )?;
        let api = variable("GITHUB_API_URL").unwrap_or("https://api.github.com".into());
        let api = api.parse().map_err(|cause| anyhow!("GITHUB_API_URL: {cause}"))?;
        let job = variable("GITHUB_SERVER_URL").zip(variable("GITHUB_RUN_ID"));
        let details =
            job.and_then(|(server, run)| format!("{server}/{repository}/actions/runs/{run}").parse().ok());
        let forge = GitHub::new(api, repository, &token, self.github_timeout.into())?;
        Ok(StatusCheck::new(Box::new(forge), self.comment_key.as_ref(), details))
    }
}
