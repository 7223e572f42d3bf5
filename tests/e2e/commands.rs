//! `run`, `init`, stored files and bad input.

use infercanary_model::config::Config;
use serde_json::Value;

use crate::support::{
    mock::{Mock, Request},
    process::free_address,
    programs::{Desk, EXPORTER, PATIENT, Ran, pattern, simulator},
};

#[tokio::test]
async fn run_prints_the_promised_keys_with_nulls_for_what_was_not_seen() {
    let (server, desk) = (
        simulator(""),
        Desk::new(&format!(
            "{PATIENT}{}",
            pattern(2, 50, "").replace("output_tokens: 4", "output_tokens: 1")
        )),
    );
    let line = desk
        .infercanary(&format!("run --target {} --config c.yaml --format json", server.url()))
        .await
        .expect(0)
        .json();
    for (pointer, value) in [
        ("/pattern", r#""p""#),
        ("/valid", "true"),
        ("/simulated", "true"),
        ("/offered", "2"),
        ("/delivery", "1.0"),
        ("/outcomes", r#"{"ok": 2, "dropped": 0, "timeout": 0, "error": 0}"#),
        ("/shapes/s/prompt_tokens", "80"),
        ("/shapes/s/output_tokens", "2"),
        ("/shapes/s/served_e2e/count", "2"),
        ("/shapes/s/longest_gap", r#"{"count": 0, "p50": null, "p95": null, "p99": null}"#),
    ] {
        assert_eq!(line.pointer(pointer), Some(&serde_json::from_str::<Value>(value).unwrap()), "{pointer}");
    }
}

#[tokio::test]
async fn bad_input_gets_one_message_with_its_cause() {
    let (server, dead, desk) =
        (simulator("api-key: right"), free_address(), Desk::new("targets: [{name: a, urll: x}]"));
    desk.write("huge.yaml", &"# padding\n".repeat(200_000));
    desk.write("future.jsonl", r#"{"format": 99}"#);
    for (arguments, said) in [
        ("run --config c.yaml".into(), "unknown field `urll`"),
        ("run --config absent.yaml".into(), "cannot read absent.yaml"),
        ("run --config huge.yaml".into(), "over the limit of 1 MiB"),
        ("run --target localhost:8000".into(), "must begin with http://"),
        (format!("run --target http://{dead}"), "check that the server is up"),
        (format!("run --target http://{dead} --pattern stedy"), "the patterns are steady, burst"),
        (format!("run --target http://{dead} --out c.yaml"), "line 1 is not a run"),
        (format!("run --target {}", server.url()), "INFERCANARY_API_KEY"),
        (format!("gate --baseline a --candidate b --prometheus http://{dead}"), "cannot reach Prometheus"),
        ("gate --baseline a --candidate b".into(), "there is no run file a"),
        ("gate --baseline future.jsonl --candidate b".into(), "needs a newer infercanary"),
        ("compare --baseline c.yaml --candidate c.yaml".into(), "a profile needs --serve"),
        ("compare --baseline c.yaml --candidate c.yaml --serve vllm".into(), "must hold {profile}"),
        (format!("init --target http://{dead} --out c.yaml"), "c.yaml exists"),
    ] {
        desk.infercanary(&arguments).await.refused(said);
    }
    assert!(desk.read("c.yaml").ends_with("x}]"));
    let taken = format!("--target http://{dead} --web.listen-address {}", server.address());
    Ran::of(desk.command(EXPORTER, &taken)).await.refused("choose another --web.listen-address");
}

#[tokio::test]
async fn init_asks_before_it_probes_and_given_a_rate_sends_nothing() {
    let (mock, desk) = (Mock::answering(Request::served).await, Desk::new(""));
    desk.infercanary(&format!("init --target {}", mock.url)).await.refused("nothing was sent; give --yes");
    for (size, steady, burst) in [("gentle", 0.12, 0.36), ("short", 0.74, 7.4), ("demanding", 0.74, 7.4)] {
        desk.infercanary(&format!("init --target {} --rate 2 --size {size} --out {size}", mock.url))
            .await
            .expect(0);
        let yaml = desk.read(size);
        assert!(
            yaml.contains(&format!("rate: {steady}}}")) && yaml.contains(&format!("rate: {burst}}}")),
            "{yaml}"
        );
        let config = Config::from_yaml(&yaml).unwrap();
        let patterns = config.patterns_for(&config.targets[0]);
        let round: std::time::Duration = patterns.iter().filter_map(|pattern| pattern.duration()).sum();
        assert_eq!([round.as_secs() < 60, patterns[1].overload], [size != "gentle"; 2]);
        Ran::of(desk.command(EXPORTER, &format!("--config.file {size} --config.check"))).await.expect(0);
    }
    assert!(mock.requests().iter().all(|request| request.body.is_null()));
}
