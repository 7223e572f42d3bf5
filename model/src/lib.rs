//! Patterns, runs, summaries and configuration of infercanary, without I/O.
