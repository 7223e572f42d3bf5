//! Two sides as they were last read, and what the judge makes of them.

use anyhow::{Result, bail};
use infercanary_gate::{
    judge::{Case, judge, next_seeds},
    verdict::{Decision, Kind, Verdict},
};
use infercanary_model::{config::Config, summary::Summary};

use super::source::Source;
use crate::process;

pub(super) struct Hearing<'a> {
    pub config: &'a Config,
    pub history: Vec<Summary>,
    pub patterns: Vec<String>,
    pub baseline: Source<'a>,
    pub candidate: Source<'a>,
}

impl Hearing<'_> {
    pub(super) async fn read(&mut self) -> Result<()> {
        let window = self.config.gate.max_age;
        tokio::try_join!(self.baseline.read(window), self.candidate.read(window)).map(drop)
    }

    fn case(&self) -> Case<'_> {
        let Self { config, history, patterns, baseline, candidate } = self;
        Case {
            baseline: baseline.side(),
            candidate: candidate.side(),
            history,
            config,
            patterns,
            now: process::now(),
        }
    }

    pub(super) fn next_seed(&self) -> Option<u32> {
        next_seeds(&self.case()).first().copied()
    }

    /// The same runs on both sides are a mistake in the command, which nobody should be able to accept.
    pub(super) fn verdict(&self) -> Result<Verdict> {
        let verdict = judge(&self.case());
        match verdict.findings.iter().find(|finding| finding.kind == Kind::SameRuns) {
            Some(finding) if verdict.decision != Decision::Regression => bail!("{}", finding.message),
            _ => Ok(verdict),
        }
    }
}
