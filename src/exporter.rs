//! The command line of `infercanary-exporter`.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use clap::{ArgGroup, CommandFactory, Parser};
use infercanary_exporter::{Access, Command, Exporter, Options, Peers, Plan, Shard};
use infercanary_model::config::Config;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

use crate::{
    process::{self, LogFormat},
    selection::{self, Traffic},
};

/// Sends canary traffic to LLM servers all day, and exposes latency and GPU series to Prometheus
#[derive(Clone, Debug, Parser)]
#[command(name = "infercanary-exporter", version)]
#[command(group = ArgGroup::new("work").required(true).multiple(true).args(["target", "config_file", "gpu_only", "completions"]))]
struct Args {
    /// A server to measure; its key, if any, is in INFERCANARY_API_KEY
    #[arg(long, value_name = "URL")]
    target: Option<String>,
    /// The config, read again on SIGHUP or POST /-/reload
    #[arg(long = "config.file", value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// Also reload when the config file changes
    #[arg(long = "config.auto-reload", requires = "config_file")]
    auto_reload: bool,
    /// Where spent tokens and the history of tails are kept [default: infercanary in XDG_STATE_HOME or ~/.local/state]
    #[arg(long = "storage.path", value_name = "DIR")]
    storage: Option<PathBuf>,
    /// Send no traffic, and export only this machine's GPUs
    #[arg(long, conflicts_with_all = ["target", "config_file"])]
    gpu_only: bool,
    /// Check the config, print what it sends in a day, and exit
    #[arg(long = "config.check")]
    check: bool,
    /// Where to serve; :10076 is every interface
    #[arg(long = "web.listen-address", value_name = "ADDR", default_value = "127.0.0.1:10076")]
    listen_address: String,
    /// The path of the metrics
    #[arg(long = "web.telemetry-path", value_name = "PATH", default_value = "/metrics")]
    telemetry_path: String,
    /// TLS and basic authentication, in the format of Prometheus's exporter toolkit
    #[arg(long = "web.config.file", value_name = "FILE")]
    web_config_file: Option<PathBuf>,
    /// Drive only this replica's share of the targets
    #[arg(long, value_name = "INDEX/COUNT", default_value = "0/1")]
    shard: Shard,
    /// Any replica's URL, with {index}; traffic waits until the others have left this replica's targets
    #[arg(long = "shard.peers", value_name = "URL")]
    peers: Option<Peers>,
    /// error, warn, info or debug
    #[arg(long = "log.level", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    /// How log lines look
    #[arg(long = "log.format", value_name = "FORMAT", value_enum, default_value = "text")]
    log_format: LogFormat,
    /// Print a completion script for this shell, and exit
    #[arg(long, value_name = "SHELL")]
    completions: Option<clap_complete::Shell>,
    #[command(flatten)]
    traffic: Traffic,
}

/// Runs the exporter until it is told to stop.
pub fn main() -> ExitCode {
    let args = Args::parse();
    process::log(args.log_level, args.log_format);
    process::run(async { args.run().await.map(|()| ExitCode::SUCCESS) })
}

impl Args {
    fn config(&self) -> Result<Config> {
        let mut config = selection::config(self.config_file.as_deref())?;
        let targets = match &self.target {
            Some(target) => vec![selection::target(&config, target)?],
            None => std::mem::take(&mut config.targets),
        };
        ensure!(
            self.gpu_only || !targets.is_empty(),
            "the config has no `targets`; add one, or use --gpu-only"
        );
        self.traffic.apply(&mut config, targets)?;
        Ok(config)
    }

    fn storage(&self) -> PathBuf {
        let usual = || env::home_dir().unwrap_or_default().join(".local/state");
        let state =
            env::var_os("XDG_STATE_HOME").filter(|path| !path.is_empty()).map_or_else(usual, PathBuf::from);
        self.storage.clone().unwrap_or_else(|| state.join("infercanary"))
    }

    async fn run(self) -> Result<()> {
        if let Some(shell) = self.completions {
            clap_complete::generate(shell, &mut Self::command(), "infercanary-exporter", &mut io::stdout());
            return Ok(());
        }
        let access = self.web_config_file.as_deref().map(Access::open).transpose()?;
        let scheme = if access.as_ref().is_some_and(Access::uses_tls) { "https" } else { "http" };
        if self.check {
            Plan::for_config(&self.config()?)?.iter().try_for_each(process::print)?;
            return process::print("The config is valid.");
        }
        let mut hangup = signal(SignalKind::hangup())?;
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let options = Options {
            listen_address: self.listen_address.clone(),
            telemetry_path: self.telemetry_path.clone(),
            access: access.map(Arc::new),
            storage: self.storage(),
            shard: self.shard,
            peers: self.peers.clone(),
        };
        let watched = self.config_file.clone().filter(|_| self.auto_reload);
        let mut known = modified(watched.as_deref()).await;
        let load = Arc::new(move || self.config().map_err(|error| format!("{error:#}")));
        let exporter = Exporter::start(load, &options).await?;
        tracing::info!(
            "infercanary-exporter {} is listening on {scheme}://{}",
            env!("CARGO_PKG_VERSION"),
            exporter.address()
        );
        let commands = exporter.commands();
        tokio::spawn(async move {
            loop {
                let command = tokio::select! {
                    _ = hangup.recv() => Command::Reload(None),
                    () = changed(watched.as_deref(), &mut known), if watched.is_some() => Command::Reload(None),
                    _ = interrupt.recv() => Command::Stop,
                    _ = terminate.recv() => Command::Stop,
                };
                if commands.send(command).await.is_err() {
                    return;
                }
            }
        });
        exporter.run().await;
        tracing::info!("stopped");
        Ok(())
    }
}

async fn modified(file: Option<&Path>) -> Option<SystemTime> {
    tokio::fs::metadata(file?).await.ok()?.modified().ok()
}

/// Waits until the file is another than the `known` one. Kubernetes swaps a link, which no watch on the file sees.
async fn changed(file: Option<&Path>, known: &mut Option<SystemTime>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let now = modified(file).await;
        if now.is_some() && std::mem::replace(known, now) != now {
            return;
        }
    }
}
