//! Starts the web server, and keeps a worker running for each target of the config.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use infercanary_io::unix_seconds;
use infercanary_model::config::Config;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Error, lock,
    plan::Plan,
    shard::{Peers, Shard},
    state::{Entry, ExporterState, Shared},
    tails::Tails,
    web,
    worker::Worker,
};

/// The longest that stopping waits for a last scrape. Kubernetes allows 30 seconds by default.
const MOST_LINGER: Duration = Duration::from_secs(20);

/// Reads the config as it is now.
pub type LoadConfig = Arc<dyn Fn() -> Result<Config, String> + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Options {
    /// A host and port. Without a host it is every interface.
    pub listen_address: String,
    pub telemetry_path: String,
    /// TLS and passwords. Without this, anyone who reaches the port is served.
    pub access: Option<Arc<web::Access>>,
    /// Its place in a fleet.
    pub shard: Shard,
    /// Where the fleet's replicas are. Without this, traffic starts at once.
    pub peers: Option<Peers>,
}

/// What a signal or a web request asks for.
#[derive(Debug)]
pub enum Command {
    /// Load the config again, and tell how it went. On an error the old config stays.
    Reload(Option<oneshot::Sender<Result<(), String>>>),
    /// Abandon the runs in progress and end.
    Stop,
}

pub struct Exporter {
    load: LoadConfig,
    state: Shared,
    workers: HashMap<String, AbortOnDropHandle<()>>,
    commands: (mpsc::Sender<Command>, mpsc::Receiver<Command>),
    address: SocketAddr,
    /// Whether other replicas have left this one's targets.
    handed_over: watch::Receiver<bool>,
    _handover: AbortOnDropHandle<()>,
}

impl Exporter {
    /// Loads the config, and only then binds its port and starts traffic.
    pub async fn start(load: LoadConfig, options: &Options) -> Result<Self, Error> {
        let (config, plans) = read(&load).await?;
        let state = Shared::new(ExporterState { shard: options.shard, ..ExporterState::default() }.into());
        let server = web::Server::bind(options)?;
        let ((done, handed_over), Options { shard, peers, .. }) = (watch::channel(false), options.clone());
        let handover = tokio::spawn(async move {
            if let Some(peers) = peers {
                shard.await_handover(&peers).await;
            }
            done.send_replace(true);
        });
        let mut exporter = Self {
            load,
            state,
            workers: HashMap::new(),
            commands: mpsc::channel(1),
            address: server.address(),
            handed_over,
            _handover: AbortOnDropHandle::new(handover),
        };
        exporter.apply(&config, plans)?;
        server.spawn(exporter.state.clone(), exporter.commands())?;
        Ok(exporter)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where to send it commands.
    pub fn commands(&self) -> mpsc::Sender<Command> {
        self.commands.0.clone()
    }

    /// Obeys commands until told to stop.
    pub async fn run(mut self) {
        while let Some(Command::Reload(reply)) = self.commands.1.recv().await {
            let reloaded = read(&self.load).await.and_then(|(config, plans)| self.apply(&config, plans));
            lock(&self.state).reload_failed = reloaded.is_err();
            match &reloaded {
                Ok(()) => tracing::info!("the config is reloaded"),
                Err(error) => tracing::error!("the old config stays: {error}"),
            }
            // Whoever asked may have gone.
            let _ = reply.map(|reply| reply.send(reloaded.map_err(|error| error.to_string())));
        }
        self.workers.clear();
        let deadline = Instant::now() + MOST_LINGER;
        while self.awaits_a_scrape() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Whether Prometheus is scraping us and has yet to see a finished run.
    fn awaits_a_scrape(&self) -> bool {
        let state = lock(&self.state).clone();
        let Some(scraped) = state.scraped else { return false };
        let mut scraped_targets = state.targets.values().filter(|entry| scraped.elapsed() < entry.plan.hold);
        scraped_targets.any(|entry| entry.status().last_runs.values().any(|run| run.at > scraped))
    }

    fn apply(&mut self, config: &Config, plans: Vec<Plan>) -> Result<(), Error> {
        let ExporterState { targets: before, shard, .. } = lock(&self.state).clone();
        // All that can fail comes before anything is swapped.
        let mut next = Vec::new();
        for plan in plans.into_iter().filter(|plan| shard.owns(&plan.target)) {
            let old = before.get(&plan.target.name);
            next.push(match old.filter(|old| old.plan == plan) {
                Some(unchanged) => (unchanged.clone(), None),
                None => {
                    let probe = plan.probe().map_err(Error::Config)?;
                    (Arc::new(Entry::new(plan, old.map(Arc::as_ref))), Some(probe))
                }
            });
        }
        let mut targets = BTreeMap::new();
        for (entry, probe) in next {
            let name = entry.plan.target.name.clone();
            if let Some(probe) = probe {
                tracing::info!("{}", entry.plan);
                let worker = Worker { entry: entry.clone(), probe, tails: Tails::default() };
                let mut handed_over = self.handed_over.clone();
                let worker = tokio::spawn(async move {
                    if handed_over.wait_for(|done| *done).await.is_ok() {
                        worker.work().await;
                    }
                });
                self.workers.insert(name.clone(), AbortOnDropHandle::new(worker));
            }
            targets.insert(name, entry);
        }
        self.workers.retain(|name, _| targets.contains_key(name));
        let mut state = lock(&self.state);
        (state.targets, state.control_token) = (targets, config.control_token.clone());
        state.gpu_only = config.targets.is_empty();
        state.loaded = unix_seconds();
        Ok(())
    }
}

/// Off the traffic's thread, since a long trace takes a while to read.
async fn read(load: &LoadConfig) -> Result<(Config, Vec<Plan>), Error> {
    let load = load.clone();
    let read = tokio::task::spawn_blocking(move || {
        let config = load().map_err(Error::Config)?;
        Plan::for_config(&config).map(|plans| (config, plans))
    });
    read.await.map_err(|error| Error::Config(error.to_string()))?
}
