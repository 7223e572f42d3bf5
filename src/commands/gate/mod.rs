//! `infercanary gate`.

mod desk;
mod lease;
mod source;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use infercanary_gate::{
    judge::{Case, judge, next_seeds},
    prometheus::Store,
    verdict::{Decision, Effect, Finding, Kind, Verdict},
};
use infercanary_model::{
    config::{Address, Config},
    summary::Summary,
};

use self::source::Source;
use crate::{
    conclusion::{self, Judged},
    process,
    publish::Publisher,
    selection,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What is deployed now: FILE[@REVISION] or, with --prometheus, TARGET[@REVISION]
    #[arg(long)]
    baseline: String,
    /// What might replace it
    #[arg(long)]
    candidate: String,
    /// Read runs from this Prometheus; a side that ends in .jsonl is still a file
    #[arg(long, value_name = "URL")]
    prometheus: Option<String>,
    /// Lease the candidate from this exporter, with INFERCANARY_CONTROL_TOKEN, and ask for rounds until decided
    #[arg(long, value_name = "URL", requires = "prometheus")]
    exporter: Option<String>,
    /// How long a leased target may take to answer
    #[arg(long, value_name = "TIME", requires = "exporter", default_value = "15m")]
    start_timeout: humantime::Duration,
    /// Judge only this pattern; may be repeated [default: all that either side has]
    #[arg(long = "pattern", value_name = "NAME")]
    patterns: Vec<String>,
    /// The config, for tolerances, objectives and access to Prometheus
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    conclusion: conclusion::Args,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    args.conclusion.conclude(async |publisher| args.judge(publisher).await).await
}

/// Two sides, as last read.
struct Hearing<'a> {
    config: &'a Config,
    history: Vec<Summary>,
    patterns: Vec<String>,
    baseline: Source<'a>,
    candidate: Source<'a>,
}

impl Hearing<'_> {
    async fn read(&mut self) -> Result<()> {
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

    fn next_seed(&self) -> Option<u32> {
        next_seeds(&self.case()).first().copied()
    }

    fn verdict(&self) -> Verdict {
        let mut verdict = judge(&self.case());
        for message in [&self.candidate.missing, &self.baseline.missing].into_iter().flatten() {
            let finding = Finding {
                kind: Kind::MissingRuns,
                effect: Effect::NeedsPairs,
                message: format!("{message}."),
            };
            verdict.findings.insert(0, finding);
            verdict.decision = verdict.decision.max(Decision::Inconclusive);
        }
        verdict
    }
}

impl Args {
    async fn judge(&self, publisher: &Publisher) -> Result<Judged> {
        let config = selection::config(self.config.as_deref())?;
        // Not left to clap, which would repeat a password in its message.
        let address = |url: &Option<String>| {
            url.as_deref().map(str::parse::<Address>).transpose().map_err(anyhow::Error::msg)
        };
        let store =
            address(&self.prometheus)?.as_ref().map(|url| Store::new(url, &config.prometheus)).transpose()?;
        let mut hearing = Hearing {
            config: &config,
            history: self.conclusion.history()?,
            patterns: self.patterns.clone(),
            baseline: Source::new(&self.baseline, store.as_ref())?,
            candidate: Source::new(&self.candidate, store.as_ref())?,
        };
        let verdict = match &address(&self.exporter)? {
            Some(exporter) => {
                let revision = hearing.candidate.revision.as_deref().or(publisher.sha());
                let revision = revision
                    .context("--exporter needs the candidate's revision; give TARGET@REVISION or --sha")?;
                hearing.candidate.revision = Some(revision.into());
                lease::measure(&mut hearing, exporter, publisher.pr(), self.start_timeout.into()).await?
            }
            None => {
                hearing.read().await?;
                if publisher.sha().is_some_and(|commit| hearing.candidate.pin_to(commit)) {
                    hearing.read().await?;
                }
                hearing.verdict()
            }
        };
        let reported =
            [hearing.baseline, hearing.candidate].into_iter().filter(|_| self.conclusion.has_report());
        let runs = reported.flat_map(Source::into_runs).collect();
        Ok(Judged { verdict, runs })
    }
}
