//! Each API on real llama.cpp.

use infercanary_model::{Metric, Summary};

use crate::support::{
    llama::Llama,
    mock::{self, Mock},
    programs::{Desk, Exporter, PATIENT, get, run_once, sum},
};

const REQUESTS: &str = "patterns: [{name: p, closed_loop: {concurrency: 1, requests: 3}, shapes: [{name: s, prompt_tokens: 120, output_tokens: 6}]}]";
const CONVERSATION: &str = "patterns: [{name: p, stages: [{duration: 10ms, rate: 1}], shapes: [
  {name: s, prompt_tokens: 80, output_tokens: 6, conversation: {turns: 3, new_tokens: 20}}]}]";

/// Measures a round with the exporter, which also counts its set-up. Gives the run and all prompt and output tokens.
async fn measure(url: &str, target: &str, patterns: &str) -> (Summary, [f64; 2], String) {
    let config = format!(
        "{PATIENT}targets: [{{name: t, url: '{url}', dedicated: true, interval: 1h, {target}}}]\n{patterns}"
    );
    let exporter = Exporter::start(&config).await;
    let (run, page) = (exporter.runs(1).await.remove(0), exporter.get("/metrics").await);
    assert!(run.valid && run.delivery == Some(1.0), "{target}: {}", exporter.process.log());
    let tokens = |kind| {
        ["infercanary_tokens_total", "infercanary_setup_tokens_total"]
            .map(|name| sum(&page, name, &[kind]).unwrap())
    };
    (run, ["prompt", "output"].map(|kind| tokens(kind).iter().sum()), page)
}

#[tokio::test]
async fn each_api_that_generates_counts_the_tokens_that_the_server_does() {
    // llama.cpp counts only what it computed, which is why its cache is off.
    let desk = Desk::new("");
    let llama = Llama::start(&desk, "smol", "-c 2048 -np 1 --metrics --cache-ram 0 --no-cache-prompt").await;
    let mut ours = [0.0; 2];
    for target in ["api: responses", "api: messages", "stream: false", "api: completions, stream: false"] {
        let (run, tokens, page) = measure(&llama.url, target, CONVERSATION).await;
        ours = [ours[0] + tokens[0], ours[1] + tokens[1]];
        let theirs = get(&format!("{}/metrics", llama.url)).await;
        let theirs = ["prompt_tokens_total", "tokens_predicted_total"]
            .map(|name| sum(&theirs, &format!("llamacpp:{name}"), &[]).unwrap());
        assert_eq!(ours, theirs, "{target}");
        let (first, later, streams) =
            (&run.shapes["s/first"], &run.shapes["s/later"], !target.contains("stream"));
        assert!(
            first.prompt_tokens.abs_diff(80) <= 4 && later.prompt_tokens > 2 * (80 + 6 + 20),
            "{target}: {run:?}"
        );
        let counts = [Metric::E2e, Metric::Ttft, Metric::Tpot].map(|metric| later[metric].count);
        assert_eq!(
            (counts, page.contains("infercanary_ttft_seconds")),
            (if streams { [2; 3] } else { [2, 0, 0] }, streams)
        );
    }
}

#[tokio::test]
async fn encoders_are_measured_and_other_vectors_are_blocked() {
    let desk = Desk::new("");
    for (api, model, harmless, harmful) in [
        ("embeddings", "embedder", "--flash-attn off", "--pooling cls"),
        (
            "rerank",
            "reranker",
            "--flash-attn off",
            "--override-kv bert.attention.layer_norm_epsilon=float:0.1",
        ),
    ] {
        let start = async |flags| Llama::start(&desk, model, &format!("--{api} {flags}")).await;
        let (baseline, same, other) = tokio::join!(start(""), start(harmless), start(harmful));
        let (run, _, page) = measure(&baseline.url, &format!("api: {api}"), REQUESTS).await;
        let shape = &run.shapes["s"];
        assert!(
            shape.prompt_tokens.abs_diff(360) <= 12 && (shape.output_tokens, shape.short_replies) == (0, 0),
            "{shape:?}"
        );
        assert_eq!((shape[Metric::E2e].count, shape[Metric::Ttft].count), (3, 0));
        assert_eq!(sum(&page, "infercanary_e2e_seconds_count", &[]), Some(3.0));
        for (candidate, code) in [(same, 0), (other, 1)] {
            let sides = format!("--baseline {} --candidate {}", baseline.url, candidate.url);
            let verdict = desk
                .infercanary(&format!("compare {sides} --api {api} --only answers --format json"))
                .await
                .expect(code)
                .json();
            println!("{api}: {}", verdict["answers"]["drift"]);
            assert_eq!(verdict["answers"]["drift"]["of_vectors"], true);
            assert!(code == 0 || verdict["findings"][0]["kind"] == "drift", "{verdict}");
        }

        let request = match api {
            "embeddings" => r#"{"input": ["The first text.", "And a second."]}"#,
            _ => r#"{"query": "Which?", "documents": ["The first text.", "And a second."]}"#,
        };
        desk.write("own.json", request);
        let reply = crate::support::serve::client()
            .post(format!("{}/v1/{api}", baseline.url))
            .body(request)
            .send()
            .await;
        let usage = &reply.unwrap().json::<serde_json::Value>().await.unwrap()["usage"];
        let own = format!(
            "closed_loop: {{concurrency: 1, requests: 1}}, shapes: [{{name: s, prompts: '{}'}}]",
            desk.path("own.json").display()
        );
        let config = format!(
            "targets: [{{name: t, url: '{}', api: {api}}}]\npatterns: [{{name: p, {own}}}]",
            baseline.url
        );
        assert_eq!(usage["prompt_tokens"], run_once(&baseline.url, &config).await.shapes["s"].prompt_tokens);
    }
}

#[tokio::test]
async fn the_messages_api_gets_anthropics_headers_and_a_bearer_token() {
    let mock = Mock::start_bare(|request, socket| mock::write(request.answered(), socket)).await;
    let desk = Desk::new(&format!(
        "targets: [{{name: t, url: '{}', api: messages, http: {{api_key: {{file: key}}}}}}]",
        mock.url
    ));
    desk.write("key", "sk-1");
    desk.infercanary("run --config c.yaml").await.refused("/v1/messages answered 404");
    for path in ["/v1/models", "/v1/messages"] {
        let headers = mock.requests().into_iter().find(|request| request.path == path).unwrap().headers;
        assert_eq!(
            ["x-api-key", "authorization", "anthropic-version"].map(|name| &headers[name]),
            ["sk-1", "Bearer sk-1", "2023-06-01"]
        );
    }
}
