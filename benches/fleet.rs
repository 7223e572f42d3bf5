//! One exporter with 1,000 default targets. Linux only.
//!
//! `cargo bench --bench fleet -- [MINUTES]` runs for 15 minutes by default, by when every target has had a round. It
//! fails unless the runs are valid and the exporter stays under 512 MB.
#![allow(clippy::unwrap_used)]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/e2e/support"]
mod support {
    pub mod process;
    pub mod programs;
    pub mod serve;
}

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::Body,
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use support::{
    programs::Exporter,
    serve::{client, raw_client, serve},
};

const PROTOBUF: &str =
    "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited";
/// A reply comes in so many chunks over a second, as one core cannot write every token of 1,000 servers.
const CHUNKS: u64 = 8;

async fn complete(Json(request): Json<Value>) -> Body {
    let (tokens, prompt) =
        (request["max_tokens"].as_u64().unwrap(), request["messages"].to_string().split(' ').count());
    let chunks = if request["top_logprobs"].is_null() { tokens.min(CHUNKS) } else { tokens };
    let has_logprobs = !request["top_logprobs"].is_null();
    let event = move |index: u64| {
        let top = || {
            Vec::from_iter((0..10).map(|rank| json!({"token": format!(" {index}{}", "x".repeat(rank)), "logprob": -1.0 - rank as f64})))
        };
        let logprobs =
            has_logprobs.then(|| json!({"content": [{"token": format!(" {index}"), "top_logprobs": top()}]}));
        let finish = (index == chunks).then_some("length");
        let usage = json!({"prompt_tokens": prompt, "completion_tokens": tokens * index / chunks});
        let choice =
            json!({"delta": {"content": format!(" {index}")}, "logprobs": logprobs, "finish_reason": finish});
        Ok::<_, Infallible>(format!("data: {}\n\n", json!({"choices": [choice], "usage": usage})))
    };
    Body::from_stream(stream::iter(1..=chunks).then(move |index| async move {
        tokio::time::sleep(Duration::from_secs(1) / chunks.max(CHUNKS) as u32).await;
        event(index)
    }))
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let minutes: u64 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(15);
    let routes = Router::new()
        .route("/v1/chat/completions", post(complete))
        .route("/v1/models", get(async || r#"{"data": [{"id": "m"}]}"#))
        .route("/metrics", get(async || "vllm:num_requests_running 1\nvllm:num_requests_waiting 0\n"));
    let url = format!("http://{}", serve(routes).await);
    let targets = Vec::from_iter((0..1000).map(|number| json!({"name": format!("t{number}"), "url": url})));
    let (exporter, start) = (Exporter::start(&json!({"targets": targets}).to_string()).await, Instant::now());
    let (mut scrapes, mut slowest) = (tokio::time::interval(Duration::from_secs(15)), Duration::ZERO);
    // The page is not unpacked, which would keep this thread from serving.
    let scraper = raw_client();
    while start.elapsed().as_secs() < minutes * 60 {
        let began = scrapes.tick().await;
        let request = scraper
            .get(exporter.url("/metrics"))
            .header("accept", PROTOBUF)
            .header("accept-encoding", "gzip");
        request.send().await.unwrap().bytes().await.unwrap();
        slowest = slowest.max(began.elapsed());
    }
    let page = client().get(exporter.url("/metrics")).send().await.unwrap().text().await.unwrap();
    let count =
        |name: &str, label| support::programs::sum(&page, &format!("infercanary_{name}"), &[label]).unwrap();
    let (valid, runs) = (count("runs_total", r#""valid""#), count("runs_total", ""));
    let (served, heartbeats) = (count("heartbeats_total", r#""ok""#), count("heartbeats_total", ""));
    println!(
        "{valid} of {runs} runs are valid, and {served} of {heartbeats} heartbeats served; the slowest scrape took {slowest:.1?}"
    );
    exporter.stayed_under(512.0);
    assert!(valid >= 0.99 * runs && runs > 0.0);
}
