//! What differs between APIs: the URL, the request and the decoder.

mod decoded;
mod openai;

use infercanary_model::{Message, config::Api};

pub use self::decoded::Failure;
pub(crate) use self::decoded::{Decode, Decoded};

type WritePrompt = fn(&mut Vec<u8>, &[Message]) -> serde_json::Result<()>;

pub(crate) struct Protocol {
    /// The endpoint, under the API's base path.
    pub path: &'static str,
    /// The request's field for the prompt, and what writes its value.
    pub prompt: (&'static str, WritePrompt),
    pub decode: Decode,
}

pub(crate) fn of(api: Api) -> Protocol {
    match api {
        Api::Chat => Protocol {
            path: "chat/completions",
            prompt: ("messages", openai::messages),
            decode: openai::decode,
        },
        Api::Completions => {
            Protocol { path: "completions", prompt: ("prompt", openai::text), decode: openai::decode }
        }
    }
}
