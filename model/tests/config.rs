//! Configs, good and bad.
#![allow(clippy::unwrap_used)]

use std::{path::Path, time::Duration};

use infercanary_model::{
    Kind, Load,
    config::{Config, Secret, Target},
    schedule::Schedule,
};

const TARGET: &str = "targets: [{name: a, url: 'http://h'}]";
const SHAPES: &str = "shapes: [{name: s, prompt_tokens: 8, output_tokens: 8}]";

#[test]
fn a_target_decides_size_scale_and_pace() {
    let config = Config::from_yaml(
        "targets:
          - {name: shared, url: 'http://h:1/v1/'}
          - {name: twin, url: 'https://h/llm?v=1', dedicated: true, scale: 0.5, patterns: [burst], revision: 0012345}",
    )
    .unwrap();
    let [shared, twin] = &config.targets[..] else { panic!() };
    assert_eq!(
        config.patterns_for(shared).iter().map(|pattern| pattern.requests().round()).collect::<Vec<_>>()[..2],
        [60.0, 153.0]
    );
    assert_eq!((shared.interval(), shared.token_budget()), (Duration::from_secs(600), Some(50_000_000)));
    assert_eq!(
        (twin.interval(), twin.token_budget(), twin.revision.as_deref()),
        (Duration::ZERO, None, Some("0012345"))
    );
    let [burst] = &config.patterns_for(twin)[..] else { panic!() };
    let Load::Open { stages, .. } = &burst.load else { panic!() };
    assert_eq!((stages[1].rate, burst.max_in_flight), (30.0, 64));
    assert_eq!(shared.api_url("models").as_str(), "http://h:1/v1/models");
    assert_eq!(twin.page_url("metrics").as_str(), "https://h/llm/metrics?v=1");
    for (given, api) in [
        ("/llm", "/llm/v1"),
        ("/v1beta/openai/", "/v1beta/openai"),
        ("/deployments/a/chat/completions", "/deployments/a"),
    ] {
        let target = Target::new("t", format!("http://h{given}").parse().unwrap());
        assert_eq!(target.api_url("models").path(), format!("{api}/models"));
    }
}

#[test]
fn patterns_are_built_in_changed_or_ones_own_and_paths_count_from_the_file() {
    let yaml = format!(
        "targets: [{{name: a, url: 'http://h', http: {{api_key: {{file: key}}}}, gpus: {{devices: [0, GPU-a]}}}}]
patterns:
  - steady
  - {{name: burst, {SHAPES}}}
  - {{name: closed, closed_loop: {{concurrency: 3, requests: 7}}, shapes: [{{name: own, prompts: p.jsonl, output_tokens: {{min: 2, max: 4}}}}]}}"
    );
    let read = |path: &Path| {
        (path == Path::new("etc/p.jsonl"))
            .then(|| b"\xef\xbb\xbf{\"prompt\": \"hi\"}\r\n\r\n".to_vec())
            .ok_or(String::new())
    };
    let config = Config::parse(&yaml, Path::new("etc"), &read).unwrap();
    assert_eq!(config.targets[0].http.api_key, Some(Secret::File("etc/key".into())));
    assert_eq!(config.targets[0].gpus.as_ref().unwrap().devices, ["0", "GPU-a"]);
    let [steady, burst, closed] = &config.patterns_for(&config.targets[0])[..] else { panic!() };
    assert_eq!(
        (&*steady.shapes[0].name, &*burst.shapes[0].name, burst.requests().round()),
        ("small", "s", 153.0)
    );
    assert_eq!((closed.kind(), closed.max_in_flight), (Kind::ClosedLoop, 3));
    assert_eq!(Schedule::new(closed, 0).filter(|planned| planned.prompt == Some(0)).count(), 7);
    assert!(steady.fits(640).is_ok() && steady.fits(639).unwrap_err().contains("needs 640 tokens"));
}

#[test]
fn each_mistake_is_named() {
    let target = |keys: &str| format!("targets: [{{name: a, url: 'http://h', {keys}}}]");
    let pattern = |keys: &str| format!("patterns: [{{name: p, {keys}}}]");
    let staged = |stage: &str| pattern(&format!("{SHAPES}, stages: [{{{stage}}}]"));
    let shaped = |shape: &str| format!("patterns: [{{name: steady, shapes: [{{name: s, {shape}}}]}}]");
    let many: Vec<_> = (0..1001).map(|number| format!("{{name: t{number}, url: 'http://h'}}")).collect();
    for (yaml, said) in [
        ("scrape_intervall: 5s".into(), "unknown field `scrape_intervall`"),
        ("answers: maybe".into(), "true, false or settings"),
        ("answers: {drift: 0}".into(), "`drift` must be a positive"),
        ("answers: {prompts: [{expect: a}]}".into(), "`prompt 1`: give it a `prompt`"),
        ("answers: {prompts: [{name: sum, prompt: a}]}".into(), "two prompts are named `sum`"),
        ("answers: {prompts: [{prompt: a, expect: 1.50}]}".into(), "in quotes"),
        ("answers: {prompts: [{prompt: a, expect: {regex: '('}}]}".into(), "unclosed group"),
        ("answers: {prompts: [{prompt: a, expect: {tool: f}}]}".into(), "must offer the tool `f`"),
        (
            "answers: {prompts: [{prompt: a, expect: {schema: {$ref: 'file:///a.json'}}}]}".into(),
            "is no JSON Schema",
        ),
        ("scrape_interval: 0s".into(), "`scrape_interval` must be above 0"),
        ("scrape_interval: 15".into(), "such as"),
        (format!("{TARGET}\n{TARGET}"), "duplicate"),
        ("targets: [{name: a, url: 'localhost:8000'}]".into(), "must begin with http://"),
        ("targets: [{name: a, url: 'http://me:hunter2@h'}]".into(), "`http.basic_auth`"),
        (
            "targets: [{name: a, url: 'http://h'}, {name: a, url: 'http://i'}]".into(),
            "two targets are named `a`",
        ),
        ("targets: [{name: a, url: 'http://pr-{pr}'}]".into(), "needs `on_demand: true`"),
        (format!("targets: [{}]", many.join(",")), "more than 1000 targets"),
        (target("http: {api_key: hunter2}"), "{file: PATH} or {env: NAME}"),
        (target("api: chats"), "one of `chat`, `completions`"),
        (target("scale: 0"), "`scale` must be a positive number"),
        (target("scale: 1e9"), "rate must be from 0 to 100000"),
        (target("patterns: [stedy]"), "no pattern `stedy`; the patterns are steady,"),
        (target("extra_body: {max_tokens: 5}"), "cannot set `max_tokens`"),
        ("patterns: [stedy]".into(), "the built-in patterns are steady,"),
        (pattern("stagez: []"), "unknown field `stagez`"),
        (pattern("stages: [{duration: 1s, rate: 1}]"), "needs from 1 to 16 `shapes`"),
        (pattern("stages: [], closed_loop: {concurrency: 1, requests: 1}"), "only one of"),
        (staged("duration: 1s, rate: -1"), "not -1"),
        (staged("duration: 1s, rate: .nan"), "NaN"),
        (staged("duration: 1s, rate: 0"), "offers no request"),
        (staged("duration: 300d, rate: 1000"), "limited to 50000000 requests"),
        (shaped("prompt_tokens: 0, output_tokens: 1"), "`prompt_tokens` must be from 1 to"),
        (shaped("prompt_tokens: {min: 9, max: 8}, output_tokens: 1"), "min <= median"),
        (shaped("prompt_tokens: {min: 1, maks: 8}, output_tokens: 1"), "unknown field `maks`"),
        (shaped("prompt_tokens: 8, output_tokens: 1, shared_prefix_tokens: 8"), "less than `prompt_tokens`"),
        ("objectives: [{measure: ttft_p9x, under: 1s}]".into(), "`ttft_p9x` is no measure"),
        ("objectives: [{measure: ttft_p95, shape: smal, under: 1s}]".into(), "no shape `smal`"),
        ("objectives: [{measure: delivery, at_least: 99}]".into(), "like 5% or 0.05"),
        ("gate: {tolerances: [{measure: ttft_p9x, tolerance: 5%}]}".into(), "`ttft_p9x` is no measure"),
    ] {
        let error = Config::from_yaml(&yaml).unwrap_err().to_string();
        assert!(error.contains(said) && !error.contains("hunter2"), "{said:?} is not in {error:?}");
    }
}

#[test]
fn a_mistake_deep_in_a_pattern_has_one_position() {
    let yaml = "patterns: [{name: steady, shapes: [{name: s, prompt_tokens: {min: 1, mx: 5}}]}]";
    let error = Config::from_yaml(yaml).unwrap_err().0;
    assert!(error.contains("`mx`") && error.matches("at line").count() == 1, "{error}");
}

#[test]
fn a_stored_run_needs_every_metric_and_may_have_more() {
    let line = include_str!("../../tests/formats/1.jsonl").lines().next().unwrap();
    let read = |line: String| infercanary_model::run::from_lines::<infercanary_model::Summary>(&line);
    assert!(read(line.replace(r#""ttft":"#, r#""other":"#)).unwrap_err().contains("missing field `ttft`"));
    assert_eq!(read(line.replace(r#""ttft":"#, r#""other":1,"ttft":"#)).unwrap().runs.len(), 1);
}
