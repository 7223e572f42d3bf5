//! The Prometheus exporter of infercanary: rounds forever, published on `/metrics`.
//!
//! Traffic runs on the caller's runtime and the web server on a thread of its own, so a scrape
//! never waits for traffic and never delays it.

mod answers;
mod budget;
mod devices;
pub mod heartbeat;
mod holdback;
mod leases;
mod live;
mod metrics;
mod plan;
mod published;
mod shard;
mod state;
mod store;
mod supervisor;
mod tails;
mod watcher;
mod web;
mod worker;

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

pub use holdback::HoldBack;
pub use plan::Plan;
pub use shard::{Peers, Shard};
pub use supervisor::{Command, Exporter, LoadConfig, Options};
pub use tails::{Judged, Tail, Tails};
pub use web::Access;

/// Why the exporter cannot start or reload.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Config(String),
    /// The address is taken or not ours.
    #[error("cannot listen on {address}: {cause}; choose another --web.listen-address")]
    Listen { address: String, cause: std::io::Error },
}

/// Unix time as of the start, and steady from then on. So budgets ignore a clock that jumps, and outlive the process.
fn now() -> Duration {
    static START: LazyLock<(Instant, f64)> =
        LazyLock::new(|| (Instant::now(), infercanary_io::unix_seconds()));
    Duration::from_secs_f64(START.1.max(0.0)) + START.0.elapsed()
}

/// Locks state that stays usable even if a holder panicked, as each update is a single assignment.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
