//! Over a real socket. HTTP/1.0 ends a body by closing, so it needs no client library.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::*;

fn start(yaml: &str) -> Server {
    let profile = Profile::from_yaml(yaml).unwrap();
    Server::start(profile, ([127, 0, 0, 1], 0).into()).unwrap()
}

fn send(server: &Server, line: &str, body: &str) -> TcpStream {
    let mut socket = TcpStream::connect(server.address()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let head = format!("Authorization: Bearer right\r\nContent-Length: {}", body.len());
    let request = format!("{line} HTTP/1.0\r\n{head}\r\n\r\n{body}");
    socket.write_all(request.as_bytes()).unwrap();
    socket
}

fn answer(mut socket: TcpStream) -> (u16, String) {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), body.into())
}

fn get(server: &Server, path: &str) -> (u16, String) {
    answer(send(server, &format!("GET {path}"), ""))
}

fn post(server: &Server, path: &str, body: &Value) -> (u16, Value) {
    let (status, text) = answer(send(server, &format!("POST {path}"), &body.to_string()));
    (status, serde_json::from_str(&text).unwrap())
}

fn stream(server: &Server, path: &str, body: &Value) -> Vec<Value> {
    let (status, text) = answer(send(server, &format!("POST {path}"), &body.to_string()));
    assert_eq!(status, 200);
    let events = text.strip_suffix("data: [DONE]\n\n").unwrap().split_terminator("\n\n");
    let parse = |event: &str| serde_json::from_str(event.strip_prefix("data: ").unwrap()).unwrap();
    events.map(parse).collect()
}

fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn chat_streams_like_vllm_and_the_metrics_agree() {
    let server = start("served-model-name: 'a \"b\"'");
    let body = json!({
        "model": "a \"b\"", "stream": true, "max_tokens": 2,
        "stream_options": {"include_usage": true},
        "messages": [{"role": "user", "content": "word ".repeat(32)}],
    });
    let chunks = stream(&server, "/v1/chat/completions", &body);
    let choices: Vec<_> = chunks.iter().map(|chunk| &chunk["choices"]).collect();
    let role = json!({"role": "assistant", "content": ""});
    assert_eq!(
        json!(choices),
        json!([
            [{"index": 0, "delta": role, "logprobs": null, "finish_reason": null}],
            [{"index": 0, "delta": {"content": " this"}, "logprobs": null, "finish_reason": null}],
            [{"index": 0, "delta": {"content": " is"}, "logprobs": null, "finish_reason": "length",
              "stop_reason": null}],
            [],
        ])
    );
    assert_eq!(chunks[0]["model"], body["model"]);
    assert_eq!(post(&server, "/tokenize", &body).1["count"], 40);
    assert_eq!(
        stream(&server, "/v1/chat/completions", &body)[3]["usage"],
        json!({
            "prompt_tokens": 40, "completion_tokens": 2, "total_tokens": 42,
            "prompt_tokens_details": {"cached_tokens": 32},
        })
    );

    let page = get(&server, "/metrics").1.replace(r#"engine="0",model_name="a \"b\"""#, "");
    for line in [
        "vllm:prompt_tokens_total{} 80",
        "vllm:generation_tokens_total{} 4",
        "vllm:prefix_cache_hits_total{} 32",
        r#"vllm:request_success_total{,finished_reason="length"} 2"#,
        "vllm:request_queue_time_seconds_count{} 2",
        "infercanary_simulated 1.0",
    ] {
        assert!(page.lines().any(|have| have == line), "{line} in {page}");
    }
}

#[test]
fn completions_report_usage_as_asked() {
    let server = start("max-model-len: 5");
    let usage = |options| -> Vec<_> {
        let body = json!({"prompt": [7, 8, 9], "stream": true, "stream_options": options});
        let chunks = stream(&server, "/v1/completions", &body);
        chunks.iter().map(|chunk| chunk["usage"]["completion_tokens"].as_u64()).collect()
    };
    assert_eq!(usage(json!(null)), [None, None]);
    assert_eq!(usage(json!({"include_usage": true})), [None, None, Some(2)]);
    let continuous = json!({"include_usage": true, "continuous_usage_stats": true});
    assert_eq!(usage(continuous), [Some(1), Some(2), Some(2)]);

    let (_, whole) = post(&server, "/v1/completions", &json!({"prompt": "a  b\nc"}));
    assert_eq!(whole["choices"][0]["text"], " this is");
    assert_eq!(whole["usage"]["total_tokens"], 5);
}

#[test]
fn bad_requests_get_vllms_statuses() {
    let server = start("max-model-len: 3\napi-key: right");
    for (body, expected) in [
        (json!({"prompt": "a", "model": "nope"}), 404),
        (json!({"prompt": "a b c d"}), 400),
        (json!({"prompt": "a", "max_tokens": -1}), 400),
        (json!({"messages": []}), 400),
    ] {
        let (status, reply) = post(&server, "/v1/completions", &body);
        assert_eq!((status, &reply["error"]["code"]), (expected, &json!(expected)), "{body}");
    }
    let locked = start("api-key: another");
    assert_eq!((get(&locked, "/v1/models").0, get(&locked, "/health").0), (401, 200));
}

#[test]
fn faults_change_on_a_running_server() {
    let server = start("");
    let body = json!({"prompt": "a", "max_tokens": 2, "stream": true});
    server.set_faults(Faults { error_share: 1.0, ..Faults::default() }).unwrap();
    assert_eq!(post(&server, "/v1/completions", &body).0, 500);

    server.set_faults(Faults { stream_error_share: 1.0, ..Faults::default() }).unwrap();
    let chunks = stream(&server, "/v1/completions", &body);
    assert_eq!((chunks.len(), &chunks[1]["error"]["code"]), (2, &json!(500)));

    let network_delay = Duration::from_millis(100);
    server.set_faults(Faults { network_delay, ..Faults::default() }).unwrap();
    let sent = Instant::now();
    assert_eq!(get(&server, "/health").0, 200);
    assert!(sent.elapsed() >= network_delay);
}

#[test]
fn a_disconnect_aborts_and_a_drop_stops() {
    let server = start("");
    let long = |stream| json!({"prompt": "a", "max_tokens": 30_000, "stream": stream}).to_string();
    let clients = [true, false, true].map(|s| send(&server, "POST /v1/completions", &long(s)));
    eventually(|| server.stats().running == 3);
    let [streaming, waiting, mut staying] = clients;
    drop((streaming, waiting));
    eventually(|| (server.stats().running, server.stats().aborted) == (1, 2));

    drop(server);
    let mut rest = String::new();
    staying.read_to_string(&mut rest).unwrap();
    assert!(!rest.contains("[DONE]"));
}

#[test]
fn any_request_waits_for_the_cold_start() {
    let server = start("sim-sleep-after: 50ms\nsim-cold-start: 200ms");
    eventually(|| server.is_asleep());
    let sent = Instant::now();
    assert_eq!(get(&server, "/metrics").0, 200);
    assert!(sent.elapsed() >= Duration::from_millis(200));
    eventually(|| server.stats().cold_starts == 1 && server.is_asleep());
}

#[test]
fn it_says_that_it_is_simulated() {
    let server = start("");
    for (path, mark) in [
        ("/v1/models", r#""owned_by":"infercanary-sim""#),
        ("/version", r#"{"version":"simulated-"#),
        ("/gpu/metrics", r#"modelName="Simulated GPU""#),
    ] {
        assert!(get(&server, path).1.contains(mark), "{path}");
    }
    let taken = Server::start(Profile::default(), server.address());
    assert!(matches!(taken, Err(Error::Listen(..))));
}
