//! Anthropic's Messages API.

use std::time::Duration;

use infercanary_model::{Api, Function, Message, Reason, ToolCall, answers::Transcript, config::Target};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Added, Decoded, Level, Object, Protocol, joined, take_format, text};

pub(super) struct Messages;

/// Anthropic takes the key in a header of its own, and vLLM only as a bearer token, so both are sent.
pub(crate) fn add_headers(mut target: Target) -> Target {
    let http = &mut target.http;
    let has = |name: &str| {
        http.headers.keys().chain(http.secret_headers.keys()).any(|own| own.eq_ignore_ascii_case(name))
    };
    let [needs_version, needs_key] =
        ["anthropic-version", "x-api-key"].map(|name| target.api == Api::Messages && !has(name));
    http.headers.extend(needs_version.then(|| ("anthropic-version".into(), "2023-06-01".into())));
    http.secret_headers
        .extend(http.api_key.clone().filter(|_| needs_key).map(|key| ("x-api-key".into(), key)));
    target
}

impl Protocol for Messages {
    fn added(&self, level: Level, output_tokens: u32) -> Added {
        Added {
            streaming: json!({"stream": true}),
            settings: if level <= Level::Usage { json!({"temperature": 0}) } else { Value::Null },
            forcing: if level.forces_length() { json!({"min_tokens": output_tokens}) } else { Value::Null },
            limit: Some("max_tokens"),
        }
    }

    fn prompt(&self, messages: &[Message]) -> Value {
        let (system, turns): (Vec<_>, Vec<_>) = messages.iter().partition(|message| message.is_system());
        // The results of one turn's calls are one message of the user.
        let turns = turns.chunk_by(|a, b| a.role == "tool" && b.role == "tool").map(|turn| match turn[0] {
            Message { tool_call_id: Some(_), .. } => {
                let result = |one: &&Message| json!({"type": "tool_result", "tool_use_id": one.tool_call_id, "content": one.content});
                json!({"role": "user", "content": Vec::from_iter(turn.iter().map(result))})
            }
            Message { role, content, tool_calls, .. } if tool_calls.is_empty() => json!({"role": role, "content": content}),
            Message { role, content, tool_calls, .. } => {
                let call = |ToolCall { id, function }: &ToolCall| {
                    let input: Object = serde_json::from_str(&function.arguments).unwrap_or_default();
                    json!({"type": "tool_use", "id": id, "name": function.name, "input": input})
                };
                let said = (!content.is_empty()).then(|| json!({"type": "text", "text": content}));
                json!({"role": role, "content": Vec::from_iter(said.into_iter().chain(tool_calls.iter().map(call)))})
            }
        });
        let mut fields = json!({"messages": Vec::from_iter(turns)});
        if !system.is_empty() {
            fields["system"] = joined(system).into();
        }
        fields
    }

    fn respell(&self, fields: &mut Object) {
        for tool in fields.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(Value::Object(mut function)) = tool.get_mut("function").map(Value::take) {
                let schema = function.remove("parameters").unwrap_or(json!({"type": "object"}));
                function.insert("input_schema".into(), schema);
                *tool = function.into();
            }
        }
        if let Some(choice) = fields.get_mut("tool_choice") {
            *choice = match (choice.as_str(), &choice["function"]["name"]) {
                (Some(mode), _) => json!({"type": if mode == "required" { "any" } else { mode }}),
                (None, Value::Null) => choice.take(),
                (None, name) => json!({"type": "tool", "name": name}),
            };
        }
        if let Some(format) = take_format(fields) {
            let schema = format["json_schema"].get("schema").cloned().unwrap_or(json!({"type": "object"}));
            fields
                .insert("output_config".into(), json!({"format": {"type": "json_schema", "schema": schema}}));
        }
    }

    fn decode(&self, reply: &mut Decoded, at: Duration, data: &str) {
        let Some(event) = reply.parse::<Event<'_>>(data) else { return };
        if event.error.is_some() {
            return reply.fail(Reason::Stream, data);
        }
        let delta = event.delta.unwrap_or_default();
        if let Some(text) = delta.text.or(delta.thinking).or(delta.partial_json) {
            reply.token(at, text);
        }
        // A call without arguments has no other event.
        if event.content_block.is_some_and(|block| block.kind == "tool_use") {
            reply.chunks.push(at, true, None);
            (reply.calls_tool, reply.has_words) = (true, true);
        }
        if let Some(usage) = event.usage.or(event.message.and_then(|message| message.usage)) {
            // A later count replaces an earlier one, and the prompt is counted in three parts.
            reply.cached_tokens = usage.cache_read_input_tokens.or(reply.cached_tokens);
            let cached = reply
                .cached_tokens
                .unwrap_or(0)
                .saturating_add(usage.cache_creation_input_tokens.unwrap_or(0));
            reply.prompt_tokens =
                usage.input_tokens.map(|new| new.saturating_add(cached)).or(reply.prompt_tokens);
            reply.output_tokens =
                usage.output_tokens.filter(|_| event.kind != "message_start").or(reply.output_tokens);
        }
        if delta.stop_reason.is_some() {
            reply.finish(at);
        }
        reply.over |= event.kind == "message_stop";
    }

    fn transcribe(&self, transcript: &mut Transcript, event: &Value) {
        let (delta, block) = (&event["delta"], &event["content_block"]);
        transcript.text += text(&delta["text"]);
        transcript.reasoning += text(&delta["thinking"]);
        if block["type"] == "tool_use" {
            let function = Function { name: text(&block["name"]).into(), arguments: String::new() };
            transcript.calls.push(ToolCall { id: text(&block["id"]).into(), function });
        }
        if let Some(call) = transcript.calls.last_mut() {
            call.function.arguments += text(&delta["partial_json"]);
        }
        if let Some(reason) = delta["stop_reason"].as_str() {
            transcript.finish_reason = Some(if reason == "max_tokens" { "length" } else { reason }.into());
        }
    }
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", default)]
    kind: &'a str,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    #[serde(borrow)]
    content_block: Option<Block<'a>>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    message: Option<Start>,
    usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    #[serde(borrow)]
    thinking: Option<&'a RawValue>,
    #[serde(borrow)]
    partial_json: Option<&'a RawValue>,
    #[serde(borrow)]
    stop_reason: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(rename = "type", default)]
    kind: &'a str,
}

#[derive(Deserialize)]
struct Start {
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Usage {
    input_tokens: Option<u32>,
    output_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
}
