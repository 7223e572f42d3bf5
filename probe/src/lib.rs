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
mod resources;
mod setup;
pub mod stream;
pub mod tls;

pub use engine::Event;
pub use error::Error;
pub use monitor::{ServedModel, choose_model, gpu_metrics, local_gpus, server_metrics};
pub use probe::{Probe, unix_seconds};
pub use resources::raise_open_file_limit;
