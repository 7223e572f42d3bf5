//! The page at `/`: each target and its latest runs.

use axum::{extract::State, http::StatusCode, response::Html};
use infercanary_model::{Kind, Metric, Summary, text};
use minijinja::{Environment, value::Serde};
use serde_json::{Value, json};

use super::{App, RUNS_PATH};
use crate::{lock, state::Entry};

pub(super) async fn page(State(app): State<App>) -> Result<Html<String>, (StatusCode, String)> {
    let state = lock(&app.state).clone();
    let context = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "metrics": app.telemetry_path.trim_start_matches('/'),
        "runs": RUNS_PATH.trim_start_matches('/'),
        "reload_failed": state.reload_failed,
        "targets": state.targets.values().map(|entry| target(entry)).collect::<Vec<_>>(),
    });
    // The name's ending switches on HTML escaping.
    let page =
        Environment::new().render_named_str("landing.html", include_str!("landing.html"), Serde(context));
    page.map(Html).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

fn target(entry: &Entry) -> Value {
    let status = entry.status();
    let pattern = |name: &String| {
        let run = status.last_runs.get(name).map(|last| run(&last.summary, last.at.elapsed().as_secs()));
        json!({"name": name, "running": status.running.as_ref() == Some(name), "unfit": status.unfit.get(name), "run": run})
    };
    json!({
        "name": entry.plan.target.name,
        "url": entry.plan.target.url.to_string(),
        "activity": <&str>::from(status.activity).replace('_', " "),
        "problem": status.problem,
        "patterns": entry.plan.patterns.iter().map(|known| pattern(&known.name)).collect::<Vec<_>>(),
    })
}

fn run(summary: &Summary, age: u64) -> Value {
    let latency = |value: Option<f64>| match value {
        Some(value) if value >= summary.timeout => format!("at least {}", text::seconds(summary.timeout)),
        value => value.map_or("-".into(), text::seconds),
    };
    let shapes = summary.shapes.iter().map(|(name, shape)| {
        let figures = [
            shape[Metric::Ttft].p50,
            shape[Metric::Ttft].p95,
            shape[Metric::Ttft].p99,
            shape[Metric::E2e].p95,
            shape[Metric::Tpot].p50,
        ];
        json!({"name": name, "figures": figures.map(latency)})
    });
    let notes = [
        summary.invalid_reason.map(|reason| format!("invalid: {reason}")),
        (summary.held_back > 0).then(|| format!("{} held back", summary.held_back)),
        (summary.kind == Kind::ClosedLoop).then(|| "closed loop".into()),
        summary.identity.simulated.then(|| "simulated".into()),
    ];
    json!({
        "age": age,
        "revision": summary.identity.revision,
        "delivery": format!("{} of {}", summary.delivery.map_or("-".into(), text::percent), summary.offered),
        "notes": notes.into_iter().flatten().collect::<Vec<_>>(),
        "shapes": shapes.collect::<Vec<_>>(),
    })
}
