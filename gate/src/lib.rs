//! The pull-request gate of infercanary: stored runs -> judge -> explain -> render -> forge.

pub mod desk;
pub mod explain;
pub mod forge;
mod http_response;
pub mod judge;
mod markdown;
pub mod matrix;
pub mod prometheus;
pub mod render;
pub mod report;
mod retry;
mod statistics;
mod tokens;
pub mod verdict;
