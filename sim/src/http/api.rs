//! The routes.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Request, State},
    http::header::{AUTHORIZATION, CONTENT_TYPE},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures_util::stream;
use serde_json::{Value, json};

use super::{
    VERSION,
    live::Live,
    metrics,
    prompt::Body,
    reply::{Api, Failure, Writer},
};
use crate::Finish;

const MAX_BODY_BYTES: usize = 32 << 20;
/// A simulated reply has no natural end, so one without `max_tokens` gets this many.
const DEFAULT_REPLY_TOKENS: u32 = 16;

type Shared = State<Arc<Live>>;

pub(super) fn routes(live: Arc<Live>) -> Router {
    let completion = |api| post(move |State(live), body| complete(api, live, body));
    Router::new()
        .route("/v1/models", get(models))
        .route("/v1/chat/completions", completion(Api::Chat))
        .route("/v1/completions", completion(Api::Completions))
        .route("/tokenize", post(tokenize))
        .route("/health", get(async || ()))
        .route("/version", get(async || Json(json!({"version": VERSION}))))
        .route("/metrics", get(metrics::server))
        .route("/gpu/metrics", get(metrics::gpu))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(live.clone(), front_door))
        .with_state(live)
}

/// What every request meets: the cold start, the API key and the network.
async fn front_door(State(live): Shared, request: Request, next: Next) -> Response {
    let arrived = live.now();
    let (awake, delay) = live.update(|state| {
        let delay = state.engine.profile().faults.network_delay;
        (state.engine.wake(arrived), delay)
    });
    live.wait_until(awake).await;
    let bearer = request.headers().get(AUTHORIZATION);
    let bearer = bearer.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let response = match live.profile.api_key.as_deref() {
        Some(key) if request.uri().path().starts_with("/v1") && bearer != Some(key) => {
            Failure(401, "Unauthorized".into()).into_response()
        }
        _ => next.run(request).await,
    };
    live.wait_until(awake + delay).await;
    response
}

async fn models(State(live): Shared) -> Json<Value> {
    Json(json!({"object": "list", "data": [{
        "id": live.profile.served_model_name,
        "object": "model",
        "created": live.started.as_secs(),
        "owned_by": "infercanary-sim",
        "root": "simulated",
        "parent": null,
        "max_model_len": live.profile.context_length(),
    }]}))
}

fn parse(live: &Live, bytes: &[u8]) -> Result<Body, Failure> {
    let body: Body =
        serde_json::from_slice(bytes).map_err(|error| Failure(400, format!("Invalid request: {error}")))?;
    let served = &live.profile.served_model_name;
    match &body.model {
        Some(model) if model != served => {
            Err(Failure(404, format!("The model `{model}` does not exist. Valid aliases: {served}.")))
        }
        _ => Ok(body),
    }
}

fn required(field: &str, tokens: Option<Vec<u32>>) -> Result<Vec<u32>, Failure> {
    tokens.ok_or_else(|| Failure(400, format!("Field required: {field}")))
}

async fn tokenize(State(live): Shared, bytes: Bytes) -> Result<Json<Value>, Failure> {
    let body = parse(&live, &bytes)?;
    let tokens = body.prompt_tokens().or_else(|| body.chat_tokens(live.profile.extra_template_tokens));
    let tokens = required("prompt or messages", tokens)?;
    Ok(Json(json!({
        "count": tokens.len(),
        "max_model_len": live.profile.context_length(),
        "tokens": tokens,
        "token_strs": null,
    })))
}

async fn complete(api: Api, live: Arc<Live>, bytes: Bytes) -> Result<Response, Failure> {
    let body = parse(&live, &bytes)?;
    let tokens = match api {
        Api::Chat => required("messages", body.chat_tokens(live.profile.extra_template_tokens))?,
        Api::Completions => required("prompt", body.prompt_tokens())?,
    };
    let prompt_tokens = tokens.len() as u32;
    let asked = body.max_completion_tokens.or(body.max_tokens);
    let mut reply = live.clone().submit(
        prompt_tokens,
        asked.unwrap_or(DEFAULT_REPLY_TOKENS),
        body.prefix(&tokens, live.profile.block_size),
    )?;
    let writer = Writer {
        api,
        id: reply.id,
        created: (live.started + live.now()).as_secs(),
        model: json!(live.profile.served_model_name).to_string(),
        prompt_tokens,
        options: body.stream_options.unwrap_or_default(),
        logprobs: body.top_logprobs.is_some(),
        is_junk: rand::random_bool(live.update(|state| state.engine.profile().faults.junk_share)),
    };

    if body.stream == Some(true) {
        let chunks = stream::unfold((reply, writer), |(mut reply, writer)| async move {
            let text = writer.stream(&reply.next().await?);
            Some((Ok::<_, Infallible>(text), (reply, writer)))
        });
        let headers = [(CONTENT_TYPE, "text/event-stream; charset=utf-8")];
        return Ok((headers, axum::body::Body::from_stream(chunks)).into_response());
    }
    while let Some(event) = reply.next().await {
        if let Some(Finish::Length | Finish::Stop) = event.finish {
            let headers = [(CONTENT_TYPE, "application/json")];
            return Ok((headers, writer.whole(&event)).into_response());
        }
    }
    Err(Failure::in_generation())
}
