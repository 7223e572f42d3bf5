//! Accepting a trade-off: a label, and a reason that names the commit, by someone with write access.

use infercanary_model::text::one_line;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::{Commit, Error, Gate, Pull, User, comment::Comment, names::is_name, post::HINT};
use crate::{markdown::inert, retry::retry};

const LABEL: &str = "infercanary-accept";
const COMMAND: &str = "/infercanary accept";
/// What the comment shows in the place of a reason. It is none.
const PLACEHOLDER: &str = "REASON";
const NOTICE: &str = "> **Accepted**";

/// Who accepted a commit's verdict, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acceptance {
    /// Their login.
    pub by: String,
    /// Their reason, as one line of plain text.
    pub reason: String,
}

impl Acceptance {
    /// One line of plain text.
    pub fn headline(&self) -> String {
        format!("Accepted by {}: {}", self.by, self.reason)
    }

    /// Markdown to stand above the verdict.
    pub(super) fn notice(&self) -> String {
        format!("{NOTICE} for this commit by {}: {}\n\n", inert(&self.by), inert(&self.reason))
    }
}

/// What an acceptance lacks.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lacking {
    /// The label, or a reason by someone with write access.
    #[error("{what} is missing. Someone with write access must {}", steps(commit))]
    Step {
        /// Which.
        what: &'static str,
        /// The pull request's head.
        commit: Commit,
    },
    /// A verdict that blocks.
    #[error("commit {0} has no regression or inconclusive verdict to accept")]
    Verdict(Commit),
    /// The commit is an old one.
    #[error("commit {0} is no longer the head of the pull request")]
    Head(Commit),
}

/// What a person does to accept the verdict of a commit.
pub(super) fn steps(commit: &Commit) -> String {
    format!("add the label `{LABEL}` and comment `{COMMAND} {} {PLACEHOLDER}`", commit.short())
}

/// The reason in a comment that accepts `commit`.
fn reason(comment: &str, commit: &Commit) -> Option<String> {
    let mut words = comment.trim_start().strip_prefix(COMMAND)?.split_whitespace();
    let named = words.next().is_some_and(|hash| hash.len() >= commit.short().len() && commit.is(hash));
    let reason = one_line(&words.collect::<Vec<_>>().join(" "), 300);
    (named && !["", PLACEHOLDER].contains(&reason.trim())).then_some(reason)
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    /// Gitea calls it `status`.
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    creator: Option<User>,
}

#[derive(Deserialize)]
struct Access {
    permission: String,
}

impl Gate {
    /// Turns the failed status of a pull request's head into a success, if its verdict has been
    /// accepted. With `commit`, the head must be that commit.
    pub async fn accept(
        &self,
        number: u64,
        commit: Option<&Commit>,
    ) -> Result<Result<Acceptance, Lacking>, Error> {
        let pull = self.pull(number).await?;
        let head = pull.head.sha.clone();
        if let Some(old) = commit.filter(|commit| !commit.is(head.as_str())) {
            return Ok(Err(Lacking::Head(old.clone())));
        }
        let acceptance = match self.acceptance(number, &pull).await? {
            Ok(acceptance) => acceptance,
            lacking => return Ok(lacking),
        };
        // The status is the record, because only write access can set one.
        let statuses: Vec<Status> = self.api.list(&format!("commits/{head}/statuses")).await?;
        let mut ours: Vec<_> = statuses.into_iter().filter(|status| status.context == self.context).collect();
        ours.sort_by_key(|status| status.id);
        let accepted = |status: &Status| {
            status.description.as_ref().is_some_and(|text| text.starts_with("Accepted by "))
        };
        match ours.last() {
            Some(status) if status.state == "failure" => {
                self.status(&head, "success", &acceptance.headline()).await?
            }
            Some(status) if status.state == "success" && accepted(status) => None,
            _ => return Ok(Err(Lacking::Verdict(head))),
        };
        if let Some(verdict) = ours.iter().rfind(|status| status.state == "failure") {
            self.show(number, &head, &acceptance, verdict.creator.as_ref()).await?;
        }
        Ok(Ok(acceptance))
    }

    /// The acceptance of a pull request's head.
    pub(super) async fn acceptance(
        &self,
        number: u64,
        pull: &Pull,
    ) -> Result<Result<Acceptance, Lacking>, Error> {
        let commit = pull.head.sha.clone();
        if !pull.labels.iter().flatten().any(|label| label.name.eq_ignore_ascii_case(LABEL)) {
            return Ok(Err(Lacking::Step { what: "the label", commit }));
        }
        let mut refused = Vec::new();
        for Comment { body, user, .. } in self.comments(number).await?.into_iter().rev() {
            let (Some(reason), Some(User { login, .. })) = (reason(&body, &commit), user) else { continue };
            if !refused.contains(&login) && self.can_write(&login).await? {
                return Ok(Ok(Acceptance { by: login, reason }));
            }
            refused.push(login);
        }
        Ok(Err(Lacking::Step { what: "a reason for this commit by someone with write access", commit }))
    }

    async fn can_write(&self, login: &str) -> Result<bool, Error> {
        // An App's login has brackets, and an App is nobody's judgement.
        if !is_name(login) {
            return Ok(false);
        }
        match self.api.get(self.api.url(&format!("collaborators/{login}/permission"))).await {
            Ok(Access { permission }) => Ok(["write", "admin", "owner"].contains(&permission.as_str())),
            Err(Error::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Puts the acceptance above the verdict in the comment by `author`.
    async fn show(
        &self,
        pull: u64,
        head: &Commit,
        acceptance: &Acceptance,
        author: Option<&User>,
    ) -> Result<(), Error> {
        let comments = self.comments(pull).await?;
        let ours = self.ours(&comments, author).filter(|(_, marker)| head.is(&marker.commit));
        let Some((comment, _)) = ours else { return Ok(()) };
        let (marker, text) = comment.body.split_once('\n').unwrap_or((&comment.body, ""));
        if text.starts_with(NOTICE) {
            return Ok(());
        }
        let verdict = text.rsplit_once(HINT).map_or(text, |(verdict, _)| verdict);
        let body = json!({"body": format!("{marker}\n{}{verdict}", acceptance.notice())});
        let path = format!("issues/comments/{}", comment.id);
        retry(|| self.api.write(Method::PATCH, &path, Some(&body))).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::SmallRng, seq::IndexedRandom};

    use super::*;

    #[test]
    fn no_jumble_of_words_accepts_without_the_command_the_commit_and_a_reason() {
        let (hash, mut random) = ("54fb7f99de09", SmallRng::seed_from_u64(1));
        let commit = format!("{hash}{}", "0".repeat(28)).parse().unwrap();
        let pieces = [COMMAND, hash, &hash[..7], PLACEHOLDER, " ", " ", "\n", "> ", "é", "\u{1b}"];
        let mut accepted = 0;
        for _ in 0..100_000 {
            let comment: String = (0..7).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            let Some(reason) = reason(&comment, &commit) else { continue };
            assert!(comment.trim_start().starts_with(COMMAND) && comment.contains(hash), "{comment:?}");
            assert!(!reason.trim().is_empty() && !reason.contains(char::is_control), "{comment:?}");
            accepted += 1;
        }
        assert!(accepted > 0);
    }
}
