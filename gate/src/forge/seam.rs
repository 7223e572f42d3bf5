//! What a forge must be able to do, and the data that crosses to and from it.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use url::Url;

use super::names::Commit;
use crate::Error;

/// One repository on a forge, as one token sees it.
///
/// A forge retries its reads and `set_status`, which are safe to repeat. It sends the write of a
/// comment once, because a write that seemed to fail may have been carried out.
#[async_trait]
pub trait Forge: Send + Sync {
    /// The user whom the token belongs to.
    async fn user(&self) -> Result<User, Error>;
    /// Whether a person has write access to the repository.
    async fn can_write(&self, login: &str) -> Result<bool, Error>;
    /// The head and the labels of a pull request.
    async fn pull_request(&self, number: u64) -> Result<PullRequest, Error>;
    /// All statuses that a commit has ever had, in any order.
    async fn statuses(&self, commit: &Commit) -> Result<Vec<Status>, Error>;
    /// Sets a status, and gives its creator if the forge names one.
    async fn set_status(&self, commit: &Commit, status: &NewStatus) -> Result<Option<User>, Error>;
    /// All comments on a pull request, oldest first.
    async fn comments(&self, pull: u64) -> Result<Vec<Comment>, Error>;
    /// Replaces the comment `id`, or adds a comment. It gives the comment's id if that is known.
    async fn write_comment(&self, pull: u64, id: Option<u64>, body: &str) -> Result<Option<u64>, Error>;
    async fn delete_comment(&self, pull: u64, id: u64) -> Result<(), Error>;
}

/// A person or an app.
#[derive(Debug, PartialEq, Deserialize)]
pub struct User {
    pub login: String,
    /// It is `Bot` for an app.
    #[serde(default, rename = "type")]
    pub kind: String,
}

#[derive(Debug)]
pub struct PullRequest {
    pub number: u64,
    pub head: Commit,
    pub labels: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Comment {
    pub id: u64,
    #[serde(default)]
    pub body: String,
    /// Its author, if the forge names one.
    pub user: Option<User>,
}

/// What a commit status means for a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StatusState {
    /// The commit may be merged.
    Success,
    /// The verdict blocks the commit.
    Failure,
    /// There is no verdict. States that we never set, such as `pending`, are read as this one.
    #[serde(other)]
    Error,
}

#[derive(Debug, Serialize)]
pub struct NewStatus {
    /// The name of the check. Only the latest status of a name counts.
    pub context: String,
    pub state: StatusState,
    /// One short line of plain text.
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_url: Option<Url>,
}

/// A commit status that was set earlier.
#[derive(Debug, Deserialize)]
pub struct Status {
    /// A later status has a higher id.
    pub id: u64,
    pub context: String,
    /// What it means for a merge. Gitea calls it `status`.
    #[serde(alias = "status")]
    pub state: StatusState,
    /// Who set it, if the forge says so.
    pub creator: Option<User>,
}
