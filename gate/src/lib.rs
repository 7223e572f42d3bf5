//! The pull-request gate of infercanary: sources of runs, measuring until decided, and the forge.

mod error;
pub mod forge;
mod http_response;
pub mod lease;
pub mod measure;
pub mod prometheus;
mod retry;
pub mod serve;
pub mod stored;
pub mod turns;

pub use error::{Error, ErrorKind};
