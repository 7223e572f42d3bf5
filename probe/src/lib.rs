//! One run of infercanary: pacing, prompts, streaming, server and GPU sampling.
//!
//! A [`Probe`] measures one target. The exporter and every command go through it.

mod body;
mod engine;
mod error;
pub mod files;
pub mod http;
mod monitor;
mod pacer;
mod pool;
mod probe;
mod prompt;
mod request;
mod setup;
pub mod stream;

pub use engine::Event;
pub use error::Error;
pub use monitor::{ServedModel, local_gpus};
pub use probe::{Probe, raise_open_file_limit};
