//! Where one side's stored runs come from.

use std::{path::Path, time::Duration};

use anyhow::{Result, anyhow};
use infercanary_gate::{judge::Side, prometheus::Store};
use infercanary_model::{run::Run, summary::Summary};
use infercanary_probe::files;

/// A run file, or a target in Prometheus.
pub(super) struct Source<'a> {
    pub label: &'a str,
    pub revision: Option<String>,
    pub runs: Vec<Summary>,
    /// Why a store that works has no runs, or not all.
    pub missing: Option<String>,
    /// Missing for a file.
    store: Option<&'a Store>,
}

impl<'a> Source<'a> {
    pub(super) fn new(given: &'a str, store: Option<&'a Store>) -> Result<Self> {
        let is_file = Path::new(given).is_file() && (store.is_none() || given.ends_with(".jsonl"));
        let (label, revision) = match given.split_once('@').filter(|_| !is_file) {
            Some((target, revision)) => (target, Some(revision.into())),
            None => (given, None),
        };
        let store = store.filter(|_| !label.ends_with(".jsonl"));
        let runs = match store {
            Some(_) => Vec::new(),
            None if Path::new(label).exists() => files::runs(Path::new(label))?,
            None => {
                return Err(anyhow!("there is no run file {label}; to name a target, give --prometheus URL"));
            }
        };
        Ok(Self { label, revision, runs, missing: None, store })
    }

    pub(super) async fn read(&mut self, window: Duration) -> Result<()> {
        let Some(store) = self.store else { return Ok(()) };
        (self.runs, self.missing) = match store.runs(self.label, self.revision.as_deref(), window).await {
            Ok(runs) => (without_earlier_profiles(runs), None),
            Err(error) if error.is_missing_data() => (Vec::new(), Some(error.to_string())),
            Err(error) => return Err(error.into()),
        };
        Ok(())
    }

    /// Where revisions are commits, only `commit`'s runs may be judged for it. Says whether that changed anything.
    pub(super) fn pin_to(&mut self, commit: &str) -> bool {
        if self.revision.is_some() {
            return false;
        }
        // `compare --serve` writes COMMIT+PROFILE.
        let hash = |revision: &str| {
            let text = revision.split('+').next().unwrap_or_default();
            ((7..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
                .then(|| text.to_owned())
        };
        let mut revisions = self
            .runs
            .iter()
            .rev()
            .map(|run| run.identity.revision.as_str())
            .filter_map(|revision| Some((hash(revision)?, revision)));
        let abbreviated = revisions
            .clone()
            .find(|(hash, _)| commit.starts_with(hash) || hash.starts_with(commit))
            .map(|(_, revision)| revision);
        self.revision = abbreviated.or(revisions.next().map(|_| commit)).map(String::from);
        self.revision.is_some()
    }

    pub(super) fn side(&self) -> Side<'_> {
        Side { label: self.label, revision: self.revision.as_deref(), runs: &self.runs }
    }

    /// Its runs for a report, with their detail if it is a file.
    pub(super) fn into_runs(self) -> Vec<Run> {
        let detailed = self.store.is_none().then(|| files::runs(Path::new(self.label)).ok()).flatten();
        detailed
            .filter(|runs: &Vec<Run>| !runs.is_empty())
            .unwrap_or_else(|| self.runs.into_iter().map(Run::from).collect())
    }
}

/// Where nobody names the revision, a restart may have brought another profile under the same server version.
fn without_earlier_profiles(mut runs: Vec<Summary>) -> Vec<Summary> {
    let Some(latest) =
        runs.iter().rfind(|run| !run.identity.deployment.is_empty()).map(|run| run.identity.clone())
    else {
        return runs;
    };
    let is_earlier = |run: &Summary| ![&latest.deployment, ""].contains(&run.identity.deployment.as_str());
    if let Some(last) = runs.iter().rposition(is_earlier).filter(|_| latest.revision == latest.version) {
        runs.drain(..=last);
    }
    runs
}

#[cfg(test)]
mod tests {
    use infercanary_model::summary::Identity;

    use super::*;

    fn runs(identities: &[(&str, &str)]) -> Vec<Summary> {
        let run = |&(revision, deployment): &(&str, &str)| Summary {
            identity: Identity {
                revision: revision.into(),
                deployment: deployment.into(),
                version: "0.36".into(),
                ..Identity::default()
            },
            ..Summary::default()
        };
        identities.iter().map(run).collect()
    }

    #[test]
    fn only_a_named_revision_outlives_a_restart() {
        assert_eq!(without_earlier_profiles(runs(&[("0.36", "1"), ("0.36", "2"), ("0.36", "")])).len(), 2);
        assert_eq!(without_earlier_profiles(runs(&[("main", "1"), ("main", "2")])).len(), 2);
    }

    #[test]
    fn a_commit_picks_its_own_runs_where_revisions_are_commits() {
        for (stored, pinned) in [
            ("abcdef0", Some("abcdef0")),
            ("abcdef012345+profile-1", Some("abcdef012345+profile-1")),
            ("0000000+profile-1", Some("abcdef0123456789")),
            ("v1.2", None),
        ] {
            let mut source =
                Source { label: "", revision: None, runs: runs(&[(stored, "")]), missing: None, store: None };
            source.pin_to("abcdef0123456789");
            assert_eq!(source.revision.as_deref(), pinned);
        }
    }
}
