//! Simulated runs, and a stand-in for the exporter that shows whichever of them a test wants.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{Router, routing::get};
use infercanary_model::{
    builtin::{self, Size},
    series::{self, PREFIX, Sample},
    summary::Summary,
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
