//! The engine behind vLLM's HTTP API.

mod api;
mod live;
mod metrics;
pub(crate) mod prompt;
mod reply;
#[cfg(test)]
mod tests;

use std::{
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    thread::{self, JoinHandle},
};

use axum::serve::ListenerExt;
use live::Live;
use tokio::sync::oneshot;

use crate::{Engine, Error, Faults, Profile, SimArgs, Stats};

const VERSION: &str = concat!("simulated-", env!("CARGO_PKG_VERSION"));

/// Runs `infercanary sim` until the future is dropped.
pub async fn serve(args: SimArgs) -> Result<(), Error> {
    let server = Server::start(args.load()?, args.listen)?;
    let profile = &server.live.profile;
    tracing::info!(
        model = profile.served_model_name,
        seed = profile.seed,
        "simulated server (no model, no GPU) listening on {}",
        server.url()
    );
    std::future::pending().await
}

/// A simulated server on threads of its own. Dropping it stops it and cuts its connections.
pub struct Server {
    address: SocketAddr,
    live: Arc<Live>,
    stop: Option<oneshot::Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl Server {
    /// Listens at once; port 0 takes a free one. Needs no runtime, and may be called inside one.
    pub fn start(mut profile: Profile, listen: SocketAddr) -> Result<Self, Error> {
        profile.seed.get_or_insert_with(rand::random);
        let engine = Engine::new(profile)?;
        let listener = TcpListener::bind(listen).map_err(|error| Error::Listen(listen, error))?;
        Self::spawn(engine, listener).map_err(Error::Start)
    }

    fn spawn(engine: Engine, listener: TcpListener) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let mut server = Self {
            address: listener.local_addr()?,
            live: Arc::new(Live::new(engine)),
            stop: Some(stop),
            threads: Vec::new(),
        };
        let live = server.live.clone();
        let engine_thread = thread::Builder::new().name("sim-engine".into());
        server.threads.push(engine_thread.spawn(move || live.run())?);

        let routes = api::routes(server.live.clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        // Nagle's algorithm would bunch tokens. Setting this fails only if the client has gone.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let http_thread = thread::Builder::new().name("sim-http".into());
        server.threads.push(http_thread.spawn(move || {
            runtime.spawn(axum::serve(listener, routes).into_future());
            let _ = runtime.block_on(stopped);
        })?);
        Ok(server)
    }

    /// Such as `http://127.0.0.1:8000`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Replaces the faults from now on.
    pub fn set_faults(&self, faults: Faults) -> Result<(), Error> {
        self.live.update(|state| state.engine.set_faults(faults))
    }

    /// Whether it sleeps. Asking does not wake it.
    pub fn is_asleep(&self) -> bool {
        self.live.state().engine.is_asleep(self.live.now())
    }

    /// What `/metrics` would show. Asking does not wake it.
    pub fn stats(&self) -> Stats {
        self.live.state().stats
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop = None;
        self.live.stop();
        for thread in self.threads.drain(..) {
            // A thread that panicked has already said why.
            let _ = thread.join();
        }
    }
}
