//! Starts the web server, and keeps a worker running for each target of the config.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    panic::AssertUnwindSafe,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use infercanary_io::unix_seconds;
use infercanary_model::config::{Config, Secret};
use infercanary_probe::{Heartbeat, Probe};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Error, lock,
    plan::Plan,
    shard::{Peers, Shard},
    state::{Entry, ExporterState, Shared},
    store::Store,
    watcher, web,
    worker::{Stagger, Worker},
};

/// The longest that stopping waits for a last scrape. Kubernetes allows 30 seconds by default.
const MOST_LINGER: Duration = Duration::from_secs(20);
/// Between the first rounds of two targets. A thousand of them fill the default interval.
const STAGGER: Duration = Duration::from_millis(600);

/// Reads the config as it is now.
pub type LoadConfig = Arc<dyn Fn() -> Result<Config, String> + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Options {
    /// A host and port. Without a host it is every interface.
    pub listen_address: String,
    pub telemetry_path: String,
    /// TLS and passwords. Without this, anyone who reaches the port is served.
    pub access: Option<Arc<web::Access>>,
    /// The folder in which budgets and tails outlive the process.
    pub storage: PathBuf,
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
    store: Store,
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
        let state = Shared::new(ExporterState { shard: options.shard, ..ExporterState::default() }.into());
        let loaded = read(&load, &state).await?;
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
            store: Store::open(&options.storage),
            workers: HashMap::new(),
            commands: mpsc::channel(1),
            address: server.address(),
            handed_over,
            _handover: AbortOnDropHandle::new(handover),
        };
        exporter.apply(loaded);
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
            let reloaded = read(&self.load, &self.state).await.map(|loaded| self.apply(loaded));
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

    fn apply(&mut self, Loaded { targets, control_token, gpu_only }: Loaded) {
        let (before, count) = (lock(&self.state).targets.clone(), targets.len());
        let (mut entries, mut started) = (BTreeMap::new(), 0);
        for (index, (name, change)) in targets.into_iter().enumerate() {
            let Some((plan, probe, heartbeat)) = change else {
                entries.insert(name.clone(), before[&name].clone());
                continue;
            };
            tracing::info!("{plan}");
            let entry = Arc::new(Entry::new(plan, before.get(&name).map(Arc::as_ref)));
            let phase = index as f64 / count as f64;
            let stagger =
                Stagger { wait: (STAGGER * started).min(entry.plan.period().mul_f64(phase)), phase };
            let worker =
                Worker { entry: entry.clone(), probe, store: self.store.clone(), stagger, tails_saved: None };
            let (mut handed_over, watching) =
                (self.handed_over.clone(), watcher::watch(entry.clone(), heartbeat, phase));
            let work = async move {
                if handed_over.wait_for(|done| *done).await.is_ok() {
                    tokio::join!(worker.work(), watching);
                }
            };
            self.workers
                .insert(name.clone(), AbortOnDropHandle::new(tokio::spawn(supervised(entry.clone(), work))));
            entries.insert(name, entry);
            started += 1;
        }
        self.workers.retain(|name, _| entries.contains_key(name));
        let mut state = lock(&self.state);
        (state.targets, state.control_token, state.gpu_only) = (entries, control_token, gpu_only);
        state.loaded = unix_seconds();
    }
}

/// Marks a target whose work has panicked, so that `/-/healthy` has the exporter restarted.
async fn supervised(entry: Arc<Entry>, work: impl Future<Output = ()>) {
    if AssertUnwindSafe(work).catch_unwind().await.is_err() {
        tracing::error!("{}: its worker has died, which is a bug", entry.plan.target.name);
        entry.update(|status| (status.is_dead, status.up, status.has_pulse) = (true, None, None));
    }
}

/// All that a worker needs to start.
type Ready = (Plan, Probe, Heartbeat);

/// A config with all that can fail done.
struct Loaded {
    /// This replica's, each with what it needs if it is new or has changed.
    targets: Vec<(String, Option<Ready>)>,
    control_token: Option<Secret>,
    gpu_only: bool,
}

/// Off the traffic's thread, since large files take a while to read, to compare and to free.
async fn read(load: &LoadConfig, state: &Shared) -> Result<Loaded, Error> {
    let (load, ExporterState { targets: before, shard, .. }) = (load.clone(), lock(state).clone());
    let read = tokio::task::spawn_blocking(move || {
        let config = load().map_err(Error::Config)?;
        let change = |plan: Plan| {
            let name = plan.target.name.clone();
            if before.get(&name).is_some_and(|old| old.plan == plan && !old.update(|status| status.is_dead)) {
                return Ok((name, None));
            }
            let heartbeat =
                Heartbeat::new(plan.target.clone()).map_err(|error| Error::Config(error.to_string()))?;
            let probe = plan.probe().map_err(Error::Config)?;
            Ok((name, Some((plan, probe, heartbeat))))
        };
        let own = Plan::for_config(&config)?.into_iter().filter(|plan| shard.owns(&plan.target));
        let targets = own.map(change).collect::<Result<_, Error>>()?;
        Ok(Loaded { targets, gpu_only: config.targets.is_empty(), control_token: config.control_token })
    });
    read.await.map_err(|error| Error::Config(error.to_string()))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_dead_worker_fails_the_health_check_until_a_reload_replaces_it() {
        let load = || {
            Config::from_yaml(
                "targets: [{name: t, url: 'http://127.0.0.1', dedicated: true, on_demand: true}]",
            )
        };
        let storage = tempfile::tempdir().unwrap();
        let options = Options {
            listen_address: "127.0.0.1:0".into(),
            telemetry_path: "/metrics".into(),
            access: None,
            storage: storage.path().into(),
            shard: Shard::default(),
            peers: None,
        };
        let mut exporter =
            Exporter::start(Arc::new(move || load().map_err(|error| error.0)), &options).await.unwrap();
        let url = format!("http://{}/-/healthy", exporter.address()).parse().unwrap();
        let client = infercanary_io::http::client(&Default::default(), &url).unwrap();
        let health = async || client.get(url.clone()).send().await.unwrap().status().as_u16();
        let entry = lock(&exporter.state).targets["t"].clone();
        let before = health().await;
        supervised(entry, async { panic!("a bug") }).await;
        let dead = health().await;
        exporter.apply(read(&exporter.load, &exporter.state).await.unwrap());
        assert_eq!([before, dead, health().await], [200, 500, 200]);
    }
}
