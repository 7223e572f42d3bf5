//! Conversations over real sockets.

use std::collections::BTreeMap;

use infercanary_model::Metric;
use serde_json::{Value, json};

use crate::support::{
    mock::{self, Mock, Request},
    programs::{Exporter, PATIENT, run_once, simulator},
};

/// Two conversations of three turns.
fn config(url: &str, conversation: &str) -> String {
    format!(
        "targets: [{{name: t, url: '{url}', session_header: X-Session-ID, dedicated: true, interval: 1h}}]
patterns: [{{name: p, arrivals: uniform, stages: [{{duration: 100ms, rate: 20}}], shapes: [
  {{name: s, prompt_tokens: 200, output_tokens: 3, conversation: {{turns: 3, new_tokens: 100, pause: 20ms, {conversation}}}}}]}}]"
    )
}

fn messages(request: &Request) -> &[Value] {
    request.body["messages"].as_array().unwrap()
}

/// The last request of each conversation, after a check that each holds the one before it.
fn last_turns(mock: &Mock) -> Vec<Request> {
    let mut sessions = BTreeMap::new();
    for request in mock.traffic() {
        let before: Option<Request> =
            sessions.insert(request.headers["x-session-id"].clone(), request.clone());
        assert!(before.map_or(messages(&request).len() == 1, |before| {
            messages(&request).starts_with(messages(&before))
        }));
    }
    assert_eq!(sessions.len(), 2);
    sessions.into_values().collect()
}

#[tokio::test]
async fn each_turn_carries_the_history_with_the_real_replies() {
    let mock = Mock::answering(Request::served).await;
    let run = run_once(&mock.url, &config(&mock.url, "")).await;
    let served = ["s/first", "s/later"].map(|shape| run.shapes[shape][Metric::ServedTtft].count);
    assert_eq!((run.offered, served), (6, [2, 4]));
    for request in last_turns(&mock) {
        let roles = Vec::from_iter(messages(&request).iter().map(|message| &message["role"]));
        assert_eq!(roles, ["user", "assistant", "user", "assistant", "user"]);
        assert_eq!(messages(&request)[3]["content"], "aaa");
        // The mock takes a token for every two letters.
        assert!(messages(&request)[4]["content"].as_str().unwrap().len().abs_diff(200) <= 8);
    }
}

#[tokio::test]
async fn a_tool_call_gets_its_result_even_if_it_is_cut() {
    let mock = Mock::answering(|request| {
        let arguments = if messages(request).len() == 1 { r#"{"word":"boat"}"# } else { r#"{"wo"# };
        let call = json!({"index": 0, "id": format!("c{}", messages(request).len()), "function": {"name": "look_up", "arguments": arguments}});
        let chunk = json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]});
        if request.is_setup() { request.served() } else { mock::reply(200, &format!("data: {chunk}\n\n")) }
    })
    .await;
    let run = run_once(&mock.url, &config(&mock.url, "tools: true")).await;
    assert_eq!(run.shapes["s/later"].tool_replies, Some(0), "their arguments are no JSON");
    assert_eq!(run.shapes["s/first"].tool_replies, Some(2));
    for request in last_turns(&mock) {
        let all = messages(&request);
        assert_eq!(
            (&request.body["tools"][0]["function"]["name"], request.body.get("ignore_eos")),
            (&json!("look_up"), None)
        );
        let call = |id, arguments| json!([{"type": "function", "id": id, "function": {"name": "look_up", "arguments": arguments}}]);
        assert_eq!(
            [&all[1]["tool_calls"], &all[3]["tool_calls"]],
            [&call("c1", r#"{"word":"boat"}"#), &call("c3", "{}")]
        );
        assert_eq!([&all[2]["role"], &all[2]["tool_call_id"], &all[4]["tool_call_id"]], ["tool", "c1", "c3"]);
    }
}

#[tokio::test]
async fn turns_that_a_failure_prevents_are_unserved() {
    let mock =
        Mock::answering(
            |request| if messages(request).len() == 3 { mock::reply(502, "") } else { request.served() },
        )
        .await;
    let run = run_once(&mock.url, &config(&mock.url, "")).await;
    assert_eq!(
        (run.offered, run.outcomes.ok, run.outcomes.error, run.outcomes.dropped, run.prevented),
        (6, 2, 2, 2, 2)
    );
    assert_eq!((run.shapes["s/later"][Metric::Ttft].p50, mock.traffic().len()), (Some(run.timeout), 4));
}

#[tokio::test]
async fn later_turns_hit_the_cache_and_stay_within_what_the_budget_books() {
    let server = simulator("");
    let exporter = Exporter::start(&format!("{PATIENT}{}", config(&server.url(), ""))).await;
    let later = exporter.runs(1).await.remove(0).shapes.remove("s/later").unwrap();
    assert!(
        (later.repeated_tokens * 9 / 10..=later.repeated_tokens).contains(&later.cached_tokens.unwrap()),
        "{later:?}"
    );
    // Turns of 203, 306 and 409 tokens.
    assert!(
        exporter.process.log().contains("6 requests and 1836 tokens a round"),
        "{}",
        exporter.process.log()
    );
    assert_eq!(exporter.sum("tokens_total", &[]).await, Some(1836.0));
    assert_eq!(exporter.sum("requests_total", &["s/later", r#""ok""#]).await, Some(4.0));
}
