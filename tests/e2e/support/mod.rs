//! What the tests share.

pub mod actions;
pub mod gauges;
pub mod github;
mod openapi;
pub mod process;
pub mod prometheus;
pub mod serve;
