//! Accepting a trade-off: a label, and a reason that names the commit, by someone with write access.

use infercanary_model::text::one_line;

use super::{
    names::Commit,
    seam::{Comment, Forge, PullRequest, User},
};
use crate::Error;

const LABEL: &str = "infercanary-accept";
const COMMAND: &str = "/infercanary accept";
/// What the comment shows in the place of a reason. It is none.
const PLACEHOLDER: &str = "REASON";

/// Who accepted a commit's verdict, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acceptance {
    pub by: String,
    /// Their reason, as one line of plain text.
    pub reason: String,
}

impl Acceptance {
    /// One line of plain text.
    pub fn headline(&self) -> String {
        format!("Accepted by {}: {}", self.by, self.reason)
    }
}

/// Why a verdict is not accepted.
#[derive(Debug, thiserror::Error)]
pub enum NotAccepted {
    /// The label is missing, or a reason by someone with write access.
    #[error("{what} is missing. Someone with write access must {}", steps(commit))]
    Step { what: &'static str, commit: Commit },
    /// No verdict blocks the commit.
    #[error("commit {0} has no regression or inconclusive verdict to accept")]
    Verdict(Commit),
    /// The commit is an old one.
    #[error("commit {0} is no longer the head of the pull request")]
    Head(Commit),
    /// The forge could not be read or written.
    #[error(transparent)]
    Forge(#[from] Error),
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

/// The acceptance of a pull request's head.
pub(super) async fn find(forge: &dyn Forge, pull: &PullRequest) -> Result<Acceptance, NotAccepted> {
    let commit = pull.head.clone();
    if !pull.labels.iter().any(|label| label.eq_ignore_ascii_case(LABEL)) {
        return Err(NotAccepted::Step { what: "the label", commit });
    }
    let mut refused = Vec::new();
    for Comment { body, user, .. } in forge.comments(pull.number).await?.into_iter().rev() {
        let (Some(reason), Some(User { login, .. })) = (reason(&body, &commit), user) else { continue };
        if !refused.contains(&login) && forge.can_write(&login).await? {
            return Ok(Acceptance { by: login, reason });
        }
        refused.push(login);
    }
    Err(NotAccepted::Step { what: "a reason for this commit by someone with write access", commit })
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
