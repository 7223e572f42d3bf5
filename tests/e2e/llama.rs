//! The exporter against a real model server.

use infercanary_model::Metric;

use crate::support::{
    llama::Llama,
    programs::{Desk, Exporter, PATIENT, get, run_once, sum},
};

/// The four patterns with their own stages, at lengths and rates that a CPU can serve.
const PATTERNS: &str = "
patterns:
  - {name: steady, stages: [{duration: 2s, rate: 1.5}], shapes: &small [{name: small, prompt_tokens: 48, output_tokens: 6}]}
  - {name: burst, stages: [{duration: 1s, rate: 0, to: 4}, {duration: 1s, rate: 4, to: 0}], shapes: *small}
  - name: uneven-size
    arrivals: uniform
    stages: [{duration: 2s, rate: 3}]
    shapes: [{name: short, prompt_tokens: 40, output_tokens: 2}, {name: long, prompt_tokens: 160, output_tokens: 12}]
  - {name: spike-to-zero, arrivals: uniform, stages: [{duration: 500ms, rate: 10}, {duration: 1s, rate: 0}, {duration: 1s, rate: 1}], shapes: *small}
";

#[tokio::test]
async fn four_patterns_run_on_llama_cpp_and_our_token_counts_are_its_own() {
    let desk = Desk::new("");
    let llama =
        Llama::start(&desk, "smol", "--alias smol -c 4096 -np 4 --metrics --cache-ram 0 --no-cache-prompt")
            .await;
    let url = &llama.url;
    let exporter = Exporter::start(&format!(
        "{PATIENT}targets: [{{name: llama, url: '{url}', dedicated: true, interval: 1h}}]{PATTERNS}"
    ))
    .await;
    let runs = exporter.runs(4).await;
    for run in &runs {
        assert!(run.valid && run.delivery == Some(1.0), "{run:?}");
        assert!(
            run.identity.model == "smol"
                && !run.identity.version.is_empty()
                && !run.identity.deployment.is_empty()
        );
        for (name, shape) in &run.shapes {
            let (prompt, output) = match name.as_str() {
                "short" => (40, 2),
                "small" => (48, 6),
                _ => (160, 12),
            };
            let served = shape[Metric::ServedTtft].count;
            assert!(
                served > 0 && shape.prompt_tokens.abs_diff(prompt * served) <= 4 * served,
                "{name}: {shape:?}"
            );
            assert_eq!((shape.output_tokens, shape[Metric::Tpot].count), (output * served, served));
        }
    }
    let (ours, theirs) = (exporter.get("/metrics").await, get(&format!("{url}/metrics")).await);
    let tokens = |name: &str, kind: &str| sum(&ours, &format!("infercanary_{name}"), &[kind]).unwrap();
    let output = tokens("tokens_total", "output") + tokens("setup_tokens_total", "output");
    assert_eq!(Some(output), sum(&theirs, "llamacpp:tokens_predicted_total", &[]));
    // llama.cpp counts only what it computed, which is why its cache is off.
    let prompt = tokens("tokens_total", "prompt") + tokens("setup_tokens_total", "prompt");
    assert_eq!(Some(prompt), sum(&theirs, "llamacpp:prompt_tokens_total", &[]));

    let completions = format!(
        "targets: [{{name: t, url: '{url}', api: completions}}]\npatterns: [{{name: p, closed_loop: {{concurrency: 1, requests: 2}}, \
         shapes: [{{name: s, prompt_tokens: 100, output_tokens: 3}}]}}]"
    );
    let shape = run_once(url, &completions).await.shapes.remove("s").unwrap();
    assert!(shape.prompt_tokens.abs_diff(200) <= 8 && shape.output_tokens == 6, "{shape:?}");
    desk.infercanary(&format!("run --target {url} --model nope"))
        .await
        .refused("set `model` to one of: smol");
    desk.infercanary(&format!("run --target {url}"))
        .await
        .refused("shape `long` needs 2048 tokens but the model's context holds 1024");
}
