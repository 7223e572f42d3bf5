//! The Prometheus exporter of infercanary.
