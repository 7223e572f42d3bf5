//! A file of the user's own requests.

mod line;
mod sharing;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use self::line::Kind;
pub use self::line::{Fields, take_conversation};
use self::sharing::{Pieces, Shared};
use crate::{Api, Prefix, limits, schedule::SEEDS, text};

/// More kinds of request than this are not told apart.
const MOST_KINDS: usize = 64;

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
    /// Each kind of request: how many there are, and the index of the first.
    kinds: BTreeMap<Kind, (usize, usize)>,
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
        let (mut digest, mut kinds) = (Sha256::new(), BTreeMap::new());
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
                let kind = Kind::of(&fields);
                if kinds.len() < MOST_KINDS || kinds.contains_key(&kind) {
                    kinds.entry(kind).or_insert((0, all.len())).0 += 1;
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
        Ok(Self { all, digest: text::digest(digest.finalize()), misfits, kinds })
    }

    /// The requests in the file's order.
    pub fn all(&self) -> &[Prompt] {
        &self.all
    }

    /// The index of the request that a run sends after `sent` others, of about `expected` in all.
    ///
    /// A run goes through the file in its order, so that the turns of a logged conversation follow each other. A
    /// run that is too short for that skips evenly, after one request of each kind that it might skip.
    pub(crate) fn choose(&self, sent: usize, expected: f64, seed: u32) -> usize {
        let count = self.all.len() as f64;
        if expected >= count {
            return sent % self.all.len();
        }
        let rare = Vec::from_iter(
            self.kinds.values().filter(|(of_kind, _)| (*of_kind as f64) < 2.0 * count / expected),
        );
        let first = rare.len().min(expected as usize / 2);
        let Some(later) = sent.checked_sub(first) else {
            return rare[(seed as usize * first + sent) % rare.len()].1;
        };
        let step = count / (expected - first as f64).max(1.0);
        ((later as f64 + f64::from(seed % SEEDS) / f64::from(SEEDS)) * step) as usize % self.all.len()
    }

    /// The models that its requests name.
    pub(crate) fn models(&self) -> impl Iterator<Item = &str> {
        self.kinds.keys().filter_map(|kind| kind.model.as_deref())
    }

    pub(crate) fn digest(&self) -> &str {
        &self.digest
    }

    /// Says which request cannot go to this API.
    pub(crate) fn check(&self, api: Api) -> Result<(), String> {
        let Some(number) = self.misfits.get(&api) else { return Ok(()) };
        Err(format!(
            "request {number} of `prompts` is not for `api: {api}`, and only plain text in one field can be moved from one API \
             to another; set the target's `api` to the one that it was written for"
        ))
    }
}

/// What the file holds, for a user to see before it is sent.
impl fmt::Display for Prompts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys =
            BTreeSet::from_iter(self.kinds.keys().flat_map(|kind| kind.keys.iter().map(String::as_str)));
        write!(
            f,
            "{} requests with the fields {}",
            self.all.len(),
            text::one_line(&Vec::from_iter(keys).join(", "), 300)
        )
    }
}

/// The requests in a value at the top of the file. A bare array of messages is one request.
fn items(value: &RawValue) -> Vec<&RawValue> {
    let items = serde_json::from_str::<Vec<&RawValue>>(value.get()).ok();
    items.filter(|items| !items.first().is_some_and(|first| line::is_message(first))).unwrap_or(vec![value])
}
