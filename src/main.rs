//! The `infercanary` command.

fn main() {}
