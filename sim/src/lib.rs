//! A simulated continuous-batching LLM server.
//!
//! [`Engine`] is the scheduler. It has no clock and no socket, so it also runs on virtual time.
//! [`Server`] runs it in real time behind vLLM's HTTP API. A [`Profile`] configures both.
//! [`Player`] sends patterns to an engine on virtual time, with the driver that sends real ones.

mod engine;
mod error;
mod http;
mod play;
mod profile;

pub use engine::{Engine, Event, Finish, GpuReading, Histogram, Prefix, Refusal, Request, Stats, Step};
pub use error::Error;
pub use http::{Server, serve};
pub use play::{Player, Users, World};
pub use profile::{Faults, Profile, SimArgs, StallPoint};
