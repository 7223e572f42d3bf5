//! The command lines of `infercanary` and `infercanary-exporter`.
//!
//! This library exists for those two programs, and has no stable interface.
#![cfg_attr(not(test), warn(clippy::print_stderr, clippy::print_stdout))]

pub mod commands;
mod conclusion;
mod destination;
pub mod exporter;
mod process;
mod progress;
mod publish;
mod selection;
