//! What a target says of itself: who it is, how busy it is, and how its GPUs fare.

mod exposition;
pub mod gpu_metrics;
mod model;
mod nvml;
mod page;
pub mod server_metrics;

use std::{collections::BTreeSet, time::Duration};

use futures_util::future::join_all;
use infercanary_io::Error;
use infercanary_model::{
    Reading, ServedModel, ServerInfo, ServerSample,
    config::{Replicas, Target},
    gpu::GpuSample,
    limits, text,
};
use serde_json::Value;
use tokio::{sync::mpsc, time::MissedTickBehavior};
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::model::{find as find_model, is_listing};
use self::page::Page;
pub use self::{model::choose as choose_model, nvml::local_gpus};

/// Where vLLM, llama.cpp, TGI, Ollama and SGLang tell their version.
const VERSION_PAGES: [(&str, &str); 5] = [
    ("version", "version"),
    ("props", "build_info"),
    ("info", "version"),
    ("api/version", "version"),
    ("get_server_info", "version"),
];

/// Readings go on until this is dropped.
pub(crate) struct Watcher {
    pub readings: mpsc::Receiver<Reading>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, Default)]
pub(crate) struct Monitor {
    model: String,
    /// The metrics page of each replica, by address.
    replicas: Vec<(String, Page)>,
    /// Where its GPUs are, with no page for this machine, and which of them are its own.
    gpus: Option<(Option<Page>, Vec<String>)>,
    /// The entries of [`VERSION_PAGES`] that are worth asking, once that is known.
    version_pages: Option<Vec<(&'static str, &'static str)>>,
    warned: bool,
}

impl Monitor {
    /// Finds the target's model and replicas as they are now.
    pub(crate) async fn connect(&mut self, target: &Target) -> Result<ServerInfo, Error> {
        let model = model::find(target).await?;
        if self.version_pages.is_none() {
            self.version_pages = find_version_page(target).await?;
        }
        self.model = model.name.clone().unwrap_or_default();
        self.replicas = replicas(target).await?;
        self.gpus = match &target.gpus {
            None => None,
            Some(gpus) => Some((
                gpus.url.as_ref().map(|url| Page::new(target, url.url(), None)).transpose()?,
                gpus.devices.clone(),
            )),
        };
        if !self.warned && self.gpus.is_some() && self.read_gpus().await.is_empty() {
            tracing::warn!(
                "{}: no GPU was found where `gpus` points, so runs have no GPU figures",
                target.name
            );
            self.warned = true;
        }
        self.describe(target, model).await
    }

    /// Looks for the version page again at the next [`Self::connect`].
    pub(crate) fn forget_version_page(&mut self) {
        self.version_pages = None;
    }

    /// Who the server is now.
    pub(crate) async fn info(&self, target: &Target) -> Result<ServerInfo, Error> {
        self.describe(target, model::find(target).await?).await
    }

    async fn describe(&self, target: &Target, model: ServedModel) -> Result<ServerInfo, Error> {
        let mut info = ServerInfo { model, ..ServerInfo::default() };
        for (path, key) in self.version_pages.iter().flatten() {
            let fetched = Page::new(target, target.page_url(path), None)?.found().await;
            info.version = fetched.and_then(|fetched| version(&fetched.body, key)).unwrap_or_default();
        }
        if let Some(url) = &target.revision_url {
            let fetched = Page::new(target, url.url(), None)?.found().await;
            info.revision =
                Some(fetched.map(|fetched| text::one_line(&fetched.body, 128)).unwrap_or_default());
        }
        Ok(info)
    }

    pub(crate) async fn read(&self) -> Reading {
        self.read_pages().await.0
    }

    /// A reading, and whether every replica answered that it has no metrics.
    async fn read_pages(&self) -> (Reading, bool) {
        let replicas = self.replicas.iter().map(|(address, page)| async move {
            let fetched = page.metrics().await.filter(|fetched| !fetched.is_transient())?;
            let mut sample = server_metrics::parse(&fetched.body, &self.model);
            // llama.cpp tells its start in a header.
            let header = fetched.headers.get("process-start-time-unix");
            sample.started = sample
                .started
                .or_else(|| header?.to_str().ok()?.parse().ok().filter(|at: &f64| at.is_finite()));
            Some((sample != ServerSample::default()).then(|| (address.clone(), sample)))
        });
        let (server, gpus) = tokio::join!(join_all(replicas), self.read_gpus());
        let has_no_metrics = server.iter().all(|answer| matches!(answer, Some(None)));
        ((server.into_iter().flatten().flatten().collect(), gpus), has_no_metrics)
    }

    async fn read_gpus(&self) -> Vec<GpuSample> {
        let Some((page, devices)) = &self.gpus else { return Vec::new() };
        let mut found = match page {
            None => local_gpus().await,
            Some(page) => {
                page.metrics().await.map(|fetched| gpu_metrics::parse(&fetched.body)).unwrap_or_default()
            }
        };
        found.retain(|gpu| devices.is_empty() || devices.contains(&gpu.index) || devices.contains(&gpu.uuid));
        found
    }

    /// A reading now, and more to come. A server that has no metrics now is not asked again.
    pub(crate) async fn watch(&self, every: Duration) -> (Reading, Watcher) {
        let (first, has_no_metrics) = self.read_pages().await;
        let (hand_over, readings) = mpsc::channel(1);
        let mut monitor = self.clone();
        monitor.replicas.retain(|_| !has_no_metrics);
        let watcher = tokio::spawn(async move {
            // Off the beat of evenly spaced requests, which readings would otherwise delay and alias with.
            let every = every.mul_f64(0.973);
            let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + every, every);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                ticks.tick().await;
                if hand_over.send(monitor.read().await).await.is_err() {
                    return;
                }
            }
        });
        (first, Watcher { readings, _task: AbortOnDropHandle::new(watcher) })
    }
}

fn version(page: &str, key: &str) -> Option<String> {
    Some(text::one_line(serde_json::from_str::<Value>(page).ok()?[key].as_str()?, 64))
}

/// The page that tells the version, no page if the server has none, or None if it could not be asked.
async fn find_version_page(target: &Target) -> Result<Option<Vec<(&'static str, &'static str)>>, Error> {
    for (path, key) in VERSION_PAGES {
        match Page::new(target, target.page_url(path), None)?.fetch().await {
            Ok(fetched) if fetched.is_transient() => return Ok(None),
            Ok(fetched) if version(&fetched.body, key).is_some() => return Ok(Some(vec![(path, key)])),
            Ok(_) => {}
            Err(_) => return Ok(None),
        }
    }
    Ok(Some(Vec::new()))
}

async fn replicas(target: &Target) -> Result<Vec<(String, Page)>, Error> {
    match &target.replicas {
        None => Ok(vec![(String::new(), Page::new(target, target.page_url("metrics"), None)?)]),
        Some(Replicas::Urls(urls)) => {
            let name = |url: String| {
                url.split_once("://").map_or("", |(_, rest)| rest).trim_end_matches("/metrics").to_owned()
            };
            urls.iter().map(|url| Ok((name(url.to_string()), Page::new(target, url.url(), None)?))).collect()
        }
        Some(Replicas::Dns(name)) => {
            let url = name.url();
            let host = format!(
                "{}:{}",
                url.host_str().unwrap_or_default(),
                url.port_or_known_default().unwrap_or(80)
            );
            let found = tokio::net::lookup_host(host).await;
            let found = found.inspect_err(|error| {
                tracing::warn!("{}: cannot find the replicas at {name}: {error}", target.name)
            });
            let mut addresses: BTreeSet<_> = found.into_iter().flatten().collect();
            // With both kinds of address, each replica would be counted twice.
            if addresses.iter().any(|address| address.is_ipv4()) {
                addresses.retain(|address| address.is_ipv4());
            }
            let page = |address: std::net::SocketAddr| {
                Ok((address.to_string(), Page::new(target, url.clone(), Some(address))?))
            };
            addresses.into_iter().take(limits::REPLICAS).map(page).collect()
        }
    }
}
