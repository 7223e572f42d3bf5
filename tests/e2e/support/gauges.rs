//! Simulated runs, and a stand-in for the exporter that shows whichever of them a test wants.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use axum::{Router, routing::get};
use infercanary_model::{
    Summary,
    builtin::{self, Size},
    run,
    series::{self, PREFIX, Sample},
};
use infercanary_sim::{Player, Profile};

use super::serve::serve;

/// A round of the gentle patterns on a simulated server that fails some requests.
pub fn round(target: &str, revision: &str, origin: &str, sequence: u64) -> Vec<Summary> {
    let mut player = Player::new(Profile::from_yaml("sim-error-share: 0.02").unwrap()).unwrap();
    let run = |pattern| {
        let mut run = player.run(&pattern, sequence as u32).summary;
        (run.target, run.identity.revision, run.origin) = (target.into(), revision.into(), origin.into());
        (run.sequence, run.ended) = (sequence, run.ended + 1e4 * sequence as f64);
        run
    };
    builtin::all(Size::Gentle).into_iter().map(run).collect()
}

/// Six rounds of gentle `steady` that have just ended, each on a new deployment of the revision `name`.
pub fn recent(name: &str, profile: &str) -> Vec<Summary> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let run = |seed: u32| {
        let mut player = Player::new(Profile::from_yaml(profile).unwrap()).unwrap();
        let mut run = player.run(&builtin::named(builtin::STEADY, Size::Gentle).unwrap(), seed).summary;
        (run.target, run.origin) = (name.into(), name.into());
        (run.sequence, run.ended) = (seed.into(), now - 100.0 + f64::from(seed));
        (run.identity.revision, run.identity.deployment) = (name.into(), format!("{name}-{seed}"));
        run
    };
    (1..=6).map(run).collect()
}

/// The text of a run file.
pub fn file(runs: &[Summary]) -> String {
    runs.iter().map(|run| run::to_line(run) + "\n").collect()
}

/// A run's gauges in the text format.
pub fn lines(run: &Summary) -> Vec<String> {
    let line = |sample: Sample| {
        let mut labels = BTreeMap::from_iter(sample.labels);
        labels.extend([("target".into(), run.target.clone()), ("pattern".into(), run.pattern.clone())]);
        let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value:?}")).collect();
        format!("{PREFIX}{}{{{}}} {}", sample.name, labels.join(","), sample.value)
    };
    series::to_samples(run).into_iter().map(line).collect()
}

/// Serves last-run gauges at `/metrics`.
pub struct Gauges {
    pub address: SocketAddr,
    page: Arc<Mutex<String>>,
}

impl Gauges {
    pub async fn start() -> Self {
        let page = Arc::new(Mutex::new(String::new()));
        let shown = page.clone();
        let metrics = get(move || std::future::ready(shown.lock().unwrap().clone()));
        Self { address: serve(Router::new().route("/metrics", metrics)).await, page }
    }

    /// Replaces the runs that are shown.
    pub fn show(&self, runs: &[Summary]) {
        self.show_edited(runs, Some);
    }

    /// The same, with each line of the page changed or left out.
    pub fn show_edited(&self, runs: &[Summary], edit: impl Fn(String) -> Option<String>) {
        *self.page.lock().unwrap() =
            runs.iter().flat_map(lines).filter_map(edit).map(|line| line + "\n").collect();
    }
}
