//! A simulated continuous-batching LLM server.
//!
//! [`Engine`] is the scheduler. It has no clock and no socket, so it also runs on virtual time.
//! [`Server`] runs it in real time behind vLLM's HTTP API. A [`Profile`] configures both.

mod engine;
mod error;
mod http;
mod profile;

pub use engine::{Engine, Event, Finish, GpuReading, Histogram, Prefix, Refusal, Request, Stats, Step};
pub use error::Error;
pub use http::{Server, serve};
pub use profile::{Faults, Profile, SimArgs, StallPoint};
