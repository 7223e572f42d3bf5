//! A user's requests reach the server as they were written.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::{
    mock::{self, Mock, Request},
    programs::{Desk, PATIENT},
};

/// What a server receives when `file` is sent one request at a time.
async fn received(file: &str, requests: u32, target: &str, shape: &str) -> Vec<Request> {
    let mock = Mock::answering(Request::served).await;
    let desk = Desk::new(&format!(
        "{PATIENT}targets: [{{name: t, url: '{}', {target}}}]
patterns: [{{name: p, closed_loop: {{concurrency: 1, requests: {requests}}}, shapes: [{{name: own, prompts: own.json, {shape}}}]}}]",
        mock.url
    ));
    desk.write("own.json", file);
    assert_eq!(
        desk.infercanary("run --config c.yaml --format json").await.runs()[0].outcomes.ok,
        u64::from(requests)
    );
    mock.traffic()
}

fn with(line: &Value, more: Value) -> Value {
    let mut all = more.as_object().unwrap().clone();
    all.extend(line.as_object().unwrap().clone());
    all.insert("stream".into(), true.into());
    all.insert("stream_options".into(), json!({"include_usage": true, "continuous_usage_stats": true}));
    all.into()
}

#[tokio::test]
async fn each_body_equals_its_line_but_for_streaming_and_what_it_lacks() {
    let call =
        json!({"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{\"order\": 7}"}});
    let image = json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{}", "A".repeat(900_000))}});
    let lines = [
        json!({"messages": [{"role": "user", "content": "Say \"hi\", \\ é\n🙂\"}", "name": "ann"}], "stream": false, "user": null}),
        json!({"model": "lora", "max_completion_tokens": 9, "temperature": 0.7, "seed": 18_446_744_073_709_551_615_u64,
            "messages": [{"role": "user", "content": [{"type": "text", "text": "What is this?"}, image]}]}),
        json!({"max_tokens": 5, "tool_choice": "auto", "tools": [{"type": "function", "function": {"name": "find"}}], "messages": [
            {"role": "user", "content": "Where is order 7?"},
            {"role": "assistant", "content": null, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "shipped"}]}),
    ];
    let batch = lines
        .each_ref()
        .map(|body| json!({"custom_id": "1", "url": "/v1/chat/completions", "body": body}).to_string());
    let plain = lines.each_ref().map(Value::to_string).join("\r\n\r\n");
    for file in [plain, batch.join("\n"), serde_json::to_string_pretty(&lines).unwrap()] {
        let bodies = Vec::from_iter(
            received(&file, 3, "", "output_tokens: 3").await.into_iter().map(|request| request.body),
        );
        let lacking = [json!({"model": "mock", "max_tokens": 3}), json!({}), json!({"model": "mock"})];
        assert!(
            bodies == Vec::from_iter(lines.iter().zip(lacking).map(|(line, more)| with(line, more))),
            "{bodies:.2000?}"
        );
    }
}

#[tokio::test]
async fn a_schema_keeps_the_order_of_its_keys() {
    let format = r#"{"type":"json_schema","json_schema":{"schema":{"properties":{"why":{},"answer":{"maximum":1.50}}}}}"#;
    let file = format!(
        r#"{{"messages":[{{"role":"user","content":"Why?"}}],"max_tokens":2,"response_format":{format}}}"#
    );
    assert!(received(&file, 2, "", "").await.iter().all(|request| request.text.contains(format)));
}

#[tokio::test]
async fn only_a_repeat_is_marked_and_only_behind_what_the_lines_share() {
    let (system, document) = ("Be brief.", "A line of the handbook. ".repeat(100));
    let line = |question: &str| {
        let asked = json!({"role": "user", "content": format!("{document}{question}")});
        json!({"messages": [{"role": "system", "content": system}, asked]}).to_string() + "\n"
    };
    let traffic = received(&["One?", "Two?", "One?"].map(line).concat(), 6, "", "output_tokens: 2").await;
    let texts = Vec::from_iter(
        traffic.iter().map(|request| request.body["messages"][1]["content"].as_str().unwrap()),
    );
    assert!(traffic.iter().all(|request| request.body["messages"][0]["content"] == system));
    assert_eq!(texts[..2], [format!("{document}One?"), format!("{document}Two?")]);
    assert_eq!(HashSet::<_>::from_iter(&texts).len(), 6);
    for text in &texts[2..] {
        let (before, after) = text.split_once('[').unwrap();
        assert!(before.len() > document.len() - 300, "{text}");
        assert!(texts[..2].contains(&&*format!("{before}{}", after.split_once("] ").unwrap().1)));
    }
}

#[tokio::test]
async fn plain_text_goes_to_any_api_and_the_config_has_the_last_word() {
    let share_gpt = json!([{"id": "1", "conversations": [
        {"from": "system", "value": "Be brief."}, {"from": "human", "value": "Hi."}, {"from": "gpt", "value": "Hello."},
        {"from": "human", "value": "And?"}, {"from": "gpt", "value": "Not sent."}]}]);
    let chat = received(&share_gpt.to_string(), 1, "", "output_tokens: 2").await.remove(0);
    let turns = [("system", "Be brief."), ("user", "Hi."), ("assistant", "Hello."), ("user", "And?")];
    assert_eq!(
        chat.body["messages"],
        json!(turns.map(|(role, content)| json!({"role": role, "content": content})))
    );

    let target =
        "api: completions, extra_body: {top_k: 5, top_p: 1, id: null}, http: {headers: {x-team: ml}}";
    let file =
        json!({"id": 3, "system": "Be brief.", "Prompt": "Hi.", "model": "old", "top_k": 1}).to_string();
    let text =
        received(&file, 1, target, "output_tokens: 2, model: new, extra_body: {top_p: 0.5}").await.remove(0);
    let sent =
        json!({"prompt": "Be brief.\n\nHi.", "model": "new", "top_k": 5, "top_p": 0.5, "max_tokens": 2});
    assert_eq!(
        (&*text.path, &*text.headers["x-team"], text.body),
        ("/v1/completions", "ml", with(&sent, json!({})))
    );
}

#[tokio::test]
async fn adapters_schemas_and_sampling_mix_in_one_pattern() {
    let mock = Mock::answering(Request::served).await;
    let desk = Desk::new(&format!(
        "{PATIENT}targets: [{{name: a, url: '{0}'}}, {{name: b, url: '{0}'}}]
objectives: [{{target: b, measure: e2e_p95, under: 1h}}]
patterns: [{{name: p, closed_loop: {{concurrency: 2, requests: 20}}, shapes: [
  {{name: sql, model: lora-sql, prompt_tokens: 40, output_tokens: 2, extra_body: {{temperature: 0.7}}}},
  {{name: json, prompt_tokens: 40, output_tokens: 3, extra_body: {{response_format: {{type: json_object}}}}}}]}}]",
        mock.url
    ));
    let runs = desk.infercanary("run --config c.yaml --format json").await.runs();
    let has_goodput = runs.iter().map(|run| run.figures.get(infercanary_model::Figure::Goodput).is_some());
    assert_eq!(Vec::from_iter(has_goodput), [false, true]);
    let fields = |request: &Request| {
        json!(
            ["max_tokens", "model", "temperature", "ignore_eos", "response_format"]
                .map(|key| &request.body[key])
        )
        .to_string()
    };
    assert_eq!(
        HashSet::<_>::from_iter(mock.traffic().iter().map(fields)),
        [r#"[2,"lora-sql",0.7,true,null]"#, r#"[3,"mock",0,null,{"type":"json_object"}]"#]
            .map(String::from)
            .into()
    );
}

#[tokio::test]
async fn a_second_command_does_not_measure_the_first_ones_cache() {
    let server = crate::support::programs::simulator("");
    let desk = Desk::new(&format!(
        "{PATIENT}patterns: [{{name: p, closed_loop: {{concurrency: 1, requests: 2}}, shapes: [{{name: s, prompts: own.json, output_tokens: 2}}]}}]"
    ));
    desk.write("own.json", &json!(["one ".repeat(300), "two ".repeat(300)]).to_string());
    for _ in 0..2 {
        let runs = desk
            .infercanary(&format!("run --target {} --config c.yaml --format json", server.url()))
            .await
            .runs();
        assert_eq!((runs.len(), runs[0].shapes["s"].cached_tokens), (1, Some(0)));
    }
}

#[tokio::test]
async fn a_chat_request_is_respelt_for_the_other_apis() {
    let line = json!({"max_completion_tokens": 9, "response_format": null, "stream_options": {}, "tool_choice": "required",
        "tools": [{"type": "function", "function": {"name": "f", "parameters": {}}}],
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi."}]});
    let item = |role, content| json!({"type": "message", "role": role, "content": content});
    for (api, end, sent) in [
        (
            "messages",
            r#"{"delta": {"text": "a", "stop_reason": "end_turn"}}"#,
            json!({
            "max_tokens": 9, "tool_choice": {"type": "any"}, "tools": [{"name": "f", "input_schema": {}}], "stream": true,
            "system": "Be brief.", "messages": [{"role": "user", "content": "Hi."}], "model": "mock"}),
        ),
        (
            "responses",
            r#"{"type": "response.completed", "response": {"usage": {"output_tokens": 9}}}"#,
            json!({
            "max_output_tokens": 9, "tool_choice": "required", "tools": [{"type": "function", "name": "f", "parameters": {}}], "stream": true,
            "input": [item("system", "Be brief."), item("user", "Hi.")], "model": "mock"}),
        ),
    ] {
        let mock = Mock::start_bare(move |request, socket| {
            mock::write(
                if request.path.ends_with(api) {
                    mock::reply(200, &format!("data: {end}\n\n"))
                } else {
                    request.answered()
                },
                socket,
            )
        })
        .await;
        let desk = Desk::new(&format!(
            "{PATIENT}patterns: [{{name: p, closed_loop: {{concurrency: 1, requests: 1}}, shapes: [{{name: s, prompts: own.json}}]}}]"
        ));
        desk.write("own.json", &line.to_string());
        desk.infercanary(&format!("run --target {} --api {api} --config c.yaml", mock.url)).await.expect(0);
        assert_eq!(
            mock.requests().into_iter().rfind(|request| request.path.ends_with(api)).unwrap().body,
            sent
        );
    }
}

#[tokio::test]
async fn junk_from_one_adapter_is_blocked_and_an_unknown_one_is_refused() {
    let server = async |is_broken: bool| {
        Mock::start_bare(move |request, socket| {
            let answer = match request.is_completion() {
                true if request.body["model"] == "gpt-4o" => mock::reply(404, "no such model"),
                true if is_broken && request.body["model"] == "lora" => request.served(),
                true => (0..request.output_tokens()).fold(request.served(), |reply, at| {
                    reply.replacen(
                        r#""content":"a""#,
                        &format!(r#""content":"{}""#, char::from(b'b' + (at % 23) as u8)),
                        1,
                    )
                }),
                false => mock::reply(200, r#"{"data": [{"id": "mock"}, {"id": "lora", "parent": "mock"}]}"#),
            };
            mock::write(answer, socket)
        })
        .await
    };
    let (sound, broken) = (server(false).await, server(true).await);
    let config = "max_lag: 60s\npatterns: [{name: p, closed_loop: {concurrency: 1, requests: 20}, shapes: [{name: s, model: lora, prompt_tokens: 40, output_tokens: 16}]}]";
    let desk = Desk::new(config);
    let compare = format!("compare --baseline {} --candidate {} --config c.yaml", sound.url, broken.url);
    for (only, said) in [("answers", "(lora)"), ("speed", "or stuck replies")] {
        let shown = desk.infercanary(&format!("{compare} --only {only}")).await.expect(1).stdout;
        assert!(shown.contains(said), "{shown}");
    }
    desk.write("c.yaml", &config.replace("lora", "gpt-4o"));
    desk.infercanary(&compare).await.refused("no such model; set the shape's `model`");
}
