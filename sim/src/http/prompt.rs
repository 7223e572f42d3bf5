//! Request bodies, and the tokenizer: one token for each word.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;

use crate::Prefix;

// Stand-ins for the tokens that a chat template puts around the messages.
const TEMPLATE_HEAD: [u32; 3] = [1, 2, 3];
const TEMPLATE_TAIL: [u32; 5] = [4, 5, 1, 6, 3];

/// The tokens that the chat template adds to a prompt.
pub(crate) const TEMPLATE_TOKENS: u32 = (TEMPLATE_HEAD.len() + TEMPLATE_TAIL.len()) as u32;

/// The fields that matter, of any POST. Like vLLM, we let others pass.
#[derive(Deserialize)]
pub(super) struct Body {
    pub model: Option<String>,
    pub prompt: Option<Prompt>,
    pub messages: Option<Vec<Message>>,
    pub max_tokens: Option<u32>,
    pub max_completion_tokens: Option<u32>,
    pub stream: Option<bool>,
    pub top_logprobs: Option<u32>,
    pub stream_options: Option<StreamOptions>,
    pub cache_salt: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct StreamOptions {
    pub include_usage: bool,
    pub continuous_usage_stats: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "prompt must be one string or one list of token ids")]
pub(super) enum Prompt {
    Text(String),
    Tokens(Vec<u32>),
}

#[derive(Deserialize)]
pub(super) struct Message {
    content: Option<Content>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "content must be a string or a list of text parts")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    text: String,
}

impl Body {
    /// The tokens of `prompt`, if it is there.
    pub fn prompt_tokens(&self) -> Option<Vec<u32>> {
        Some(match self.prompt.as_ref()? {
            Prompt::Text(text) => words(text).collect(),
            Prompt::Tokens(tokens) => tokens.clone(),
        })
    }

    /// The tokens of `messages` in the chat template, if they are there.
    pub fn chat_tokens(&self, extra_template_tokens: u32) -> Option<Vec<u32>> {
        let mut tokens = TEMPLATE_HEAD.to_vec();
        for message in self.messages.as_ref()? {
            match &message.content {
                Some(Content::Text(text)) => tokens.extend(words(text)),
                Some(Content::Parts(parts)) => {
                    tokens.extend(parts.iter().flat_map(|part| words(&part.text)));
                }
                None => {}
            }
        }
        tokens.extend((0..extra_template_tokens).chain(TEMPLATE_TAIL));
        Some(tokens)
    }

    /// Names each whole block of `tokens` together with all before it.
    pub fn prefix(&self, tokens: &[u32], block_size: u32) -> Prefix {
        let mut hasher = DefaultHasher::new();
        self.cache_salt.hash(&mut hasher);
        let hashes = tokens.chunks_exact(block_size as usize).map(|block| {
            block.hash(&mut hasher);
            hasher.finish()
        });
        Prefix::Blocks { hashes: hashes.collect(), tokens_each: block_size }
    }
}

fn words(text: &str) -> impl Iterator<Item = u32> {
    text.split_whitespace().map(|word| {
        let mut hasher = DefaultHasher::new();
        hasher.write(word.as_bytes());
        hasher.finish() as u32
    })
}
