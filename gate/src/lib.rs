//! The pull-request gate of infercanary.

pub mod explain;
pub mod markdown;
pub mod matrix;
