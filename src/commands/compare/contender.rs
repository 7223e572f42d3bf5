//! One side of a comparison, and how its server comes up for a round.

use std::{
    any::Any,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use infercanary_gate::judge::Side;
use infercanary_model::{
    config::{Address, GpuSource, Target},
    pattern::{ClosedLoop, Kind, Load, Pattern, Shape},
    summary::Summary,
};
use infercanary_probe::{Error, Probe};
use infercanary_sim::Profile;
use tokio::time::sleep;

use super::server::{Recipe, Server};
use crate::{measure, process};

const POLL: Duration = Duration::from_millis(100);
/// How long an ingress may go on answering for a server that is stopping, or wrongly for one that is starting.
const SETTLE: Duration = Duration::from_secs(30);
/// The first requests pay for compiling kernels and filling caches.
const WARM_UP: ClosedLoop = ClosedLoop { concurrency: 4, requests: 8 };

/// Where a side's server comes from.
pub enum Deploy {
    /// It is already up.
    Running,
    /// A command starts it for each round.
    Started(Recipe),
    /// The simulator is started in this process for each round.
    Simulated(Box<Profile>),
}

/// Why a server did not start, with the end of its log.
pub(super) struct NotStarted(pub String);

/// A side, with its runs so far.
pub struct Contender {
    pub(super) label: String,
    pub(super) probe: Probe,
    pub(super) runs: Vec<Summary>,
    /// When we last started its server. It names the deployment where the server does not.
    pub(super) deployment: String,
    deploy: Deploy,
}

impl Contender {
    pub fn new(label: &str, probe: Probe, deploy: Deploy) -> Self {
        Self { label: label.into(), probe, runs: Vec::new(), deployment: String::new(), deploy }
    }

    pub(super) fn side(&self) -> Side<'_> {
        Side {
            label: &self.label,
            revision: self.probe.target().revision.as_deref(),
            runs: &self.runs,
            missing: None,
        }
    }

    /// The round after this revision's stored ones.
    pub(super) fn next_round(&self) -> u64 {
        let last = self.runs.iter().rfind(|run| run.identity.revision == self.probe.revision());
        last.map_or(0, |run| u64::from(run.seed) + 1)
    }

    pub(super) async fn check_if_running(&mut self, patterns: &[Pattern]) -> Result<()> {
        if matches!(self.deploy, Deploy::Running) {
            measure::check(&mut self.probe, patterns)
                .await
                .with_context(|| format!("the {}", self.probe.target().name))?;
        }
        Ok(())
    }

    /// Brings the server up and warms it. It runs until the result is dropped.
    pub(super) async fn deploy(&mut self, patterns: &[Pattern]) -> Result<Result<Box<dyn Any>, NotStarted>> {
        let server: Box<dyn Any> = match &self.deploy {
            Deploy::Running => return Ok(Ok(Box::new(()))),
            Deploy::Simulated(profile) => {
                let server = infercanary_sim::Server::start((**profile).clone(), ([127, 0, 0, 1], 0).into())?;
                let address = |path| {
                    format!("{}{path}", server.url()).parse::<Address>().map_err(|cause| anyhow!(cause))
                };
                let gpus = Some(GpuSource { url: Some(address("/gpu/metrics")?), devices: Vec::new() });
                self.probe.retarget(Target { url: address("")?, gpus, ..self.probe.target().clone() });
                measure::check(&mut self.probe, patterns).await?;
                Box::new(server)
            }
            Deploy::Started(recipe) => {
                let (port, url) = recipe.free_address()?;
                self.probe.retarget(Target { url, ..self.probe.target().clone() });
                await_vacancy(&self.probe).await?;
                process::say(format_args!("starting {}", self.label));
                let mut server = recipe.start(port)?;
                if let Err(cause) =
                    await_start(&mut server, &mut self.probe, patterns, recipe.start_timeout).await
                {
                    return Ok(Err(NotStarted(format!("{}\n{cause}", server.log_tail()).trim().into())));
                }
                Box::new(server)
            }
        };
        self.deployment = format!("{:.3}", process::now());
        self.probe.run(&warm_up(patterns), 0, &mut |_| {}).await?;
        Ok(Ok(server))
    }
}

/// Otherwise the server before this one would be measured in its place.
async fn await_vacancy(probe: &Probe) -> Result<()> {
    let since = Instant::now();
    // With a model named, a proxy without a server behind it would pass for one.
    let mut probe = Probe::new(Target { model: None, ..probe.target().clone() }, Vec::new(), POLL)?;
    while probe.identify().await.is_ok() {
        if since.elapsed() > SETTLE {
            bail!(
                "a server answers at {} before --serve has run; stop it, or check --stop",
                probe.target().url
            );
        }
        sleep(POLL).await;
    }
    Ok(())
}

async fn await_start(
    server: &mut Server,
    probe: &mut Probe,
    patterns: &[Pattern],
    limit: Duration,
) -> Result<(), String> {
    let (started, mut refused_since) = (Instant::now(), None);
    loop {
        server.check_alive()?;
        let Err(error) = measure::check(probe, patterns).await.and_then(|()| probe.check_started()) else {
            return Ok(());
        };
        refused_since =
            matches!(error, Error::Refused(_)).then(|| refused_since.unwrap_or_else(Instant::now));
        // A server that has named its model is up, so what it refuses now it will go on refusing.
        if refused_since.is_some_and(|since| since.elapsed() > SETTLE || probe.model().context.is_some()) {
            return Err(error.to_string());
        }
        if started.elapsed() > limit {
            return Err(format!("It was not ready after {}: {error}", humantime::format_duration(limit)));
        }
        sleep(POLL).await;
    }
}

fn warm_up(patterns: &[Pattern]) -> Pattern {
    let generated = patterns.iter().find(|pattern| pattern.kind() != Kind::Trace);
    Pattern {
        // No config can give this name, so these runs leave no gap in a pattern's sequence.
        name: " ".into(),
        load: Load::Closed(WARM_UP),
        shapes: generated
            .map_or_else(|| vec![Shape::new("small", 64, 16, 1.0)], |pattern| pattern.shapes.clone()),
        max_in_flight: WARM_UP.concurrency,
        timeout: patterns[0].timeout,
    }
}
