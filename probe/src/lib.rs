//! One run of infercanary: pacing, prompts, streaming, server and GPU sampling.

mod error;
pub mod files;
pub mod http;

pub use error::Error;
