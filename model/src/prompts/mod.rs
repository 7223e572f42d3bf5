//! A file of the user's own requests.

mod line;
mod sharing;

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

pub use self::line::{Fields, take_conversation};
use self::sharing::{Pieces, Shared};
use crate::{Api, Prefix, limits, text};

/// One request of the file.
#[derive(Debug)]
pub struct Prompt {
    /// A JSON object. It stays text, so that the order of a schema's keys and the digits of a number survive.
    body: Box<str>,
    /// Equal for requests with the same prompt.
    pub id: u64,
    /// Its own limit on the reply.
    pub limit: Option<u32>,
    /// A rough count, for the token budget. Runs report the server's own.
    pub(crate) tokens: u32,
    shared: Shared,
}

impl Prompt {
    /// Its body. A `mark` goes where its text begins to differ from that of the file's other requests.
    pub fn body(&self, mark: Option<&str>) -> Cow<'_, str> {
        match mark.zip(self.shared.own_text_at) {
            Some((mark, at)) => [&self.body[..at], mark, &self.body[at..]].concat().into(),
            None => Cow::Borrowed(&self.body),
        }
    }

    pub(crate) fn prefix(&self) -> Prefix {
        Prefix { block_tokens: sharing::BLOCK_TOKENS, blocks: self.shared.blocks.to_vec() }
    }
}

/// A file of requests, never empty.
#[derive(Debug)]
pub struct Prompts {
    all: Vec<Prompt>,
    digest: String,
    /// For each API, the first request that it cannot take, counting from 1.
    misfits: BTreeMap<Api, usize>,
}

impl PartialEq for Prompts {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Prompts {
    /// Reads JSON Lines or an array.
    pub(crate) fn parse(file: &str) -> Result<Self, String> {
        let (mut all, mut misfits, mut pieces) = (Vec::new(), BTreeMap::new(), Pieces::default());
        let mut digest = Sha256::new();
        for value in serde_json::Deserializer::from_str(file).into_iter::<&RawValue>() {
            let value =
                value.map_err(|error| format!("it is neither JSON Lines nor a JSON array: {error}"))?;
            for item in items(value) {
                let wrong = |cause: String| {
                    let before = &file[..item.get().as_ptr().addr() - file.as_ptr().addr()];
                    format!("line {}: {cause}", before.matches('\n').count() + 1)
                };
                let body = line::body(item).map_err(wrong)?;
                let fields: Fields<'_> = line::fields(&body).map_err(wrong)?;
                let limit = line::limit(&fields).map_err(wrong)?;
                for api in line::misfits(&fields) {
                    misfits.entry(api).or_insert(all.len() + 1);
                }
                let (id, tokens) = pieces.add(&body, &fields);
                if tokens > limits::TOKENS {
                    return Err(wrong(format!("its prompt is over {} tokens", limits::TOKENS)));
                }
                // Line endings and indentation make no other workload.
                body.split_ascii_whitespace().for_each(|word| digest.update(word));
                all.push(Prompt { body: body.into(), id, limit, tokens, shared: Shared::default() });
            }
        }
        if all.is_empty() {
            return Err("it holds no prompts".into());
        }
        for prompt in &mut all {
            prompt.shared = pieces.shared(&prompt.body, &line::fields(&prompt.body)?);
        }
        Ok(Self { all, digest: text::digest(digest.finalize()), misfits })
    }

    /// The requests in the file's order.
    pub fn all(&self) -> &[Prompt] {
        &self.all
    }

    pub(crate) fn digest(&self) -> &str {
        &self.digest
    }

    /// Says which request cannot go to this API.
    pub(crate) fn check(&self, api: Api) -> Result<(), String> {
        let Some(number) = self.misfits.get(&api) else { return Ok(()) };
        Err(format!(
            "request {number} of `prompts` is not for `api: {api}`, and only plain text can be moved from one API \
             to another; set the target's `api` to the one that it was written for"
        ))
    }
}

/// The requests in a value at the top of the file. A bare array of messages is one request.
fn items(value: &RawValue) -> Vec<&RawValue> {
    let items = serde_json::from_str::<Vec<&RawValue>>(value.get()).ok();
    items.filter(|items| !items.first().is_some_and(|first| line::is_message(first))).unwrap_or(vec![value])
}
