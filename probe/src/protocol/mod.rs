//! What differs between APIs: the request and the decoder.

mod anthropic;
mod decoded;
mod dialect;
mod encoders;
mod openai;
mod openai_text;
mod responses;

use std::time::Duration;

use infercanary_model::{Api, Message, answers::Transcript};
use serde_json::{Map, Value};

pub use self::decoded::Failure;
pub(crate) use self::{
    anthropic::add_headers,
    decoded::Decoded,
    dialect::{Dialect, Level},
};

pub(crate) type Object = Map<String, Value>;

/// The fields that the client adds to a request.
#[derive(Default)]
pub(crate) struct Added {
    /// They have the reply streamed and counted, and go into every request.
    pub streaming: Value,
    /// They go only into generated requests, as do the next.
    pub settings: Value,
    /// They hold a reply to its exact length.
    pub forcing: Value,
    /// The name of the field that limits a reply.
    pub limit: Option<&'static str>,
}

pub(crate) trait Protocol: Sync {
    fn added(&self, level: Level, output_tokens: u32) -> Added;
    /// The fields that hold a conversation.
    fn prompt(&self, messages: &[Message]) -> Value;
    /// Respells the tools and the schema of a chat request.
    fn respell(&self, _fields: &mut Object) {}
    /// The fields that ask for log probabilities.
    fn logprobs(&self) -> Value {
        Value::Null
    }
    /// Takes in one server-sent event or a whole reply, which arrived this long after the intended send.
    fn decode(&self, reply: &mut Decoded, at: Duration, data: &str);
    /// Takes in what the same data says.
    fn transcribe(&self, transcript: &mut Transcript, data: &Value);
}

pub(crate) fn of(api: Api) -> &'static dyn Protocol {
    match api {
        Api::Chat => &openai::Completions { chat: true },
        Api::Completions => &openai::Completions { chat: false },
        Api::Responses => &responses::Responses,
        Api::Messages => &anthropic::Messages,
        Api::Embeddings => &encoders::Embeddings,
        Api::Rerank => &encoders::Rerank,
    }
}

/// The texts of some messages as one.
fn joined<'a>(messages: impl IntoIterator<Item = &'a Message>) -> String {
    Vec::from_iter(messages.into_iter().map(|message| &*message.content)).join("\n\n")
}

/// Removes chat's `response_format`, and gives it if it asks for JSON.
fn take_format(fields: &mut Object) -> Option<Value> {
    fields.remove("response_format").filter(|format| text(&format["type"]).starts_with("json"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
