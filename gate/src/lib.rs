//! The pull-request gate of infercanary.

pub mod explain;
pub mod github;
pub mod markdown;
pub mod matrix;
pub mod prometheus;
mod retry;
