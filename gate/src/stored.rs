//! Two sides' stored runs, from run files or Prometheus.

use std::{path::Path, time::Duration};

use anyhow::{Result, bail};
use infercanary_io::{files, unix_seconds};
use infercanary_judge::{
    Case, Decision, Kind, Missing, Side, Verdict,
    evidence::{revision_of, without_earlier_profiles},
    judge,
};
use infercanary_model::{Calibration, Summary, config::Config, run::Run};
use infercanary_report::findings::message;

use crate::prometheus::Store;

/// Both sides as they were last read.
pub struct Stored<'a> {
    pub config: &'a Config,
    /// More runs of unchanged code.
    pub history: Vec<Summary>,
    /// The patterns to judge. Empty means all.
    pub patterns: Vec<String>,
    pub baseline: Source<'a>,
    pub candidate: Source<'a>,
}

impl Stored<'_> {
    /// Reads what Prometheus has by now.
    pub async fn read(&mut self) -> Result<()> {
        let window = self.config.gate.max_age;
        tokio::try_join!(self.baseline.read(window), self.candidate.read(window)).map(drop)
    }

    pub(crate) fn case(&self, out_of_time: bool) -> Case<'_> {
        let Self { config, history, patterns, .. } = self;
        let (baseline, candidate) = (self.baseline.side(), self.candidate.side());
        Case { baseline, candidate, history, config, patterns, out_of_time, now: unix_seconds() }
    }

    /// The same runs on both sides are a mistake in the command, which nobody should be able to accept.
    pub fn verdict(&self, out_of_time: bool) -> Result<Verdict> {
        let verdict = judge(&self.case(out_of_time));
        match verdict.findings.iter().find(|finding| finding.kind() == Kind::SameRuns) {
            Some(finding) if verdict.decision != Decision::Regression => bail!(message(finding)),
            _ => Ok(verdict),
        }
    }
}

/// A run file, or a target in Prometheus.
pub struct Source<'a> {
    pub(crate) label: &'a str,
    /// The default is that of the latest run.
    pub revision: Option<String>,
    pub(crate) runs: Vec<Summary>,
    /// A file's runs with their histograms and timelines, if those were asked for.
    pub detailed: Vec<Run>,
    /// Why it has no runs, or not all.
    pub missing: Option<Missing>,
    /// Missing for a file.
    store: Option<&'a Store>,
}

impl<'a> Source<'a> {
    /// From `FILE[@REVISION]` or, with a store, `TARGET[@REVISION]`.
    pub fn new(given: &'a str, store: Option<&'a Store>, with_detail: bool) -> Result<Self> {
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

    /// How the server of its revision counts a prompt.
    pub fn calibration(&self) -> Option<Calibration> {
        let is_own = |run: &&Summary| self.revision.as_ref().is_none_or(|own| *own == run.identity.revision);
        self.runs.iter().rev().filter(is_own).find_map(Summary::calibration)
    }

    /// Takes a check of answers with its texts and log probabilities, in place of what the store has of it.
    pub(crate) fn complete(&mut self, whole: Summary) {
        let is_same = |run: &Summary| {
            (&run.origin, &run.pattern, run.sequence) == (&whole.origin, &whole.pattern, whole.sequence)
        };
        let latest = self.runs.last().map(|run| &run.identity.revision);
        if self.store.is_some() && self.revision.as_ref().or(latest) == Some(&whole.identity.revision) {
            self.runs.retain(|run| !is_same(run));
            let later = self.runs.partition_point(|run| run.ended <= whole.ended);
            self.runs.insert(later, whole);
        }
    }

    async fn read(&mut self, window: Duration) -> Result<()> {
        let Some(store) = self.store else { return Ok(()) };
        (self.runs, self.missing) = match store.runs(self.label, self.revision.as_deref(), window).await {
            Ok(runs) => (without_earlier_profiles(runs), None),
            Err(error) if error.is_missing_data() => (Vec::new(), Some(Missing::InSource(error.to_string()))),
            Err(error) => return Err(error.into()),
        };
        Ok(())
    }

    /// Where revisions are commits, only `commit`'s runs may be judged for it.
    pub async fn pin_to(&mut self, commit: &str, window: Duration) -> Result<()> {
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

    fn side(&self) -> Side<'_> {
        let (revision, missing) = (self.revision.as_deref(), self.missing.as_ref());
        Side { label: self.label, revision, runs: &self.runs, missing }
    }
}
