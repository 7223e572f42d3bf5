//! The command line of `infercanary`.

mod accept;
mod compare;
mod demo;
mod gate;
mod init;
mod report;
mod run;

use std::{io, process::ExitCode};

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser};
use infercanary_model::config::Config;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

use crate::process::{self, LogFormat};

/// Measures an LLM server with open-loop canary traffic, and judges a change to it
#[derive(Debug, Parser)]
#[command(name = "infercanary", version)]
enum Command {
    /// Compare two profiles of a simulated server, in under a minute
    Demo(demo::Args),
    /// Find a server's capacity, and write a config for it
    Init(init::Args),
    /// Send traffic patterns, and print what they met
    Run(run::Args),
    /// Judge stored runs: exit 0 for a pass, 1 for a regression, 3 if inconclusive, 2 on an error
    Gate(gate::Args),
    /// Measure a baseline and a candidate in turn until it can decide; exits as `gate` does
    Compare(compare::Args),
    /// Accept a blocked commit's trade-off, given a label and a written reason
    Accept(accept::Args),
    /// Write one self-contained HTML file of runs
    Report(report::Args),
    /// Serve a simulated model with vLLM's API and metrics
    Sim(Box<infercanary_sim::SimArgs>),
    /// Print the JSON Schema of the config
    Schema,
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command that was asked for.
pub fn main() -> ExitCode {
    let command = Command::parse();
    process::log(Level::INFO, LogFormat::Plain);
    process::run(async {
        let is_server = matches!(command, Command::Sim(_));
        let mut terminate = signal(SignalKind::terminate())?;
        // A signal drops the command, which stops any server that it has started.
        tokio::select! {
            result = command.run() => return result,
            _ = tokio::signal::ctrl_c() => {}
            _ = terminate.recv() => {}
        }
        if !is_server {
            bail!("interrupted; a run that had not ended is left out");
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Command {
    async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Gate(args) => return gate::run(args).await,
            Self::Compare(args) => return compare::run(args).await,
            Self::Accept(args) => return accept::run(args).await,
            Self::Demo(args) => demo::run(args).await?,
            Self::Init(args) => init::run(args).await?,
            Self::Run(args) => run::run(args).await?,
            Self::Report(args) => report::run(&args)?,
            Self::Sim(args) => infercanary_sim::serve(*args).await?,
            Self::Schema => process::print(format_args!("{:#}", Config::schema()))?,
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut Self::command(), "infercanary", &mut io::stdout())
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
