//! Publishing a verdict as a status and a comment, and letting an accepted one through.

use infercanary_model::config::Address;

use super::{
    acceptance::{self, Acceptance, NotAccepted},
    comment::{self, Commented, Marker, Thread},
    names::{Commit, Key},
    post::{self, Post},
    seam::{Forge, NewStatus, StatusState, User},
};
use crate::{Error, retry::retry};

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

impl Subject {
    /// The pull request's number, also in a merge queue.
    pub fn pull_request(self) -> Option<u64> {
        let (Self::PullRequest(number) | Self::Queued(number)) = self else { return None };
        Some(number)
    }
}

/// What became of a verdict. The status and the comment fail apart.
#[derive(Debug)]
pub struct Published {
    pub status: Result<(), Error>,
    /// What became of the comment, where there is a pull request for it.
    pub comment: Option<Result<Commented, Error>>,
    /// The acceptance that kept the verdict from blocking.
    pub accepted: Option<Acceptance>,
}

/// One named check in one repository: its commit statuses and its comments.
pub struct StatusCheck {
    forge: Box<dyn Forge>,
    /// The name of the status, which is also the hidden key of the comment.
    context: String,
    details: Option<Address>,
    /// When the check was made, in Unix milliseconds.
    started: i64,
}

impl StatusCheck {
    /// Sends nothing yet. Make it before measuring: its age orders verdicts when the forge cannot.
    /// The status links to `details`.
    pub fn new(forge: Box<dyn Forge>, key: Option<&Key>, details: Option<Address>) -> Self {
        let context = key.map_or("infercanary".into(), |key| format!("infercanary/{key}"));
        Self { forge, context, details, started: jiff::Timestamp::now().as_millisecond() }
    }

    /// Sets the commit's status and writes the pull request's comment.
    pub async fn publish(&self, commit: &Commit, subject: Subject, post: &Post<'_>) -> Published {
        let accepted =
            if post.needs_acceptance() { self.standing_acceptance(commit, subject).await } else { None };
        let (state, description) = post.status(accepted.as_ref());
        let (status, creator) = match self.set_status(commit, state, &description).await {
            Ok(creator) => (Ok(()), creator),
            Err(error) => (Err(error), None),
        };
        let Subject::PullRequest(pull) = subject else {
            return Published { status, comment: None, accepted };
        };
        let mut marker = Marker { commit: commit.to_string(), started: self.started, ..Marker::default() };
        marker.accepted = post.needs_acceptance().then_some(accepted.is_some());
        let comment =
            self.thread(pull).show(&marker, &post.comment(commit, accepted.as_ref()), creator).await;
        Published { status, comment: Some(comment), accepted }
    }

    /// Turns the failed status of a pull request's head into a success, if its verdict has been
    /// accepted. With `commit`, the head must be that commit.
    pub async fn accept(&self, number: u64, commit: Option<&Commit>) -> Result<Acceptance, NotAccepted> {
        let pull = self.forge.pull_request(number).await?;
        let head = &pull.head;
        if let Some(old) = commit.filter(|commit| !commit.is(head.as_str())) {
            return Err(NotAccepted::Head(old.clone()));
        }
        let acceptance = acceptance::find(&*self.forge, &pull).await?;
        // The status is the record, because only write access can set one.
        let mut statuses = self.forge.statuses(head).await?;
        statuses.retain(|status| status.context == self.context);
        statuses.sort_by_key(|status| status.id);
        let latest = statuses.last().filter(|status| status.state != StatusState::Error);
        let latest = latest.ok_or_else(|| NotAccepted::Verdict(head.clone()))?;
        if latest.state == StatusState::Failure {
            self.set_status(head, StatusState::Success, &acceptance.headline()).await?;
        }
        let failure = statuses.iter().rfind(|status| status.state == StatusState::Failure);
        let thread = self.thread(number);
        let comments = thread.marked().await?;
        let shown = comment::ours(&comments, failure.unwrap_or(latest).creator.as_ref());
        let shown = shown.filter(|comment| comment.marker.is_for(head.as_str()));
        // A success is a pass or an earlier acceptance. The marker says which, or else a failure before it.
        let blocked = shown.map_or(failure.is_some(), |comment| comment.marker.accepted.is_some());
        if latest.state == StatusState::Success && !blocked {
            return Err(NotAccepted::Verdict(pull.head));
        }
        if let Some(shown) = shown.filter(|comment| comment.marker.accepted != Some(true)) {
            let text = post::with_acceptance(&shown.text, shown.marker.accepted.is_some(), &acceptance);
            let marker = Marker { accepted: Some(true), ..shown.marker.clone() };
            retry(|| thread.write(Some(shown.id), &marker, &text)).await?;
        }
        Ok(acceptance)
    }

    /// Measuring an accepted commit again does not undo its acceptance. In doubt there is none.
    async fn standing_acceptance(&self, commit: &Commit, subject: Subject) -> Option<Acceptance> {
        let pull = self.forge.pull_request(subject.pull_request()?).await.ok()?;
        let is_meant = matches!(subject, Subject::Queued(_)) || commit.is(pull.head.as_str());
        if is_meant { acceptance::find(&*self.forge, &pull).await.ok() } else { None }
    }

    async fn set_status(&self, sha: &Commit, state: StatusState, text: &str) -> Result<Option<User>, Error> {
        let (context, target_url) = (self.context.clone(), self.details.as_ref().map(Address::url));
        let status = NewStatus { context, state, description: post::description(text), target_url };
        self.forge.set_status(sha, &status).await
    }

    fn thread(&self, pull: u64) -> Thread<'_> {
        Thread { forge: &*self.forge, context: &self.context, pull }
    }
}
