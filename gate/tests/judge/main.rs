//! The judge, on runs that the simulator plays on virtual time.
#![allow(clippy::unwrap_used)]

mod evidence;
mod lab;
mod properties;
mod rendering;
mod rule;
mod short_runs;
mod tricks;
