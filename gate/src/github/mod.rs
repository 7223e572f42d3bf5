//! A verdict on GitHub: a commit status, and one pull-request comment that is edited in place.

mod accept;
mod api;
mod comment;
mod error;
mod names;
mod post;

use std::time::Duration;

use infercanary_model::config::Address;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use self::api::Api;
pub use self::{
    accept::{Acceptance, Lacking},
    comment::Commented,
    error::Error,
    names::{Commit, Key, Repository},
    post::{Post, State},
};
use crate::retry::{Transient, retry};

/// How long a request may take by default. GitHub itself ends one after ten seconds.
pub const TIMEOUT: Duration = Duration::from_secs(15);

/// What a measured commit belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// No pull request. It gets a status only.
    Branch,
    /// This pull request, which gets the comment.
    PullRequest(u64),
    /// A merge queue's trial of this pull request. It gets a status only, and the pull request's
    /// acceptance holds for it.
    Queued(u64),
}

/// What became of a verdict. The status and the comment fail apart.
#[derive(Debug)]
pub struct Published {
    /// Whether the status was set.
    pub status: Result<(), Error>,
    /// What became of the comment, where there is a pull request for it.
    pub comment: Option<Result<Commented, Error>>,
    /// The acceptance that kept the verdict from blocking.
    pub accepted: Option<Acceptance>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct User {
    login: String,
    #[serde(default, rename = "type")]
    kind: String,
}

impl User {
    fn is_bot(&self) -> bool {
        self.kind == "Bot" || self.login.ends_with("[bot]")
    }
}

#[derive(Deserialize)]
struct Pull {
    head: Head,
    labels: Option<Vec<Label>>,
}

#[derive(Deserialize)]
struct Head {
    sha: Commit,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

/// One gate's comment and status in one repository.
pub struct Gate {
    api: Api,
    /// The name of the status, which is also the hidden key of the comment.
    context: String,
    details: Option<Address>,
    /// Unix milliseconds.
    started: i64,
}

impl Gate {
    /// Sends nothing yet. Make it before measuring: its age orders verdicts when GitHub cannot.
    /// The status links to `details`.
    pub fn new(
        api: &Address,
        repository: &Repository,
        token: &str,
        key: Option<&Key>,
        details: Option<Address>,
    ) -> Result<Self, Error> {
        Ok(Self {
            api: Api::new(api, repository, token)?,
            context: key.map_or("infercanary".into(), |key| format!("infercanary/{key}")),
            details,
            started: jiff::Timestamp::now().as_millisecond(),
        })
    }

    /// Gives each request this long, in place of [`TIMEOUT`].
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.api.timeout = timeout;
        self
    }

    /// Sets the commit's status and writes the pull request's comment.
    pub async fn publish(&self, commit: &Commit, subject: Subject, post: &Post<'_>) -> Published {
        let accepted =
            if post.needs_acceptance() { self.standing_acceptance(commit, subject).await } else { None };
        let (state, description) =
            accepted.as_ref().map_or_else(|| post.status(), |acceptance| ("success", acceptance.headline()));
        let (status, creator) = match self.status(commit, state, &description).await {
            Ok(creator) => (Ok(()), creator),
            Err(error) => (Err(error), None),
        };
        let Subject::PullRequest(pull) = subject else {
            return Published { status, comment: None, accepted };
        };
        let text = post.comment(commit, accepted.as_ref());
        let comment = async { self.comment(pull, commit, &text, self.author(creator).await?.as_ref()).await };
        Published { status, comment: Some(comment.await), accepted }
    }

    /// Whose token it is. A status names its creator for every kind; `/user` answers only for a person's.
    async fn author(&self, creator: Option<User>) -> Result<Option<User>, Error> {
        if creator.is_some() {
            return Ok(creator);
        }
        match self.api.get(self.api.user()).await {
            // It may be a person's all the same, whose comment would then be overlooked and written twice.
            Err(error) if error.pause().is_some() => Err(error),
            user => Ok(user.ok()),
        }
    }

    /// Measuring an accepted commit again does not undo its acceptance. In doubt there is none.
    async fn standing_acceptance(&self, commit: &Commit, subject: Subject) -> Option<Acceptance> {
        let (Subject::PullRequest(number) | Subject::Queued(number)) = subject else { return None };
        let is_meant = |pull: &Pull| subject == Subject::Queued(number) || commit.is(pull.head.sha.as_str());
        let pull = self.pull(number).await.ok().filter(is_meant)?;
        self.acceptance(number, &pull).await.ok()?.ok()
    }

    async fn pull(&self, number: u64) -> Result<Pull, Error> {
        self.api.get(self.api.url(&format!("pulls/{number}"))).await
    }

    /// Sets the status and gives its creator. Only the latest status counts, so a retry is safe.
    async fn status(&self, commit: &Commit, state: &str, description: &str) -> Result<Option<User>, Error> {
        let mut body =
            json!({"state": state, "context": self.context, "description": post::description(description)});
        if let Some(details) = &self.details {
            body["target_url"] = details.url().as_str().into();
        }
        let path = format!("statuses/{commit}");
        let status = retry(|| self.api.write(Method::POST, &path, Some(&body))).await?;
        Ok(User::deserialize(&status["creator"]).ok())
    }
}
