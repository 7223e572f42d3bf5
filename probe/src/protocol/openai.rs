//! OpenAI's chat and text completions.

use std::time::Duration;

use infercanary_model::{
    Message, Reason,
    answers::{TOP_TOKENS, Transcript},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::{Added, Decoded, Level, Protocol, joined, openai_text};

pub(super) struct Completions {
    pub chat: bool,
}

impl Protocol for Completions {
    fn added(&self, level: Level, _: u32) -> Added {
        let counted = |options| json!({"stream": true, "stream_options": options});
        let forced = |fields| if level.forces_length() { fields } else { Value::Null };
        Added {
            streaming: match level {
                Level::RunningUsage => {
                    counted(json!({"include_usage": true, "continuous_usage_stats": true}))
                }
                Level::IgnoreEos | Level::Usage | Level::MaxCompletionTokens => {
                    counted(json!({"include_usage": true}))
                }
                Level::Bare => json!({"stream": true}),
            },
            settings: forced(json!({"temperature": 0})),
            forcing: forced(json!({"ignore_eos": true})),
            limit: Some(if level == Level::MaxCompletionTokens {
                "max_completion_tokens"
            } else {
                "max_tokens"
            }),
        }
    }

    fn prompt(&self, messages: &[Message]) -> Value {
        if self.chat { json!({"messages": messages}) } else { json!({"prompt": joined(messages)}) }
    }

    fn logprobs(&self) -> Value {
        if self.chat {
            json!({"logprobs": true, "top_logprobs": TOP_TOKENS})
        } else {
            json!({"logprobs": TOP_TOKENS})
        }
    }

    fn decode(&self, reply: &mut Decoded, at: Duration, data: &str) {
        match reply.parse::<Chunk<'_>>(data) {
            Some(chunk) if chunk.is_error() => reply.fail(Reason::Stream, data),
            Some(chunk) => take(reply, at, &chunk),
            None => {}
        }
    }

    fn transcribe(&self, transcript: &mut Transcript, data: &Value) {
        openai_text::transcribe(transcript, data);
    }
}

fn take(reply: &mut Decoded, at: Duration, chunk: &Chunk<'_>) {
    let total = chunk.usage.and_then(|usage| usage.completion_tokens);
    if let Some(choice) = chunk.choices.as_deref().and_then(<[_]>::first) {
        if let Some(reason @ ("abort" | "error")) = choice.finish_reason() {
            return reply.fail(Reason::Stream, &format!("the finish reason is `{reason}`"));
        }
        let has_output = choice.has_output();
        if has_output || is_silent_token(reply, choice, total) {
            reply.chunks.push(at, has_output, total);
        }
        reply.calls_tool |=
            choice.said().and_then(|delta| delta.tool_calls).is_some_and(|calls| calls.get() != "[]");
        choice.outputs().filter(|json| *json != "[]").for_each(|json| reply.note(json));
        reply.seen_role |= choice.has_role();
        reply.shows_reasoning |= choice.has_reasoning();
        if choice.finish_reason().is_some() {
            reply.finish(at);
        }
    }
    if let Some(usage) = chunk.usage {
        (reply.prompt_tokens, reply.output_tokens) = (usage.prompt_tokens, usage.completion_tokens);
        reply.cached_tokens = usage.prompt_tokens_details.and_then(|details| details.cached_tokens);
        reply.reasoning_tokens =
            usage.completion_tokens_details.and_then(|details| details.reasoning_tokens).unwrap_or(0);
    }
}

/// Whether a chunk without output still holds a token: half a character, or a special token.
fn is_silent_token(reply: &Decoded, choice: &Choice<'_>, total: Option<u32>) -> bool {
    match (reply.output_tokens, total) {
        _ if reply.finished => false,
        // A running count settles it. Some gateways send zeros until the end, which are none.
        (Some(before), Some(now)) if before > 0 => now > before,
        _ if choice.finish_reason().is_some() => false,
        (_, Some(0)) if reply.chunks.tokens() == 0 => false,
        // TGI repeats the role on every chunk, so only the first one is an announcement.
        _ => choice.has_empty_text() && (reply.seen_role || !choice.has_role()),
    }
}

/// The few fields that timing needs. Text is never unescaped or copied.
#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Usage>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    /// Older vLLM and SGLang releases mark an error only by `"object": "error"`.
    #[serde(borrow)]
    object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    /// In place of `delta`, in a reply that comes whole.
    #[serde(borrow)]
    message: Option<Delta<'a>>,
    #[serde(borrow)]
    finish_reason: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    role: Option<IgnoredAny>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    reasoning: Option<&'a RawValue>,
    #[serde(borrow)]
    reasoning_content: Option<&'a RawValue>,
    #[serde(borrow)]
    tool_calls: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Usage {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Details {
    pub cached_tokens: Option<u32>,
    pub reasoning_tokens: Option<u32>,
}

impl Chunk<'_> {
    fn is_error(&self) -> bool {
        self.error.is_some() || self.object.is_some_and(|object| object.get() == r#""error""#)
    }
}

impl Choice<'_> {
    fn said(&self) -> Option<&Delta<'_>> {
        self.delta.as_ref().or(self.message.as_ref())
    }

    fn outputs(&self) -> impl Iterator<Item = &str> {
        let delta = self
            .said()
            .into_iter()
            .flat_map(|delta| [delta.content, delta.reasoning, delta.reasoning_content, delta.tool_calls]);
        delta.chain([self.text]).flatten().map(RawValue::get)
    }

    /// It carries text, reasoning or a tool call.
    fn has_output(&self) -> bool {
        self.outputs().any(|json| !matches!(json, r#""""# | "[]"))
    }

    fn has_reasoning(&self) -> bool {
        let mut texts =
            self.said().into_iter().flat_map(|delta| [delta.reasoning, delta.reasoning_content]).flatten();
        texts.any(|json| json.get() != r#""""#)
    }

    fn has_empty_text(&self) -> bool {
        self.outputs().any(|json| json == r#""""#)
    }

    fn has_role(&self) -> bool {
        self.delta.as_ref().is_some_and(|delta| delta.role.is_some())
    }

    fn finish_reason(&self) -> Option<&str> {
        self.finish_reason.map(|json| json.get().trim_matches('"')).filter(|reason| !reason.is_empty())
    }
}
