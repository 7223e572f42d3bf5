//! What differs between APIs: the URL, the request and the decoder.

mod decoded;
mod dialect;
mod openai;

use infercanary_model::{Message, config::Api};
use serde_json::Value;

pub use self::decoded::Failure;
pub(crate) use self::{
    decoded::{Decode, Decoded},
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
}

pub(crate) fn of(api: Api) -> Protocol {
    let (fields, decode) = (openai::fields, openai::decode);
    match api {
        Api::Chat => {
            Protocol { path: "chat/completions", fields, prompt: ("messages", openai::messages), decode }
        }
        Api::Completions => {
            Protocol { path: "completions", fields, prompt: ("prompt", openai::text), decode }
        }
    }
}
