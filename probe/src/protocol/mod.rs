//! What differs between APIs: the URL, the request and the decoder.

mod decoded;
mod dialect;
mod openai;
mod openai_text;

use infercanary_model::{Message, config::Api};
use serde_json::Value;

pub use self::decoded::Failure;
pub(crate) use self::{
    decoded::{Decode, Decoded, Transcribe},
    dialect::Dialect,
};

type WritePrompt = fn(&mut Vec<u8>, &[Message]) -> serde_json::Result<()>;

pub(crate) struct Protocol {
    /// The fields that every request has, and the name of the one that limits a reply's length.
    pub fields: fn(Dialect) -> (Value, &'static str),
    /// The endpoint, under the API's base path.
    pub path: &'static str,
    /// The request's field for the prompt, and what writes its value.
    pub prompt: (&'static str, WritePrompt),
    pub decode: Decode,
    /// The fields that ask for log probabilities.
    pub logprobs: fn() -> Value,
    pub transcribe: Transcribe,
}

pub(crate) fn of(api: Api) -> Protocol {
    let (path, prompt, logprobs): (_, (_, WritePrompt), fn() -> Value) = match api {
        Api::Chat => ("chat/completions", ("messages", openai::messages), openai_text::chat_logprobs),
        Api::Completions => ("completions", ("prompt", openai::text), openai_text::completion_logprobs),
    };
    Protocol {
        path,
        prompt,
        logprobs,
        fields: openai::fields,
        decode: openai::decode,
        transcribe: openai_text::transcribe,
    }
}
