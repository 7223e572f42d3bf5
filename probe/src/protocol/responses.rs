//! OpenAI's Responses API.

use std::time::Duration;

use infercanary_model::{
    Function, Message, Reason, ToolCall,
    answers::{TOP_TOKENS, Transcript},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Added, Decoded, Level, Object, Protocol, openai::Details, openai_text, take_format, text};

pub(super) struct Responses;

impl Protocol for Responses {
    fn added(&self, level: Level, _: u32) -> Added {
        let greedy = json!({"store": false, "temperature": 0});
        Added {
            streaming: json!({"stream": true}),
            settings: if level <= Level::Usage { greedy } else { json!({"store": false}) },
            forcing: if level.forces_length() { json!({"ignore_eos": true}) } else { Value::Null },
            limit: Some("max_output_tokens"),
        }
    }

    fn prompt(&self, messages: &[Message]) -> Value {
        let mut input = Vec::new();
        for Message { role, content, tool_calls, tool_call_id } in messages {
            match tool_call_id {
                Some(id) => {
                    input.push(json!({"type": "function_call_output", "call_id": id, "output": content}))
                }
                None if content.is_empty() && !tool_calls.is_empty() => {}
                // llama.cpp takes an assistant's message only with its type.
                None => input.push(json!({"type": "message", "role": role, "content": content})),
            }
            for ToolCall { id, function: Function { name, arguments } } in tool_calls {
                input.push(
                    json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}),
                );
            }
        }
        json!({"input": input})
    }

    fn respell(&self, fields: &mut Object) {
        // Here the keys of a function or a schema stand beside its type.
        let flatten = |value: &mut Value, key: &str| {
            if let Some(outer) = value.as_object_mut()
                && let Some(Value::Object(inner)) = outer.remove(key)
            {
                outer.extend(inner);
            }
        };
        let tools = fields.get_mut("tools").and_then(Value::as_array_mut);
        tools.into_iter().flatten().for_each(|tool| flatten(tool, "function"));
        fields.get_mut("tool_choice").into_iter().for_each(|choice| flatten(choice, "function"));
        if let Some(mut format) = take_format(fields) {
            flatten(&mut format, "json_schema");
            fields.insert("text".into(), json!({"format": format}));
        }
    }

    fn logprobs(&self) -> Value {
        json!({"include": ["message.output_text.logprobs"], "top_logprobs": TOP_TOKENS})
    }

    fn decode(&self, reply: &mut Decoded, at: Duration, data: &str) {
        let Some(event) = reply.parse::<Event<'_>>(data) else { return };
        match (event.kind.strip_prefix("response.").unwrap_or(event.kind), event.delta) {
            ("error" | "failed", _) => reply.fail(Reason::Stream, data),
            _ if event.error.is_some() => reply.fail(Reason::Stream, data),
            (kind, Some(delta)) if kind.ends_with(".delta") => {
                reply.token(at, delta);
                reply.calls_tool |= kind == "function_call_arguments.delta";
                reply.shows_reasoning |= kind == "reasoning_text.delta";
            }
            ("completed" | "incomplete", _) => {
                if let Some(usage) = event.response.and_then(|response| response.usage) {
                    (reply.prompt_tokens, reply.output_tokens) = (usage.input_tokens, usage.output_tokens);
                    reply.cached_tokens =
                        usage.input_tokens_details.and_then(|details| details.cached_tokens);
                    reply.reasoning_tokens =
                        usage.output_tokens_details.and_then(|details| details.reasoning_tokens).unwrap_or(0);
                }
                reply.finish(at);
                reply.over = true;
            }
            _ => {}
        }
    }

    fn transcribe(&self, transcript: &mut Transcript, event: &Value) {
        let (delta, item) = (text(&event["delta"]), &event["item"]);
        match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" => {
                transcript.text += delta;
                transcript.tokens.extend(openai_text::tokens(&event["logprobs"]));
            }
            "reasoning_text.delta" | "reasoning_summary_text.delta" => transcript.reasoning += delta,
            "output_item.done" if item["type"] == "function_call" => {
                let [id, name, arguments] =
                    ["call_id", "name", "arguments"].map(|key| text(&item[key]).to_owned());
                transcript.calls.push(ToolCall { id, function: Function { name, arguments } });
            }
            "incomplete" => transcript.finish_reason = Some("length".into()),
            "completed" => {
                let usage = &event["response"]["usage"];
                transcript.reasoning_tokens =
                    usage["output_tokens_details"]["reasoning_tokens"].as_u64().unwrap_or(0);
                // llama.cpp calls a reply completed also where the limit has cut it.
                let is_cut = usage["output_tokens"].as_u64() >= Some(transcript.limit.into());
                transcript.finish_reason = Some(if is_cut { "length" } else { "stop" }.into());
            }
            _ => {}
        }
    }
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", default)]
    kind: &'a str,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    response: Option<Response>,
}

#[derive(Deserialize)]
struct Response {
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Usage {
    input_tokens: Option<u32>,
    output_tokens: Option<u32>,
    input_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
}
