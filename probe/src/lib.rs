//! One run of infercanary: pacing, prompts, streaming, server and GPU sampling.
//!
//! A [`Probe`] measures one target. The exporter and every command go through it.

mod answers;
mod heartbeat;
mod monitor;
mod pacer;
mod pool;
mod probe;
mod prose;
mod protocol;
mod request;
mod setup;
mod sockets;
pub mod stream;
mod template;
mod writer;

pub use heartbeat::Heartbeat;
pub use monitor::{choose_model, gpu_metrics, local_gpus, server_metrics};
pub use probe::Probe;
