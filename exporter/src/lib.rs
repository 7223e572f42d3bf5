//! The Prometheus exporter of infercanary: rounds forever, published on `/metrics`.
//!
//! Traffic runs on the caller's runtime and the web server on a thread of its own, so a scrape
//! never waits for traffic and never delays it.

mod board;
mod devices;
mod leases;
mod live;
mod metrics;
mod plan;
mod shard;
mod supervisor;
mod tails;
mod web;
mod worker;

pub use plan::Plan;
pub use shard::{Peers, Shard};
pub use supervisor::{Command, Exporter, LoadConfig, Options};
pub use tails::{Tail, Tails};
pub use web::Access;

/// Why the exporter cannot start or reload.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The config is wrong.
    #[error("{0}")]
    Config(String),
    /// The address is taken or not ours.
    #[error("cannot listen on {address}: {cause}; choose another --web.listen-address")]
    Listen {
        /// What was asked for.
        address: String,
        /// What the system said.
        cause: std::io::Error,
    },
}

/// Locks state that stays usable even if a holder panicked, as each update is a single assignment.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
