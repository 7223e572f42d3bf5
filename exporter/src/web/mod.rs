//! The exporter's HTTP server, on a thread of its own.

mod access;
mod control;
mod landing;
mod listener;

use std::{
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Instant,
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use futures_util::{FutureExt, StreamExt, stream};
use infercanary_model::{lease, run};
use infercanary_probe::local_gpus;
use tls_listener::TlsListener;
use tokio::sync::{mpsc, oneshot};
use tower_http::{CompressionLevel, compression::CompressionLayer};

pub use self::access::Access;
use self::listener::Impatient;
use crate::{Command, Error, Options, lock, metrics::Scrape, shard, state::Shared};

const RUNS_PATH: &str = "/api/v1/runs";
const ANSWERS_PATH: &str = "/api/v1/answers";

#[derive(Clone)]
struct App {
    state: Shared,
    commands: mpsc::Sender<Command>,
    telemetry_path: String,
}

pub(crate) struct Server {
    listener: TcpListener,
    address: SocketAddr,
    access: Option<Arc<Access>>,
    telemetry_path: String,
}

impl Server {
    pub(crate) fn bind(options: &Options) -> Result<Self, Error> {
        let path = &options.telemetry_path;
        let plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
        if !plain
            || !path.starts_with('/')
            || path == "/"
            || path.starts_with("/-/")
            || path.starts_with("/api/")
        {
            return Err(Error::Config(format!(
                "`{path}` cannot be the telemetry path; use one like /metrics"
            )));
        }
        let asked = &options.listen_address;
        let bound =
            TcpListener::bind(if asked.starts_with(':') { format!("0.0.0.0{asked}") } else { asked.clone() });
        let server = bound.and_then(|listener| {
            listener.set_nonblocking(true)?;
            Ok(Self {
                address: listener.local_addr()?,
                listener,
                access: options.access.clone(),
                telemetry_path: path.clone(),
            })
        });
        server.map_err(|cause| Error::Listen { address: asked.clone(), cause })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until the exporter is dropped.
    pub(crate) fn spawn(self, state: Shared, commands: mpsc::Sender<Command>) -> Result<(), Error> {
        let mut guarded = Router::new()
            .route("/", get(landing::page))
            .route(&self.telemetry_path, get(metrics))
            .route("/-/reload", post(reload))
            .route(RUNS_PATH, get(|app| runs(app, false)))
            .route(ANSWERS_PATH, get(|app| runs(app, true)));
        if let Some(access) = &self.access {
            guarded = guarded.route_layer(middleware::from_fn_with_state(access.clone(), access::guard));
        }
        // Kubernetes and other replicas have no password, and a gate has its token.
        let routes = guarded
            .route("/-/healthy", get(healthy))
            .route("/-/ready", get(async || "Ready.\n"))
            .route(shard::PATH, get(own_shard))
            .route(&format!("{}/{{target}}", lease::PATH), put(control::claim).delete(control::release))
            .route(&format!("{}/{{target}}/{}", lease::PATH, lease::ANSWERS), get(control::answers))
            .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
            .with_state(App { state, commands: commands.clone(), telemetry_path: self.telemetry_path });
        let start = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let listener = {
                let _context = runtime.enter();
                Impatient(tokio::net::TcpListener::from_std(self.listener)?)
            };
            let acceptor = self.access.map(Access::acceptor).transpose().map_err(io::Error::other)?.flatten();
            let stopped = async move { commands.closed().await };
            let serving = async move {
                match acceptor {
                    Some(tls) => {
                        axum::serve(TlsListener::new(tls, listener), routes)
                            .with_graceful_shutdown(stopped)
                            .await
                    }
                    None => axum::serve(listener, routes).with_graceful_shutdown(stopped).await,
                }
            };
            std::thread::Builder::new().name("web".into()).spawn(move || runtime.block_on(serving))?;
            Ok(())
        };
        start().map_err(|cause: io::Error| Error::Listen { address: self.address.to_string(), cause })
    }
}

async fn metrics(State(app): State<App>, headers: HeaderMap) -> Response {
    let gpus = local_gpus().await;
    let (began, state) = (Instant::now(), lock(&app.state).clone());
    let accept = headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default();
    let (content_type, parts) = Scrape::new(state, gpus).answer(accept);
    if headers.contains_key("x-prometheus-scrape-timeout-seconds") {
        lock(&app.state).scraped = Some(began);
    }
    // Health checks are answered between the parts.
    let parts = stream::iter(parts).then(|part| tokio::task::yield_now().map(|()| part));
    ([(header::CONTENT_TYPE, content_type)], Body::from_stream(parts)).into_response()
}

async fn healthy(State(app): State<App>) -> (StatusCode, &'static str) {
    let targets = lock(&app.state).targets.clone();
    match targets.values().any(|entry| entry.update(|status| status.is_dead)) {
        true => (StatusCode::INTERNAL_SERVER_ERROR, "A target's worker has died; see the log.\n"),
        false => (StatusCode::OK, "Healthy.\n"),
    }
}

/// The latest run of each target and pattern, or else each target's latest check of answers, as a run file.
async fn runs(State(app): State<App>, answers: bool) -> impl IntoResponse {
    let targets = lock(&app.state).targets.clone();
    let runs = targets.values().flat_map(|entry| entry.status().last_runs.into_values());
    let lines: String = runs
        .filter(|last| last.summary.answers.is_some() == answers)
        .map(|last| run::to_line(&last.summary) + "\n")
        .collect();
    ([(header::CONTENT_TYPE, "application/jsonl")], lines)
}

async fn own_shard(State(app): State<App>) -> String {
    let shard = lock(&app.state).shard;
    format!("{}/{}\n", shard.index, shard.count)
}

async fn reload(State(app): State<App>) -> (StatusCode, String) {
    let (reply, replied) = oneshot::channel();
    // If the exporter is stopping, the reply is dropped and says so below.
    let _ = app.commands.send(Command::Reload(Some(reply))).await;
    match replied.await {
        Ok(Ok(())) => (StatusCode::OK, "Reloaded.\n".into()),
        Ok(Err(cause)) => (StatusCode::INTERNAL_SERVER_ERROR, format!("The old config stays: {cause}\n")),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "The exporter is stopping.\n".into()),
    }
}
