//! What replies mean in the APIs beside streamed chat.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use infercanary_model::{Api, Reason, Reply};
use infercanary_probe::stream::{Failure, Stream};
use serde_json::{Value, json};

/// Reads events that come 100 ms apart, the first at once.
fn streamed(api: Api, events: &[Value]) -> Result<Reply, Failure> {
    let mut stream = Stream::new(api, 3);
    for (step, event) in (0..).zip(events) {
        let named = event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        stream.feed(Duration::from_millis(100) * step, format!("{named}data: {event}\n\n").as_bytes());
    }
    stream.finish(0)
}

/// TTFT and TPOT in milliseconds, and the prompt, cached and output tokens.
fn figures(api: Api, events: &[Value]) -> [Option<u32>; 5] {
    let Reply { ttft, tpot, usage, .. } = streamed(api, events).unwrap();
    let millis = |time: Duration| time.as_millis() as u32;
    [
        Some(millis(ttft)),
        tpot.map(millis),
        Some(usage.prompt_tokens),
        usage.cached_tokens,
        Some(usage.output_tokens),
    ]
}

#[test]
fn responses_are_timed_by_their_deltas() {
    let delta = |kind: &str| json!({"type": format!("response.{kind}.delta"), "delta": "a"});
    let end = |kind: &str, output: u32, reasoning: u32| {
        let usage = json!({"input_tokens": 9, "output_tokens": output, "input_tokens_details": {"cached_tokens": 4}, "output_tokens_details": {"reasoning_tokens": reasoning}});
        json!({"type": format!("response.{kind}"), "response": {"usage": usage, "error": null}})
    };
    let (created, text) =
        (json!({"type": "response.created", "response": {"usage": null}}), delta("output_text"));
    let shown =
        [created.clone(), delta("reasoning_text"), text.clone(), text.clone(), end("incomplete", 3, 1)];
    assert_eq!(figures(Api::Responses, &shown), [100, 100, 9, 4, 3].map(Some));
    let hidden = [created.clone(), text.clone(), text.clone(), end("completed", 52, 50)];
    assert_eq!(figures(Api::Responses, &hidden), [100, 100, 9, 4, 52].map(Some));
    assert!(
        streamed(Api::Responses, &[delta("function_call_arguments"), end("completed", 3, 0)])
            .unwrap()
            .calls_tool
    );
    for (last, reason) in [
        (end("failed", 3, 0), Reason::Stream),
        (json!({"error": {"message": "full"}}), Reason::Stream),
        (json!({"type": "response.output_text.done"}), Reason::Incomplete),
    ] {
        assert_eq!(
            streamed(Api::Responses, &[created.clone(), text.clone(), last]).unwrap_err().reason,
            reason
        );
    }
}

#[test]
fn messages_count_a_prompt_in_three_parts() {
    let usage = json!({"input_tokens": 2, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 3, "output_tokens": 1});
    let delta = |key: &str| json!({"type": "content_block_delta", "delta": {key: "a"}});
    let mut events = vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "content_block_start", "content_block": {"type": "thinking"}}),
        json!({"type": "ping"}),
        delta("thinking"),
        delta("signature"),
        delta("text"),
        json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 3}}),
        json!({"type": "message_stop"}),
    ];
    assert_eq!(figures(Api::Messages, &events), [300, 100, 9, 4, 3].map(Some));
    events[6] = json!({"type": "error", "error": {"message": "Overloaded"}});
    assert!(streamed(Api::Messages, &events).unwrap_err().detail.contains("Overloaded"));
    assert_eq!(streamed(Api::Messages, &events[..6]).unwrap_err().reason, Reason::Incomplete);
}

#[test]
fn hidden_reasoning_does_not_flatter_the_pace_of_chat() {
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 3}});
    let tpot = |first: &str| {
        let last = json!({"choices": [{"delta": {"content": "b"}, "finish_reason": "stop"}], "usage": usage});
        figures(Api::Chat, &[json!({"choices": [{"delta": {first: "a"}}]}), last])[1]
    };
    assert_eq!([tpot("content"), tpot("reasoning")], [Some(100), Some(25)]);
}

#[test]
fn a_whole_reply_is_served_only_if_it_has_a_result() {
    use Reason::*;
    for (api, body, expected) in [
        (Api::Chat, r#"{"choices": [{"message": {"content": "a"}, "finish_reason": "stop"}]}"#, Ok(1)),
        (
            Api::Chat,
            r#"{"choices": [{"message": {"content": ""}, "finish_reason": "stop"}], "usage": {"completion_tokens": 1}}"#,
            Err(Empty),
        ),
        (Api::Chat, r#"{"error": {"message": "full"}}"#, Err(Stream)),
        (Api::Chat, r#"{"choices": [{"message": "#, Err(Malformed)),
        (Api::Embeddings, r#"{"data": [{"embedding": [0.0, -0.5]}, {"embedding": "AAAAPw=="}]}"#, Ok(0)),
        (Api::Embeddings, r#"{"data": [{"embedding": [0.0, 0.0]}]}"#, Err(Empty)),
        (Api::Embeddings, r#"{"data": [{"embedding": [0.5, null]}]}"#, Err(Empty)),
        (Api::Embeddings, "{}", Err(Empty)),
        (Api::Embeddings, "<html>", Err(Malformed)),
        (Api::Rerank, r#"{"results": [{"index": 0, "relevance_score": 0}]}"#, Ok(0)),
        (Api::Rerank, r#"[{"index": 0, "score": 0.5}]"#, Ok(0)),
        (Api::Rerank, r#"{"results": [{"index": 0, "relevance_score": null}]}"#, Err(Empty)),
    ] {
        let mut stream =
            infercanary_probe::stream::Stream::new(api, if api.generates() { 3 } else { 0 }).whole();
        body.as_bytes().chunks(7).for_each(|bytes| stream.feed(Duration::ZERO, bytes));
        assert_eq!(
            stream.finish(0).map(|reply| reply.usage.output_tokens).map_err(|failure| failure.reason),
            expected,
            "{body}"
        );
    }
}
