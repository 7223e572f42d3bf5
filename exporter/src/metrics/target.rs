//! The series of a target as a whole, of its server and of GPUs.

use infercanary_model::gpu::{GpuSample, THROTTLE_REASONS};
use strum::VariantArray;

use super::families::{About, Families, truth, with};
use crate::state::{Activity, Entry, Status};

pub(super) fn add<'a>(families: &mut Families<'a>, entry: &'a Entry, status: &'a Status) {
    let target = &entry.plan.target;
    let labels = [("target", target.name.as_str())];
    let mut number = |name, help, more: &[(&'a str, &'a str)], value: Option<f64>| {
        families.number(About::new(name, help), with(&labels, more), value);
    };
    let one_if = |yes: bool| Some(f64::from(u8::from(yes)));
    let kind = [
        ("dedicated", truth(target.dedicated)),
        ("on_demand", truth(target.on_demand)),
        ("sleeps", truth(target.sleeps.is_some())),
    ];
    number("target_info", "What kind of target this is.", &kind, Some(1.0));
    let help = "Whether the target works, by its latest heartbeats and its last run.";
    number("target_up", help, &[], status.is_up().and_then(one_if));
    let help =
        "The least time between the starts of rounds, given the patterns, the interval and the budget.";
    number("target_round_period_seconds", help, &[], Some(entry.plan.period().as_secs_f64()));
    for &activity in Activity::VARIANTS {
        let help = "What the exporter is doing with the target.";
        number(
            "target_activity",
            help,
            &[("activity", activity.into())],
            one_if(activity == status.activity),
        );
    }
    for (kind, tokens) in &entry.setup_tokens.0 {
        let help = "Tokens of requests outside runs, such as heartbeats and checks of answers.";
        number("setup_tokens_total", help, &[("kind", kind)], Some(tokens.get() as f64));
    }
    let help = "Time to the first token after the last silence, or its timeout.";
    number("last_cold_start_seconds", help, &[], status.cold_start_seconds);
    for (served, starts) in entry.cold_starts.0.iter().filter(|_| target.sleeps.is_some()) {
        let help = "Cold starts, by whether they were served within their timeout.";
        number("cold_starts_total", help, &[("served", truth(*served))], Some(starts.get() as f64));
    }
    if let Some(plan) = &entry.plan.answers {
        number(
            "answers_sound_ratio",
            "Share of the latest answers that are sound.",
            &[],
            status.answers.sound,
        );
        let help = "Prompts that had a plain fault in both of the last two checks of answers.";
        number("answers_lost", help, &[], status.answers.lost.map(|count| count as f64));
        let help = "Divergence of the latest answers from those of the revision before, or else from this one's first.";
        number("answers_drift_nats", help, &[], status.answers.drift);
        let help = "The divergence over which answers have drifted.";
        number("answers_drift_limit_nats", help, &[], status.answers.drift.and(Some(plan.drift_limit)));
    }
    for (beat, count) in entry.heartbeats.0.iter().filter(|_| entry.plan.heartbeat.is_some()) {
        let help = "Heartbeats, by what came of them.";
        number("heartbeats_total", help, &[("result", beat.into())], Some(count.get() as f64));
    }
    for tail in &status.tails.tails {
        let help = "The p95 of served requests, as a median over the latest five runs.";
        let cell = [("pattern", &*tail.pattern), ("shape", &*tail.shape), ("metric", tail.metric.name())];
        number("tail_seconds", help, &cell, Some(tail.seconds));
        number(
            "tail_limit_seconds",
            "The most that history explains of that tail under the present load.",
            &cell,
            tail.limit,
        );
    }
    for (metric, share) in &status.tails.joint {
        let help = "A metric's tails together, as a share of their joint limit.";
        number("tails_of_limit_ratio", help, &[("metric", metric.name())], Some(*share));
    }
    for (replica, sample) in &status.server {
        let replica = [("replica", replica.as_str())];
        number("server_running", "Requests that the server is running.", &replica, sample.running);
        number("server_waiting", "Requests in the server's queue.", &replica, sample.waiting);
        number("server_kv_usage_ratio", "Share of the server's KV cache in use.", &replica, sample.kv_usage);
        let help = "Requests that the server has preempted.";
        number("server_preemptions_total", help, &replica, sample.preemptions);
    }
    add_gpus(families, "target_gpu_", &labels, &status.gpus);
}

pub(super) fn add_gpus<'a>(
    families: &mut Families<'a>,
    prefix: &'a str,
    labels: &[(&'a str, &'a str)],
    devices: &'a [GpuSample],
) {
    for device in devices {
        let labels =
            with(labels, &[("gpu", &device.index), ("uuid", &device.uuid), ("gpu_model", &device.name)]);
        let about = |name, help| About::prefixed(prefix, name, help);
        families.flag(about("up", "Whether the device answers."), labels.clone(), !device.lost);
        for (field, value) in &device.fields {
            families.number(about(field.name(), field.help()), labels.clone(), *value);
        }
        for (bit, reason) in THROTTLE_REASONS {
            let about = about("throttled", "Whether the device's clocks are lowered for this reason.");
            let throttled = device.throttle_reasons.map(|bits| bits & bit != 0);
            families.flag(about, with(&labels, &[("reason", reason)]), throttled);
        }
    }
}
