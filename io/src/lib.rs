//! Files, secrets, TLS, HTTP clients and the process's surroundings, for every crate that needs them.

mod error;
pub mod files;
pub mod http;
mod resources;
pub mod tls;

use std::{fmt::Display, io::Write, time::SystemTime};

pub use error::Error;
use infercanary_model::text::for_a_log;
pub use resources::raise_open_file_limit;

/// The wall clock, to the millisecond.
pub fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |since| since.as_millis() as f64 / 1e3)
}

/// Writes to standard error what may hold outside text, which a CI job's log must not obey.
/// Unlike `eprintln!`, it does not end the program over a full disk or a closed pipe.
pub fn say(text: impl Display) {
    let _ = std::io::stderr().write_all(for_a_log(&text.to_string()).as_bytes());
}
