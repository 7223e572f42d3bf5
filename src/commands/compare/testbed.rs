//! The two sides of a comparison on this machine, and how their servers come up for a round.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use infercanary_gate::{
    serve::{Recipe, Server},
    turns::{self, Testbed},
};
use infercanary_io::{Error, files::RunFile, say, unix_seconds};
use infercanary_judge::Role;
use infercanary_model::{
    Calibration, ClosedLoop, Driver, Figure, Kind, Load, Pattern, Shape, Summary,
    answers::Question,
    config::{Address, Config, GpuSource, Only, Target},
    run::Run,
};
use infercanary_probe::Probe;
use infercanary_sim::Profile;
use tokio::time::sleep;

use crate::{conclusion::Judged, progress::Progress};

const POLL: Duration = Duration::from_millis(100);
/// How long an ingress may go on answering for a server that is stopping, or wrongly for one that is starting.
const SETTLE: Duration = Duration::from_secs(30);
/// The first requests pay for compiling kernels and filling caches.
const WARM_UP: ClosedLoop = ClosedLoop { concurrency: 4, requests: 8 };

/// Where a side's server comes from.
pub enum Deploy {
    Running,
    /// A command starts it for each round.
    Started(Recipe),
    /// The simulator is started in this process for each round.
    Simulated(Box<Profile>),
}

/// The baseline or the candidate.
pub struct Side {
    pub label: String,
    pub probe: Probe,
    pub deploy: Deploy,
}

/// Measures the baseline and the candidate until the judge can decide.
pub async fn compare(
    config: &Config,
    mut sides: [Side; 2],
    earlier: [Vec<Summary>; 3],
    out: Option<RunFile>,
) -> Result<Judged> {
    let (started, patterns) = (Instant::now(), config.patterns_for(&sides[0].probe.driver.target));
    // A candidate with too small a context has lost an ability, which the check of answers says.
    let must_fit = [config.only != Some(Only::Answers), config.answers().is_none()];
    for (Side { probe, .. }, must_fit) in
        sides.iter_mut().zip(must_fit).filter(|(side, _)| matches!(side.deploy, Deploy::Running))
    {
        probe.assume_warm();
        probe
            .check(&patterns, must_fit)
            .await
            .with_context(|| format!("the {}", probe.driver.target.name))?;
    }
    let progress = Progress::new(&patterns, 0);
    let mut machine = Machine {
        sides,
        patterns,
        must_fit,
        start: Vec::new(),
        started,
        pair: 0,
        max_pairs: config.gate.max_pairs,
        progress,
        out,
        runs: Vec::new(),
    };
    Ok(Judged { verdict: turns::compare(&mut machine, config, earlier).await?, runs: machine.runs })
}

/// A server that is up until this is dropped.
enum Running {
    Elsewhere,
    Started(Server),
    Simulated { _server: infercanary_sim::Server },
}

struct Machine {
    sides: [Side; 2],
    patterns: Vec<Pattern>,
    /// Whether each side must have room for the shapes. The baseline must wherever they are sent.
    must_fit: [bool; 2],
    /// How long the latest start took, until a run has recorded it.
    start: Vec<(Figure, Duration)>,
    started: Instant,
    pair: usize,
    max_pairs: usize,
    progress: Progress,
    out: Option<RunFile>,
    runs: Vec<Run>,
}

impl Machine {
    fn with_start(&mut self, mut run: Run) -> Run {
        self.start
            .drain(..)
            .for_each(|(figure, took)| run.summary.figures.set(figure, Some(took.as_secs_f64())));
        run
    }
}

impl Testbed for Machine {
    type Running = Running;

    fn clock(&self) -> (Duration, f64) {
        (self.started.elapsed(), unix_seconds())
    }

    fn side(&self, role: Role) -> (&str, &Driver) {
        let side = &self.sides[role as usize];
        (&side.label, &side.probe.driver)
    }

    fn size_prompts(&mut self, role: Role, sizing: Calibration) {
        self.sides[role as usize].probe.driver.target.calibration = Some(sizing);
    }

    fn announce(&mut self, pair: usize, to_go: usize) {
        self.pair = pair;
        self.progress.plan(2 * to_go, 2 * (self.max_pairs + 1).saturating_sub(pair + to_go) as u32);
    }

    async fn start(&mut self, role: Role) -> Result<Result<Self::Running, String>> {
        let Side { label, probe, deploy } = &mut self.sides[role as usize];
        let (began, must_fit) = (Instant::now(), self.must_fit[role as usize]);
        let server = match deploy {
            Deploy::Running => return Ok(Ok(Running::Elsewhere)),
            Deploy::Simulated(profile) => {
                let server = infercanary_sim::Server::start((**profile).clone(), ([127, 0, 0, 1], 0).into())?;
                let address = |path| {
                    format!("{}{path}", server.url()).parse::<Address>().map_err(|cause| anyhow!(cause))
                };
                let gpus = Some(GpuSource { url: Some(address("/gpu/metrics")?), devices: Vec::new() });
                probe.retarget(Target { url: address("")?, gpus, ..probe.driver.target.clone() });
                probe.check(&self.patterns, must_fit).await?;
                Running::Simulated { _server: server }
            }
            Deploy::Started(recipe) => {
                let (port, url) = recipe.free_address()?;
                probe.retarget(Target { url, ..probe.driver.target.clone() });
                await_vacancy(probe).await?;
                say(format_args!("starting {label}"));
                let mut server = recipe.start(port)?;
                let launched = Instant::now();
                match await_start(&mut server, probe, (&self.patterns, must_fit), recipe.start_timeout).await
                {
                    Ok(first_reply) => {
                        self.start =
                            vec![(Figure::Start, launched.elapsed()), (Figure::FirstReply, first_reply)]
                    }
                    Err(cause) => return Ok(Err(format!("{}\n{cause}", server.log_tail()).trim().into())),
                }
                Running::Started(server)
            }
        };
        probe.driver.deployment = format!("{:.3}", unix_seconds());
        if self.must_fit[0] {
            probe.run(&warm_up(&self.patterns), 0, &mut |_| {}).await?;
        }
        self.progress.started(began.elapsed());
        Ok(Ok(server))
    }

    async fn run(&mut self, role: Role, pattern: &Pattern, seed: u32) -> Result<Run> {
        let Side { label, probe, .. } = &mut self.sides[role as usize];
        let run = self.progress.run(&format!("pair {}, {label}", self.pair), probe, pattern, seed).await?;
        Ok(self.with_start(run))
    }

    async fn answers(&mut self, role: Role, questions: &[Question]) -> Result<Option<Run>> {
        let Side { label, probe, .. } = &mut self.sides[role as usize];
        let run = Progress::answers(label, probe, questions).await?;
        Ok(Some(self.with_start(run)))
    }

    fn stop(&mut self, server: Running) -> Option<String> {
        let Running::Started(mut server) = server else { return None };
        let ended = server.check_alive().err()?;
        Some(format!("{}\n{ended}", server.log_tail()).trim().into())
    }

    fn keep(&mut self, run: Run) -> Result<()> {
        self.out.iter_mut().try_for_each(|out| out.append(&run))?;
        self.runs.push(run);
        Ok(())
    }
}

/// Otherwise the server before this one would be measured in its place.
async fn await_vacancy(probe: &Probe) -> Result<()> {
    let since = Instant::now();
    // With a model named, a proxy without a server behind it would pass for one.
    let mut probe = Probe::new(Target { model: None, ..probe.driver.target.clone() }, Vec::new(), POLL)?;
    while probe.identify().await.is_ok() {
        if since.elapsed() > SETTLE {
            bail!(
                "a server answers at {} before --serve has run; stop it, or check --stop",
                probe.driver.target.url
            );
        }
        sleep(POLL).await;
    }
    Ok(())
}

/// Gives the time that its first reply took.
async fn await_start(
    server: &mut Server,
    probe: &mut Probe,
    (patterns, must_fit): (&[Pattern], bool),
    limit: Duration,
) -> Result<Duration, String> {
    let (started, mut refused_since) = (Instant::now(), None);
    loop {
        server.check_alive()?;
        let asked = Instant::now();
        let Err(error) = probe.check(patterns, must_fit).await.and_then(|()| probe.check_started()) else {
            return Ok(asked.elapsed());
        };
        refused_since =
            matches!(error, Error::Refused(_)).then(|| refused_since.unwrap_or_else(Instant::now));
        // A server that has named its model is up, so what it refuses now it will go on refusing.
        if refused_since
            .is_some_and(|since| since.elapsed() > SETTLE || probe.driver.server.model.context.is_some())
        {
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
    let first_turns = |pattern: &Pattern| {
        let shapes = pattern.shapes.iter().filter(|shape| !shape.is_later());
        shapes.map(|shape| Shape { conversation: None, ..shape.clone() }).collect()
    };
    Pattern {
        // No config can give this name, so these runs leave no gap in a pattern's sequence.
        name: " ".into(),
        load: Load::Closed(WARM_UP),
        shapes: generated.map_or_else(|| vec![Shape::new("small", 64, 16, 1.0)], first_turns),
        max_in_flight: WARM_UP.concurrency,
        timeout: patterns[0].timeout,
        overload: false,
        shrinks: generated.is_some_and(|pattern| pattern.shrinks),
    }
}
