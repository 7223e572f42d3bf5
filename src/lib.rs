//! The command lines of `infercanary` and `infercanary-exporter`.
//!
//! This library exists for those two programs, and has no stable interface.

pub mod commands;
mod conclusion;
mod destination;
pub mod exporter;
mod measure;
mod process;
mod progress;
mod publish;
mod selection;
