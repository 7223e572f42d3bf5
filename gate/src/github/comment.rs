//! The one comment on a pull request: finding it, and writing it at most once.

use std::time::Duration;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Commit, Error, Gate, User};
use crate::retry::{Transient, retry};

/// How many replaced commits a marker remembers.
const REMEMBERED: usize = 20;

/// A comment on a pull request.
#[derive(Debug, Deserialize)]
pub(super) struct Comment {
    pub id: u64,
    #[serde(default)]
    pub body: String,
    pub user: Option<User>,
}

/// What became of the comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commented {
    /// It shows this verdict. The id is missing if the server did not give it.
    Written(Option<u64>),
    /// The commit is no longer the pull request's latest, so the comment was left as it is.
    Superseded,
}

/// What the hidden first line of the comment says after the key.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Marker {
    pub commit: String,
    /// When the command began, in Unix milliseconds.
    started: i64,
    /// The commits whose verdicts the comment showed before, latest first.
    replaced: Vec<String>,
}

/// A failed try at writing. Reads have had their own retries.
enum Failure {
    Reading(Error),
    Writing(Error),
}

impl Transient for Failure {
    fn pause(&self) -> Option<Duration> {
        match self {
            Self::Reading(_) => None,
            Self::Writing(error) => error.pause(),
        }
    }
}

impl Gate {
    pub(super) async fn comments(&self, pull: u64) -> Result<Vec<Comment>, Error> {
        self.api.list(&format!("issues/{pull}/comments")).await
    }

    /// The comments with our marker. It counts only at the very start, so a quotation of it is none.
    fn marked<'a>(&self, comments: &'a [Comment]) -> impl Iterator<Item = (&'a Comment, Marker)> {
        comments.iter().filter_map(|comment| {
            let rest = comment.body.strip_prefix(&format!("<!-- {} ", self.context))?;
            Some((comment, serde_json::from_str(rest.split_once("-->")?.0).unwrap_or_default()))
        })
    }

    /// The oldest comment with our marker by our author.
    pub(super) fn ours<'a>(
        &self,
        comments: &'a [Comment],
        author: Option<&User>,
    ) -> Option<(&'a Comment, Marker)> {
        let by = |is_ours: &dyn Fn(&User) -> bool| {
            self.marked(comments).find(|(comment, _)| comment.user.as_ref().is_none_or(is_ours))
        };
        match author {
            Some(author) => self
                .marked(comments)
                .find(|(comment, _)| comment.user.as_ref().is_some_and(|user| user.login == author.login)),
            // A token that belongs to no user is an App's, and most likely that of GitHub Actions.
            None => by(&|user| user.login == "github-actions[bot]").or_else(|| by(&User::is_bot)),
        }
    }

    /// Makes `text` our comment, unless that would hide a newer commit's verdict.
    pub(super) async fn comment(
        &self,
        pull: u64,
        commit: &Commit,
        text: &str,
        author: Option<&User>,
    ) -> Result<Commented, Error> {
        // A write that seemed to fail may have been carried out, so every try looks first.
        let mut tries = 0;
        let written = retry(|| {
            tries += 1;
            self.try_comment(pull, commit, text, author, tries > 1)
        })
        .await;
        if tries > 1 {
            self.remove_copies(pull).await;
        }
        written.map_err(|(Failure::Reading(error) | Failure::Writing(error))| error)
    }

    async fn try_comment(
        &self,
        pull: u64,
        commit: &Commit,
        text: &str,
        author: Option<&User>,
        again: bool,
    ) -> Result<Commented, Failure> {
        let comments = self.comments(pull).await.map_err(Failure::Reading)?;
        let mut marker = Marker { commit: commit.to_string(), started: self.started, replaced: Vec::new() };
        let just_written = || self.written_by_this_command(&comments).next().filter(|_| again);
        let (method, path, id) = match self.ours(&comments, author).or_else(just_written) {
            None => (Method::POST, format!("issues/{pull}/comments"), None),
            Some((comment, shown)) => {
                if !commit.is(&shown.commit) && self.is_older(pull, commit, &shown).await {
                    return Ok(Commented::Superseded);
                }
                let replaced = [shown.commit].into_iter().chain(shown.replaced);
                let hashes = replaced.filter_map(|hash| hash.parse::<Commit>().ok());
                let others = hashes.filter(|hash| !commit.is(hash.as_str())).take(REMEMBERED);
                marker.replaced = others.map(|hash| hash.short().into()).collect();
                (Method::PATCH, format!("issues/comments/{}", comment.id), Some(comment.id))
            }
        };
        let body = json!({"body": format!("<!-- {} {} -->\n{text}", self.context, json!(marker))});
        let written: Value = self.api.write(method, &path, Some(&body)).await.map_err(Failure::Writing)?;
        Ok(Commented::Written(id.or(written["id"].as_u64())))
    }

    /// Whether `commit` may be older than the other commit that the comment shows.
    async fn is_older(&self, pull: u64, commit: &Commit, shown: &Marker) -> bool {
        match self.pull(pull).await {
            Ok(pull) => !commit.is(pull.head.sha.as_str()),
            // Without the pull request's head, the order of earlier verdicts is all there is.
            Err(_) => self.started < shown.started || shown.replaced.iter().any(|hash| commit.is(hash)),
        }
    }

    fn written_by_this_command<'a>(
        &self,
        comments: &'a [Comment],
    ) -> impl Iterator<Item = (&'a Comment, Marker)> {
        self.marked(comments).filter(|(_, marker)| marker.started == self.started)
    }

    /// A write that timed out can land after the look that preceded its retry.
    async fn remove_copies(&self, pull: u64) {
        let comments = self.comments(pull).await.unwrap_or_default();
        let written: Vec<_> = self.written_by_this_command(&comments).map(|(comment, _)| comment).collect();
        for copy in written.iter().skip(1).filter(|copy| copy.user == written[0].user) {
            if let Err(error) =
                self.api.write(Method::DELETE, &format!("issues/comments/{}", copy.id), None).await
            {
                tracing::warn!("a second copy of the comment stays: {error}");
            }
        }
    }
}
