//! Embeddings and reranking, which reply with numbers and all at once.

use std::time::Duration;

use infercanary_model::{Message, Reason, answers::Transcript};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Added, Decoded, Level, Protocol, joined, list};

/// A text is reranked as this many documents, which each have a heading so that none is empty.
const HEADINGS: [&str; 4] = ["Cats sleep.", "Rain falls.", "Trains run.", "Bread rises."];
const QUERY: &str = "Which text is about the weather?";

pub(super) struct Embeddings;
pub(super) struct Rerank;

impl Protocol for Embeddings {
    fn added(&self, _: Level, _: u32) -> Added {
        Added::default()
    }

    fn prompt(&self, messages: &[Message]) -> Value {
        json!({"input": joined(messages)})
    }

    fn decode(&self, reply: &mut Decoded, at: Duration, data: &str) {
        let Some(Whole { data, usage, .. }) = reply.parse(data) else { return };
        // A server writes a NaN as null.
        let is_sound = |json: &str| {
            json.starts_with('"') || !json.contains("null") && json.contains(|c| matches!(c, '1'..='9'))
        };
        take(
            reply,
            at,
            usage,
            data.iter().map(|item| item.embedding.is_some_and(|json| is_sound(json.get()))),
        );
    }

    fn transcribe(&self, transcript: &mut Transcript, reply: &Value) {
        keep(transcript, list(&reply["data"][0]["embedding"]).iter());
    }
}

impl Protocol for Rerank {
    fn added(&self, _: Level, _: u32) -> Added {
        Added::default()
    }

    fn prompt(&self, messages: &[Message]) -> Value {
        let text = joined(messages);
        let words: Vec<_> = text.split(' ').collect();
        let mut parts = words.chunks(words.len().div_ceil(HEADINGS.len()));
        let documents =
            HEADINGS.map(|heading| [&[heading], parts.next().unwrap_or_default()].concat().join(" "));
        json!({"query": QUERY, "documents": documents})
    }

    fn decode(&self, reply: &mut Decoded, at: Duration, data: &str) {
        // SGLang replies with a bare list.
        let whole = match data.trim_start().starts_with('[') {
            true => reply.parse(data).map(|results| Whole { results, ..Whole::default() }),
            false => reply.parse(data),
        };
        let Some(Whole { results, usage, .. }) = whole else { return };
        take(reply, at, usage, results.iter().map(|item| item.relevance_score.or(item.score).is_some()));
    }

    fn transcribe(&self, transcript: &mut Transcript, reply: &Value) {
        let mut results = Vec::from_iter(list(reply.get("results").unwrap_or(reply)));
        results.sort_by_key(|result| result["index"].as_u64());
        keep(
            transcript,
            results.iter().map(|result| result.get("relevance_score").unwrap_or(&result["score"])),
        );
    }
}

/// `sound` says of each result whether it has usable numbers.
fn take(
    reply: &mut Decoded,
    at: Duration,
    usage: Option<Usage>,
    mut sound: impl ExactSizeIterator<Item = bool>,
) {
    if sound.len() == 0 || !sound.all(|is_sound| is_sound) {
        return reply.fail(Reason::Empty, "the reply has no result, or one without usable numbers");
    }
    reply.chunks.push(at, true, None);
    (reply.prompt_tokens, reply.has_words) =
        (usage.and_then(|usage| usage.prompt_tokens.or(usage.total_tokens)), true);
    reply.finish(at);
}

fn keep<'a>(transcript: &mut Transcript, numbers: impl Iterator<Item = &'a Value>) {
    transcript.numbers = Some(numbers.map(|number| number.as_f64().unwrap_or(f64::NAN) as f32).collect());
    transcript.finish_reason = Some("stop".into());
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Whole<'a> {
    #[serde(borrow)]
    data: Vec<Item<'a>>,
    #[serde(borrow)]
    results: Vec<Item<'a>>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow)]
    embedding: Option<&'a RawValue>,
    relevance_score: Option<f64>,
    score: Option<f64>,
}

#[derive(Deserialize)]
struct Usage {
    prompt_tokens: Option<u32>,
    total_tokens: Option<u32>,
}
