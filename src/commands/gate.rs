//! `infercanary gate`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use infercanary_gate::{
    lease,
    prometheus::{self, Store},
    stored::{Source, Stored},
};
use infercanary_judge::Missing;
use infercanary_model::config::{Address, Only};

use crate::{
    conclusion::{self, Judged},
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
    /// How long Prometheus may take over one query
    #[arg(long, value_name = "TIME", requires = "prometheus", default_value_t = prometheus::TIMEOUT.into())]
    prometheus_timeout: humantime::Duration,
    /// Lease the candidate from this exporter, with INFERCANARY_CONTROL_TOKEN, and ask for rounds until decided
    #[arg(long, value_name = "URL", requires = "prometheus")]
    exporter: Option<String>,
    /// How long a leased target may take to answer
    #[arg(long, value_name = "TIME", requires = "exporter", default_value = "15m")]
    start_timeout: humantime::Duration,
    /// Measuring the candidate broke off, so its runs may show a regression but never a pass
    #[arg(long, conflicts_with = "exporter")]
    incomplete: bool,
    /// Judge only this pattern; may be repeated [default: all that either side has]
    #[arg(long = "pattern", value_name = "NAME")]
    patterns: Vec<String>,
    /// Judge only the answers, or only the speed
    #[arg(long, value_name = "answers|speed")]
    only: Option<Only>,
    /// The config, for tolerances, objectives and access to Prometheus
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    conclusion: conclusion::Args,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    args.conclusion.conclude(async |publisher| args.judge(publisher).await).await
}

impl Args {
    async fn judge(&self, publisher: &Publisher) -> Result<Judged> {
        let mut config = selection::config(self.config.as_deref())?;
        config.only = self.only;
        config.check()?;
        // Not left to clap, which would repeat a password in its message.
        let address = |url: &Option<String>| {
            url.as_deref().map(str::parse::<Address>).transpose().map_err(anyhow::Error::msg)
        };
        let store =
            address(&self.prometheus)?.as_ref().map(|url| Store::new(url, &config.prometheus)).transpose()?;
        let store = store.map(|store| store.with_timeout(self.prometheus_timeout.into()));
        let source = |given| Source::new(given, store.as_ref(), self.conclusion.has_report());
        let mut stored = Stored {
            config: &config,
            history: self.conclusion.history()?,
            patterns: self.patterns.clone(),
            baseline: source(&self.baseline)?,
            candidate: source(&self.candidate)?,
        };
        let verdict = match &address(&self.exporter)? {
            Some(exporter) => {
                let revision = stored.candidate.revision.as_deref().or(publisher.sha());
                let revision = revision
                    .context("--exporter needs the candidate's revision; give TARGET@REVISION or --sha")?;
                stored.candidate.revision = Some(revision.into());
                lease::measure(&mut stored, exporter, publisher.pr(), self.start_timeout.into()).await?
            }
            None => {
                stored.read().await?;
                if let Some(commit) = publisher.sha() {
                    stored.candidate.pin_to(commit, config.gate.max_age).await?;
                }
                if self.incomplete {
                    stored.candidate.missing = Some(Missing::BrokeOff);
                }
                stored.verdict(false)?
            }
        };
        let runs = [stored.baseline, stored.candidate].into_iter().flat_map(|side| side.detailed).collect();
        Ok(Judged { verdict, runs })
    }
}
