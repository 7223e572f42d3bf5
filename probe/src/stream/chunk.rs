//! The few fields of a completion chunk that timing needs. Text is never unescaped or copied.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub(super) struct Chunk<'a> {
    #[serde(borrow)]
    pub choices: Option<Vec<Choice<'a>>>,
    pub usage: Option<Usage>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
    /// Older vLLM and SGLang releases mark an error only by `"object": "error"`.
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(super) struct Choice<'a> {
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
pub(super) struct Usage {
    pub prompt_tokens: Option<u32>,
    pub completion_tokens: Option<u32>,
    pub prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct PromptDetails {
    pub cached_tokens: Option<u32>,
}

impl Chunk<'_> {
    pub(super) fn is_error(&self) -> bool {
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
    pub(super) fn has_output(&self) -> bool {
        self.outputs().any(|json| !matches!(json, r#""""# | "[]"))
    }

    pub(super) fn has_empty_text(&self) -> bool {
        self.outputs().any(|json| json == r#""""#)
    }

    pub(super) fn has_role(&self) -> bool {
        self.delta.as_ref().is_some_and(|delta| delta.role.is_some())
    }

    pub(super) fn finish_reason(&self) -> Option<&str> {
        self.finish_reason.map(|json| json.get().trim_matches('"')).filter(|reason| !reason.is_empty())
    }
}
