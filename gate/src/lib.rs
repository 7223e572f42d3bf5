//! The pull-request gate of infercanary.
