//! The control endpoint. It is off without a token, and sends traffic only to on-demand targets of the config.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header},
};
use infercanary_io::{http, unix_seconds};
use infercanary_model::{
    Summary, answers,
    lease::{Lease, Progress},
    text,
};
use subtle::ConstantTimeEq;
use tokio::time::Instant;

use super::App;
use crate::{leases::Taken, lock, state::Entry};

const MOST_ROUNDS: usize = 1_000;
const MOST_REVISION_CHARS: usize = 128;

type Refusal = (StatusCode, String);

pub(super) async fn claim(
    State(app): State<App>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: String,
) -> Result<Json<Progress>, Refusal> {
    let (entry, lease) = admit(&app, &name, &headers, &body)?;
    let bad = |cause: String| (StatusCode::BAD_REQUEST, cause);
    if lease.revision.is_empty() || lease.revision != text::one_line(&lease.revision, MOST_REVISION_CHARS) {
        return Err(bad(format!("a revision is 1 to {MOST_REVISION_CHARS} printable characters")));
    }
    if lease.seeds.len() > MOST_ROUNDS {
        return Err(bad(format!("a lease is limited to {MOST_ROUNDS} rounds")));
    }
    let target = &entry.plan.target;
    if target.needs_pull_request() {
        let number = lease
            .pull_request
            .ok_or_else(|| bad("the target's URL needs a pull request; give --pr".into()))?;
        target.clone().for_pull_request(number).map_err(bad)?;
    }
    let progress = entry
        .lease_slot
        .claim(lease, Instant::now())
        .map_err(|Taken| (StatusCode::CONFLICT, "another gate holds the target".into()))?;
    Ok(Json(Progress {
        patterns: entry.plan.patterns.iter().map(|pattern| pattern.name.clone()).collect(),
        ..progress
    }))
}

pub(super) async fn release(
    State(app): State<App>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: String,
) -> Result<(), Refusal> {
    let (entry, lease) = admit(&app, &name, &headers, &body)?;
    if entry.lease_slot.release(&lease.holder) && lease.did_not_start {
        let (plan, revision) = (&entry.plan, text::one_line(&lease.revision, MOST_REVISION_CHARS));
        entry.publish(
            Summary::failed_start(&plan.target, &plan.patterns[0], &revision, 0, unix_seconds()).into(),
        );
    }
    Ok(())
}

/// Prometheus holds no texts or log probabilities, so a gate gets them here.
pub(super) async fn answers(
    State(app): State<App>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Option<Summary>>, Refusal> {
    let latest =
        authorize(&app, &name, &headers)?.and_then(|entry| entry.status().last_runs.remove(answers::PATTERN));
    Ok(Json(latest.map(|run| Summary::clone(&run.summary))))
}

fn admit(app: &App, name: &str, headers: &HeaderMap, body: &str) -> Result<(Arc<Entry>, Lease), Refusal> {
    let entry = authorize(app, name, headers)?.filter(|entry| entry.plan.target.on_demand);
    let entry = entry
        .ok_or((StatusCode::NOT_FOUND, "the exporter has no such target with `on_demand: true`".into()))?;
    Ok((entry, serde_json::from_str(body).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?))
}

fn authorize(app: &App, name: &str, headers: &HeaderMap) -> Result<Option<Arc<Entry>>, Refusal> {
    let (token, entry) = {
        let state = lock(&app.state);
        (state.control_token.clone(), state.targets.get(name).cloned())
    };
    let off = || {
        (
            StatusCode::FORBIDDEN,
            "the control endpoint is off; set `control_token` in the exporter's config".into(),
        )
    };
    let token = token.and_then(|token| http::secret(&token).ok()).ok_or_else(off)?;
    let sent = headers.get(header::AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
    if !bool::from(sent.ct_eq(format!("Bearer {token}").as_bytes())) {
        return Err((StatusCode::UNAUTHORIZED, "the control token is wrong".into()));
    }
    Ok(entry)
}
