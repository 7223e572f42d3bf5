//! Where a verdict goes besides standard output: GitHub, the job summary and the step's outputs.

use std::{fs, io::Write, process::ExitCode};

use anyhow::{Result, bail};
use infercanary_gate::forge::{Acceptance, Commented, Commit, Post};
use infercanary_judge::Decision;

use crate::{
    destination::{Destination, GitHubArgs, HEADING, variable},
    process::say,
};

/// The flags that `gate` and `compare` share.
#[derive(Debug, clap::Args)]
pub struct PublishArgs {
    #[command(flatten)]
    github: GitHubArgs,
    /// Show a regression or an inconclusive result, but exit 0 and set a passing status
    #[arg(long, help_heading = HEADING)]
    report_only: bool,
}

impl PublishArgs {
    /// Call it before measuring, so that a mistake in the flags costs no time on the GPU.
    pub fn prepare(&self) -> Result<Publisher> {
        let to = self.github.resolve()?;
        if to.check.is_some() && to.commit.is_none() {
            bail!("posting to GitHub needs the commit that is measured; give --sha");
        }
        Ok(Publisher { to, report_only: self.report_only })
    }
}

pub struct Publisher {
    to: Destination,
    report_only: bool,
}

impl Publisher {
    pub fn sha(&self) -> Option<&str> {
        self.to.commit.as_ref().map(Commit::as_str)
    }

    /// The pull request's number, also in a merge queue.
    pub fn pr(&self) -> Option<u64> {
        self.to.subject.pull_request()
    }

    /// Publishes wherever it was asked to, and gives the command's exit code. A failure to publish
    /// is stated on standard error, and changes neither the verdict nor the code. `headline` is one line.
    pub async fn publish(&self, decision: Option<Decision>, headline: &str, markdown: &str) -> ExitCode {
        let (verdict, code) = match decision {
            Some(Decision::Pass) => ("pass", 0),
            Some(Decision::Regression) => ("regression", 1),
            None => ("error", 2),
            Some(Decision::Inconclusive) => ("inconclusive", 3),
        };
        let post = Post { decision, headline, markdown, report_only: self.report_only };
        let (accepted, comment) = self.post(&post).await;
        append("GITHUB_STEP_SUMMARY", &post.summary(accepted.as_ref()));
        let outputs = [
            ("verdict", verdict.into()),
            ("headline", headline.into()),
            ("accepted", accepted.is_some().to_string()),
            ("comment-id", comment.map(|id| id.to_string()).unwrap_or_default()),
        ];
        append("GITHUB_OUTPUT", &outputs.map(|(name, value)| format!("{name}={value}\n")).concat());
        ExitCode::from(if self.report_only && decision.is_some() { 0 } else { code })
    }

    /// Gives the acceptance that holds, and the comment's id.
    async fn post(&self, post: &Post<'_>) -> (Option<Acceptance>, Option<u64>) {
        let (Some(check), Some(commit)) = (&self.to.check, &self.to.commit) else { return (None, None) };
        let published = check.publish(commit, self.to.subject, post).await;
        match &published.status {
            Ok(()) => say(format_args!("The status of {commit} is set.")),
            Err(error) => say(format_args!("warning: the commit status was not set: {error}")),
        }
        if let Some(acceptance) = &published.accepted {
            say(acceptance.headline());
        }
        match published.comment {
            Some(Ok(Commented::Written(id))) => return (published.accepted, id),
            Some(Ok(Commented::Superseded)) => {
                say(format_args!("The pull request has moved on from {commit}, so its comment stays."))
            }
            Some(Err(error)) => say(format_args!("warning: the comment was not posted: {error}")),
            None => {}
        }
        (published.accepted, None)
    }
}

/// Adds to one of the files that GitHub Actions gives a step.
fn append(name: &str, text: &str) {
    let Some(path) = variable(name) else { return };
    let file = fs::File::options().create(true).append(true).open(&path);
    if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
        say(format_args!("warning: cannot write to {name} ({path}): {error}"));
    }
}
