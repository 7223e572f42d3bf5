//! What a server says of itself.

use crate::config::Target;

/// The model that a probe asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServedModel {
    pub name: Option<String>,
    /// The most tokens of a prompt and its reply, where the server says.
    pub context: Option<u32>,
    pub simulated: bool,
    /// `vllm`, `sglang` or `llamacpp`, if the server says that it is one of them.
    pub engine: String,
    /// The models and adapters that clients can ask for by name.
    pub listed: Vec<String>,
}

impl ServedModel {
    /// The name to send. The config's holds also while the server has not answered.
    pub fn asked_of<'a>(&'a self, target: &'a Target) -> Option<&'a str> {
        target.model.as_deref().or(self.name.as_deref())
    }
}

/// Who a server is at one moment. Empty text is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerInfo {
    pub model: ServedModel,
    pub version: String,
    /// The text of the target's `revision_url`.
    pub revision: Option<String>,
}

impl ServerInfo {
    /// What is deployed, by the server's own account.
    pub fn revision(&self) -> &str {
        self.revision.as_ref().unwrap_or(&self.version)
    }

    /// Fills in what a page failed to tell. A run without its revision would drop out of the evidence.
    pub fn or(mut self, other: &Self) -> Self {
        if self.version.is_empty() {
            self.version.clone_from(&other.version);
        }
        if self.revision.as_deref() == Some("") && other.revision.is_some() {
            self.revision.clone_from(&other.revision);
        }
        self
    }

    /// Whether the two know different things. A page that did not answer is no change.
    pub fn contradicts(&self, later: &Self) -> bool {
        let differ = |a: &str, b: &str| !a.is_empty() && !b.is_empty() && a != b;
        self.model.name != later.model.name
            || differ(&self.version, &later.version)
            || differ(self.revision(), later.revision())
    }
}
