//! Where one side's stored runs come from.

use std::{path::Path, time::Duration};

use anyhow::{Result, bail};
use infercanary_gate::{judge::Side, prometheus::Store};
use infercanary_model::{run::Run, summary::Summary};
use infercanary_probe::files;

/// A run file, or a target in Prometheus.
pub(super) struct Source<'a> {
    pub label: &'a str,
    pub revision: Option<String>,
    pub runs: Vec<Summary>,
    /// A file's runs with their histograms and timelines, if those were asked for.
    pub detailed: Vec<Run>,
    /// Why it has no runs, or not all.
    pub missing: Option<String>,
    /// Missing for a file.
    store: Option<&'a Store>,
}

impl<'a> Source<'a> {
    pub(super) fn new(given: &'a str, store: Option<&'a Store>, with_detail: bool) -> Result<Self> {
        let is_file = Path::new(given).is_file() && (store.is_none() || given.ends_with(".jsonl"));
        let (label, revision) = match given.split_once('@').filter(|_| !is_file) {
            Some((target, revision)) => (target, Some(revision.into())),
            None => (given, None),
        };
        let store = store.filter(|_| !label.ends_with(".jsonl"));
        let (path, mut detailed) = (Path::new(label), Vec::<Run>::new());
        let runs = match store {
            Some(_) => Vec::new(),
            None if !path.exists() => {
                bail!("there is no run file {label}; to name a target, give --prometheus URL")
            }
            None if with_detail => {
                detailed = files::runs(path)?;
                detailed.iter().map(|run| run.summary.clone()).collect()
            }
            None => files::runs(path)?,
        };
        Ok(Self { label, revision, runs, detailed, missing: None, store })
    }

    pub(super) async fn read(&mut self, window: Duration) -> Result<()> {
        let Some(store) = self.store else { return Ok(()) };
        (self.runs, self.missing) = match store.runs(self.label, self.revision.as_deref(), window).await {
            Ok(runs) => (without_earlier_profiles(runs), None),
            Err(error) if error.is_missing_data() => (Vec::new(), Some(format!("{error}."))),
            Err(error) => return Err(error.into()),
        };
        Ok(())
    }

    /// Where revisions are commits, only `commit`'s runs may be judged for it.
    pub(super) async fn pin_to(&mut self, commit: &str, window: Duration) -> Result<()> {
        if self.revision.is_some() {
            return Ok(());
        }
        self.revision = revision_of(commit, &self.runs).map(String::from);
        // A store has given all runs of the latest revision, but only some of the others'.
        match (&self.revision, self.runs.last()) {
            (Some(revision), Some(latest)) if *revision != latest.identity.revision => {
                self.read(window).await
            }
            _ => Ok(()),
        }
    }

    pub(super) fn side(&self) -> Side<'_> {
        let (revision, missing) = (self.revision.as_deref(), self.missing.as_deref());
        Side { label: self.label, revision, runs: &self.runs, missing }
    }
}

/// The revision under which `commit`'s runs are, or would be, among these. None unless some are of commits.
fn revision_of<'a>(commit: &'a str, runs: &'a [Summary]) -> Option<&'a str> {
    // `compare --serve` writes COMMIT+PROFILE.
    let with_hash = |run: &'a Summary| {
        let (revision, hash) = (&*run.identity.revision, run.identity.revision.split('+').next()?);
        ((7..=40).contains(&hash.len()) && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then_some((revision, hash))
    };
    let mut revisions = runs.iter().rev().filter_map(with_hash).peekable();
    revisions.peek()?;
    let own = revisions.find(|(_, hash)| commit.starts_with(hash) || hash.starts_with(commit));
    Some(own.map_or(commit, |(revision, _)| revision))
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
            assert_eq!(revision_of("abcdef0123456789", &runs(&[(stored, "")])), pinned);
        }
    }
}
