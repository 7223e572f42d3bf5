//! The pull-request gate of infercanary: stored runs -> judge -> explain -> render -> GitHub.

pub mod desk;
pub mod explain;
pub mod github;
pub mod judge;
mod markdown;
pub mod matrix;
pub mod prometheus;
pub mod render;
mod reply;
pub mod report;
mod retry;
mod statistics;
mod tokens;
pub mod verdict;
