//! The one comment on a pull request: finding it, and writing it at most once.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    names::Commit,
    seam::{Comment, Forge, User},
};
use crate::{Error, retry::retry};

/// How many replaced commits a marker remembers.
const REMEMBERED: usize = 20;

/// What became of the comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commented {
    /// It shows this verdict. The id is missing if the server did not give it.
    Written(Option<u64>),
    /// The commit is no longer the pull request's latest, so the comment was left as it is.
    Superseded,
}

/// What the hidden first line of the comment says after the check's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Marker {
    pub commit: String,
    /// When the command began, in Unix milliseconds.
    pub started: i64,
    /// The commits whose verdicts the comment showed before, latest first.
    pub replaced: Vec<String>,
    /// Whether the verdict has been accepted. It is missing for a verdict that needs no acceptance.
    pub accepted: Option<bool>,
}

/// A comment that begins with our marker. Anyone can write one, so its author matters.
pub(super) struct Marked {
    pub id: u64,
    user: Option<User>,
    pub marker: Marker,
    /// What follows the marker's line.
    pub text: String,
}

/// The comments of one check on one pull request.
pub(super) struct Thread<'a> {
    pub forge: &'a dyn Forge,
    pub context: &'a str,
    pub pull: u64,
}

impl Thread<'_> {
    /// The comments with our marker. It counts only at the very start, so a quotation of it is none.
    pub async fn marked(&self) -> Result<Vec<Marked>, Error> {
        let parse = |Comment { id, body, user }| {
            let (marker, text) = body.strip_prefix(&format!("<!-- {} ", self.context))?.split_once("-->")?;
            let marker = serde_json::from_str(marker).unwrap_or_default();
            Some(Marked { id, user, marker, text: text.trim_start_matches(['\r', '\n']).into() })
        };
        Ok(self.forge.comments(self.pull).await?.into_iter().filter_map(parse).collect())
    }

    /// Replaces the comment `id`, or adds a comment, in one try.
    pub async fn write(&self, id: Option<u64>, marker: &Marker, text: &str) -> Result<Option<u64>, Error> {
        let body = format!("<!-- {} {} -->\n{text}", self.context, json!(marker));
        self.forge.write_comment(self.pull, id, &body).await
    }

    /// Makes `text` our comment, unless that would hide a newer commit's verdict.
    /// `creator` is whom the forge named as the creator of our status.
    pub async fn show(&self, marker: &Marker, text: &str, creator: Option<User>) -> Result<Commented, Error> {
        let author = if creator.is_some() { creator } else { self.token_user().await? };
        let tries = AtomicUsize::new(0);
        // A write that seemed to fail may have been carried out, so every try looks first.
        let written = retry(|| async {
            let again = tries.fetch_add(1, Ordering::Relaxed) > 0;
            // The read has had its own retries.
            let comments = self.marked().await.map_err(|error| Error { pause: None, ..error })?;
            let just_written = || written_with(marker, &comments).next().filter(|_| again);
            let Some(shown) = ours(&comments, author.as_ref()).or_else(just_written) else {
                return self.write(None, marker, text).await.map(Commented::Written);
            };
            if self.is_superseded(marker, &shown.marker).await {
                return Ok(Commented::Superseded);
            }
            self.write(Some(shown.id), &marker.replacing(&shown.marker), text).await.map(Commented::Written)
        })
        .await;
        if tries.into_inner() > 1 {
            self.remove_copies(marker).await;
        }
        written
    }

    /// The token's user. An app's token has none.
    async fn token_user(&self) -> Result<Option<User>, Error> {
        match self.forge.user().await {
            // It may be a person's all the same, whose comment would then be overlooked and written twice.
            Err(error) if error.pause.is_some() => Err(error),
            user => Ok(user.ok()),
        }
    }

    /// Whether the comment shows another commit, which may be newer than ours.
    async fn is_superseded(&self, marker: &Marker, shown: &Marker) -> bool {
        if marker.is_for(&shown.commit) {
            return false;
        }
        match self.forge.pull_request(self.pull).await {
            Ok(pull) => !marker.is_for(pull.head.as_str()),
            // Without the pull request's head, the order of earlier verdicts is all there is.
            Err(_) => marker.started < shown.started || shown.replaced.iter().any(|hash| marker.is_for(hash)),
        }
    }

    /// A write that timed out can land after the look that preceded its retry.
    async fn remove_copies(&self, marker: &Marker) {
        let comments = self.marked().await.unwrap_or_default();
        let written: Vec<_> = written_with(marker, &comments).collect();
        for copy in written.iter().skip(1).filter(|copy| copy.user == written[0].user) {
            if let Err(error) = self.forge.delete_comment(self.pull, copy.id).await {
                tracing::warn!("a second copy of the comment stays: {error}");
            }
        }
    }
}

impl Marker {
    /// Whether `hash` names the commit of this verdict.
    pub fn is_for(&self, hash: &str) -> bool {
        self.commit.parse().is_ok_and(|commit: Commit| commit.is(hash))
    }

    /// This marker, remembering the commits of the one that it replaces.
    fn replacing(&self, shown: &Self) -> Self {
        let hashes = [&shown.commit].into_iter().chain(&shown.replaced).filter(|hash| !self.is_for(hash));
        let commits = hashes.filter_map(|hash| hash.parse::<Commit>().ok()).take(REMEMBERED);
        Self { replaced: commits.map(|commit| commit.short().into()).collect(), ..self.clone() }
    }
}

/// The oldest of the comments by our author.
pub(super) fn ours<'a>(comments: &'a [Marked], author: Option<&User>) -> Option<&'a Marked> {
    let by = |is_ours: fn(&User) -> bool| comments.iter().find(|it| it.user.as_ref().is_none_or(is_ours));
    match author {
        Some(author) => {
            comments.iter().find(|it| it.user.as_ref().is_some_and(|user| user.login == author.login))
        }
        // A token that belongs to no user is an app's, and most likely that of GitHub Actions.
        None => by(|user| user.login == "github-actions[bot]")
            .or_else(|| by(|user| user.kind == "Bot" || user.login.ends_with("[bot]"))),
    }
}

/// The comments that the command of `marker` wrote, which its start time tells apart.
fn written_with<'a>(marker: &Marker, comments: &'a [Marked]) -> impl Iterator<Item = &'a Marked> {
    comments.iter().filter(|comment| comment.marker.started == marker.started)
}
