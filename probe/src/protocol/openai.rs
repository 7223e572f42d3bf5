//! OpenAI's chat and text completions.

use std::time::Duration;

use infercanary_model::{Message, Reason};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::{decoded::Decoded, dialect::Dialect};

pub(super) fn fields(dialect: Dialect) -> (Value, &'static str) {
    let usage = json!({"include_usage": true});
    let exact =
        |options| json!({"stream": true, "stream_options": options, "ignore_eos": true, "temperature": 0});
    let fields = match dialect {
        Dialect::RunningUsage => exact(json!({"include_usage": true, "continuous_usage_stats": true})),
        Dialect::IgnoreEos => exact(usage),
        Dialect::Usage | Dialect::MaxCompletionTokens => json!({"stream": true, "stream_options": usage}),
        Dialect::Bare => json!({"stream": true}),
    };
    (fields, if dialect == Dialect::MaxCompletionTokens { "max_completion_tokens" } else { "max_tokens" })
}

pub(super) fn messages(body: &mut Vec<u8>, messages: &[Message]) -> serde_json::Result<()> {
    serde_json::to_writer(body, messages)
}

pub(super) fn text(body: &mut Vec<u8>, messages: &[Message]) -> serde_json::Result<()> {
    let contents: Vec<_> = messages.iter().map(|message| message.content.as_str()).collect();
    serde_json::to_writer(body, &contents.join("\n\n"))
}

pub(super) fn decode(reply: &mut Decoded, at: Duration, data: &str) {
    match (data != "[DONE]").then(|| serde_json::from_str::<Chunk<'_>>(data)) {
        None => (reply.over, reply.seen) = (true, reply.seen + 1),
        Some(Ok(chunk)) if chunk.is_error() => reply.fail(Reason::Stream, data),
        Some(Ok(chunk)) => take(reply, at, &chunk),
        Some(Err(error)) => reply.fail(Reason::Malformed, &format!("a chunk is not a completion: {error}")),
    }
}

fn take(reply: &mut Decoded, at: Duration, chunk: &Chunk<'_>) {
    reply.seen += 1;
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
            choice.delta.as_ref().and_then(|delta| delta.tool_calls).is_some_and(|calls| calls.get() != "[]");
        reply.has_words = reply.has_words || choice.has_words();
        reply.seen_role |= choice.has_role();
        if choice.finish_reason().is_some() && !reply.finished {
            (reply.finished, reply.finished_at) = (true, at);
        }
    }
    if let Some(usage) = chunk.usage {
        (reply.prompt_tokens, reply.output_tokens) = (usage.prompt_tokens, usage.completion_tokens);
        reply.cached_tokens = usage.prompt_tokens_details.and_then(|details| details.cached_tokens);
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
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Clone, Copy, Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u32>,
}

impl Chunk<'_> {
    fn is_error(&self) -> bool {
        self.error.is_some() || self.object.is_some_and(|object| object.get() == r#""error""#)
    }
}

impl Choice<'_> {
    fn outputs(&self) -> impl Iterator<Item = &str> {
        let delta = self
            .delta
            .iter()
            .flat_map(|delta| [delta.content, delta.reasoning, delta.reasoning_content, delta.tool_calls]);
        delta.chain([self.text]).flatten().map(RawValue::get)
    }

    /// It carries text, reasoning or a tool call.
    fn has_output(&self) -> bool {
        self.outputs().any(|json| !matches!(json, r#""""# | "[]"))
    }

    fn has_words(&self) -> bool {
        let is_blank = |json| serde_json::from_str::<String>(json).is_ok_and(|text| text.trim().is_empty());
        self.outputs().any(|json| json != "[]" && !is_blank(json))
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
