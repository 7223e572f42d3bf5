//! Tests against real programs and sockets. They are one binary, because each binary costs a link.
#![allow(clippy::unwrap_used)]

mod action;
mod answers;
mod answers_llama;
mod commands;
mod compare;
mod evidence;
mod exporter;
mod faults;
mod formats;
mod github_accept;
mod github_comment;
mod github_outages;
mod github_text;
mod llama;
mod manual;
mod operations;
mod prometheus_faults;
mod prometheus_outages;
mod prometheus_store;
mod publish_flags;
mod report_browser;
mod servers;
mod support;
mod traffic;
mod web_config;
mod whole_path;
