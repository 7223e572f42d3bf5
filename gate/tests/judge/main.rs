//! The judge, on runs that the simulator plays on virtual time.
#![allow(clippy::unwrap_used)]

mod answers;
mod conversations;
mod counts;
mod evidence;
mod lab;
mod properties;
mod rendering;
mod sequential;
mod short_runs;
mod tolerances;
mod trades;
mod tricks;
