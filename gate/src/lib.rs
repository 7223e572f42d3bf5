//! The pull-request gate of infercanary.

pub mod explain;
pub mod github;
pub mod judge;
pub mod markdown;
pub mod matrix;
pub mod prometheus;
pub mod render;
pub mod report;
mod retry;
pub mod verdict;
