//! How many words make a prompt of a given token count, without a tokenizer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::Planned;

/// Generated text uses each of its words in their exact proportion within so many.
pub const PARAGRAPH: usize = 160;
/// The words of each of its sentences.
pub const SENTENCE: usize = 10;
/// The context that the built-in patterns are made for, and that is assumed where a server states none.
pub const USUAL_CONTEXT: u32 = 2048;
/// Even a prompt that is all template or all shared prefix gets this many words of its own.
pub const OWN_WORDS: usize = 2;

/// What a server counts for a prompt: `template_tokens + tokens_per_word * words`.
#[derive(Clone, Copy, Debug, PartialEq, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    /// The tokens of the chat template.
    pub template_tokens: f64,
    /// The tokens of an average word.
    #[default(1.0)]
    pub tokens_per_word: f64,
    /// The context that the pattern `agent` is fitted to. The default is the server's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<u32>,
}

impl Calibration {
    /// The words that the second of two test prompts adds to the first. Even at a token a letter, it fits.
    pub fn more_words(context: Option<u32>) -> usize {
        context.map_or(PARAGRAPH, |context| {
            (context as usize / 6 / SENTENCE * SENTENCE).clamp(SENTENCE, PARAGRAPH)
        })
    }

    /// From the counts of a one-word prompt and of one with `more_words` more. None if they make no sense.
    pub fn fit(short: u32, long: u32, more_words: usize) -> Option<Self> {
        let tokens_per_word = (f64::from(long) - f64::from(short)) / more_words as f64;
        (tokens_per_word >= 0.5).then(|| Self {
            template_tokens: f64::from(short) - tokens_per_word,
            tokens_per_word,
            context: None,
        })
    }

    /// What the server counts for a prompt of so many words.
    pub fn tokens(self, words: f64) -> f64 {
        self.template_tokens + self.tokens_per_word * words
    }

    /// The words that come to so many tokens.
    pub fn words_in(self, tokens: f64) -> f64 {
        (tokens - self.template_tokens) / self.tokens_per_word
    }

    /// The fewest tokens that a prompt can have.
    pub fn shortest(self) -> u32 {
        self.tokens(OWN_WORDS as f64).round() as u32
    }

    /// The words of a request's prompt. One that just fits `context` leaves room for the error in its length.
    /// For a later turn, these are the words that it adds.
    pub fn words(self, planned: &Planned, context: Option<u32>) -> usize {
        if let Some(history) = planned.history_tokens {
            return ((f64::from(planned.prompt_tokens - history) / self.tokens_per_word).round() as usize)
                .max(1);
        }
        let taken = planned.output_tokens + (planned.prompt_tokens / 100).max(2);
        let tokens =
            context.map_or(u32::MAX, |context| context.saturating_sub(taken)).min(planned.prompt_tokens);
        (self.words_in(tokens.into()).round() as usize).max(OWN_WORDS)
    }
}
