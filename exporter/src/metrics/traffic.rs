//! The live and the last-run series of a pattern.

use std::sync::atomic::Ordering;

use infercanary_model::series;

use super::families::{About, Families, truth, with};
use crate::{
    live::{LivePattern, LiveShape},
    state::Status,
};

pub(super) fn add<'a>(
    families: &mut Families<'a>,
    target: &'a str,
    live: &'a LivePattern,
    status: &'a Status,
) {
    let labels = [("target", target), ("pattern", live.name.as_str())];
    let mut number = |name, help, more: &[(&'a str, &'a str)], value: u64| {
        families.number(About::new(name, help), with(&labels, more), value as f64);
    };
    let (running, fits) =
        (status.running.as_ref() == Some(&live.name), !status.unfit.contains_key(&live.name));
    number("pattern_running", "Whether this pattern is running now.", &[], running.into());
    let help = "Whether this pattern fits the model's context. If not, it is left out.";
    number("pattern_fits", help, &[], fits.into());
    let help = "Whether this pattern is a deliberate burst, which a server may shed.";
    number("pattern_burst", help, &[], live.is_burst.into());
    let help = "Served replies whose chunks came late and all at once.";
    number("buffered_replies_total", help, &[], live.buffered.get());
    let in_flight = live.in_flight.load(Ordering::Relaxed).into();
    number("in_flight", "Requests in flight, as the client counts them.", &[], in_flight);
    let help = "Requests sent again because an idle connection had closed.";
    number("resends_total", help, &[], live.resends.get());
    let help = "Due requests that were kept from a busy server.";
    number("held_back_requests_total", help, &[], live.held_back.get());
    let help = "Offered requests that the client itself delayed or broke. They enter no outcome or latency.";
    number("distorted_requests_total", help, &[], live.distorted.get());
    for (reason, errors) in &live.errors.0 {
        number("errors_total", "Failed requests, by reason.", &[("reason", reason.name())], errors.get());
    }
    for (invalid, runs) in &live.runs.0 {
        let validity = invalid.map_or("valid", |reason| reason.name());
        number(
            "runs_total",
            "Finished runs: valid, or by why they are not.",
            &[("validity", validity)],
            runs.get(),
        );
    }
    for shape in &live.shapes {
        add_shape(families, &with(&labels, &[("shape", &shape.name)]), shape);
    }
    add_last_run(families, target, &live.name, status);
}

pub(super) fn add_last_run<'a>(
    families: &mut Families<'a>,
    target: &'a str,
    pattern: &'a str,
    status: &'a Status,
) {
    let labels = [("target", target), ("pattern", pattern)];
    let prefix = series::PREFIX.trim_start_matches("infercanary_");
    for (series, value) in status.last_runs.get(pattern).iter().flat_map(|run| &run.samples) {
        if families.takes(About::prefixed(prefix, &series.name, "")) {
            let own = series.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
            let about = About::prefixed(prefix, &series.name, series::help(&series.name).unwrap_or_default());
            families.number(about, labels.into_iter().chain(own).collect(), *value);
        }
    }
}

fn add_shape<'a>(families: &mut Families<'a>, labels: &[(&'a str, &'a str)], shape: &'a LiveShape) {
    for (outcome, requests) in &shape.requests.0 {
        let about = About::new("requests_total", "Offered requests, by outcome.");
        families.number(about, with(labels, &[("outcome", outcome.name())]), requests.get() as f64);
    }
    for (kind, tokens) in &shape.tokens.0 {
        let about = About::new("tokens_total", "Tokens of served requests, by the server's count.");
        families.number(about, with(labels, &[("kind", kind)]), tokens.get() as f64);
    }
    for live in &shape.objectives {
        let labels = with(labels, &[("objective", &live.title)]);
        for (met, requests) in &live.requests.0 {
            let about = About::new("objective_requests_total", "Requests by whether they met an objective.");
            families.number(about, with(&labels, &[("met", truth(*met))]), requests.get() as f64);
        }
        let about = About::new("objective_ratio", "The share of requests that must meet an objective.");
        families.number(about, labels, live.objective.share());
    }
    for (metric, served, histogram) in &shape.histograms {
        let served = metric.counts_unserved().then_some(("served", truth(*served)));
        families.histogram(
            About::prefixed(metric.name(), "_seconds", metric.help()),
            with(labels, served.as_slice()),
            histogram,
        );
    }
}
