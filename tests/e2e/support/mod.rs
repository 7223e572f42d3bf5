//! What the tests share.

pub mod actions;
pub mod gauges;
pub mod github;
pub mod llama;
pub mod mock;
mod openapi;
pub mod process;
pub mod programs;
pub mod prometheus;
pub mod serve;
