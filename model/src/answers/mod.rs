//! What a server replies to a fixed set of prompts. A server can be fast, say 200 and be useless.

mod drift;
mod fault;
mod questions;
pub(crate) mod series;
mod vector;

use serde::{Deserialize, Serialize};

pub use self::{
    drift::{Choices, TOP_TOKENS, Token, divergence, drift},
    fault::Fault,
    questions::{Question, RECALL, builtin, builtin_text, for_model, sampled, tokens_at_most},
    vector::Vector,
};

use crate::ToolCall;

/// The pattern of the runs that hold [`Answers`].
pub const PATTERN: &str = "answers";
/// A stored reply is cut after this many characters.
const MOST_CHARS: usize = 400;

/// All that one reply said.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    /// An embedding or a reranker's scores, in place of any text.
    pub numbers: Option<Vec<f32>>,
    /// Why it ended, if it did.
    pub finish_reason: Option<String>,
    /// Empty where the server gives no log probabilities.
    pub tokens: Vec<Token>,
    /// The most tokens that were asked for.
    pub limit: u32,
    pub prompt_tokens: u32,
    pub output_tokens: u32,
    /// Those of them that the server spent on reasoning, which it may hide.
    pub reasoning_tokens: u64,
}

impl Transcript {
    pub fn has_reasoning(&self) -> bool {
        self.reasoning_tokens > 0 || !self.reasoning.is_empty() || self.text.contains("<think>")
    }

    fn shown(&self) -> String {
        let calls: String = self
            .calls
            .iter()
            .map(|call| format!("[calls {} {}]", call.function.name, call.function.arguments))
            .collect();
        let numbers = self
            .numbers
            .iter()
            .map(|all| format!("{} numbers, from {:.3?}", all.len(), &all[..all.len().min(4)]));
        let said = format!("{}{calls}{}", self.text, String::from_iter(numbers));
        let shown = if said.is_empty() && self.has_reasoning() {
            format!("[reasons] {}", self.reasoning)
        } else {
            said
        };
        shown.chars().take(MOST_CHARS).collect()
    }
}

/// One prompt's reply, as it is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The prompt's name.
    pub prompt: String,
    /// A hash of the prompt. Replies are compared only where it is equal.
    pub digest: String,
    /// It was asked together with the other prompts, and not alone.
    pub loaded: bool,
    pub fault: Option<Fault>,
    pub output_tokens: u32,
    /// The reply, or the server's objection. A user's own prompts have none, and Prometheus keeps none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Its first tokens, wherever it has its text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<Token>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vector: Option<Vector>,
}

impl Answer {
    /// `reply` is what came, or else the fault that kept it from coming and the server's words.
    pub fn new(question: &Question, loaded: bool, reply: Result<&Transcript, (Fault, &str)>) -> Self {
        let text = reply.map_or_else(|(_, said)| said.chars().take(MOST_CHARS).collect(), Transcript::shown);
        // Hashed tokens are easily guessed, so they are as private as the text. An objection may quote the prompt.
        let tokens = reply.iter().filter(|_| question.is_public).flat_map(|reply| &reply.tokens);
        Self {
            prompt: question.name.clone(),
            digest: question.digest(),
            loaded,
            fault: reply.map_or_else(|(fault, _)| Some(fault), |reply| Fault::of(question, reply)),
            output_tokens: reply.map_or(0, |reply| reply.output_tokens),
            text: (question.is_public && (reply.is_ok() || builtin_text(&question.name).is_some()))
                .then_some(text),
            tokens: tokens.take(drift::STORED_TOKENS).cloned().collect(),
            vector: reply
                .ok()
                .filter(|_| question.is_public)
                .and_then(|reply| Vector::new(reply.numbers.as_ref()?)),
        }
    }

    /// Whether it has log probabilities or a vector.
    pub fn can_drift(&self) -> bool {
        !self.tokens.is_empty() || self.vector.is_some()
    }

    /// Whether nothing is wrong with what came of it.
    pub fn is_sound(&self) -> bool {
        matches!(self.fault, None | Some(Fault::Thinking | Fault::Unfinished))
    }

    /// Whether the server replied or objected, and did not just fail.
    pub fn came(&self) -> bool {
        !matches!(self.fault, Some(Fault::Failed | Fault::RateLimited))
    }

    /// Whether other words alone cannot give it this fault, so that one prompt is enough.
    pub fn is_plain(&self, fault: Fault) -> bool {
        use Fault::*;
        match fault {
            Refused | Failed | Empty | Leaked | NoCall | InvalidJson | Thinking => true,
            Unexpected => self.is_own(),
            RateLimited | Garbled | Looping | Cut | Unfinished => false,
        }
    }

    /// Whether a user wrote its prompt.
    pub fn is_own(&self) -> bool {
        builtin_text(&self.prompt).is_none()
    }

    /// Its fault, unless other replies to the same prompt show that to be the model's way.
    pub fn new_fault(&self, others: &[&Self]) -> Option<Fault> {
        // A reply that is this many times as long as another, which ended by itself, is not merely reworded.
        const FAR_LONGER: u32 = 3;
        let answered = || others.iter().filter(|other| other.came());
        answered().next()?;
        let is_new = match self.fault {
            None => {
                let is_longer =
                    |other: &&Self| other.is_sound() && other.output_tokens > FAR_LONGER * self.output_tokens;
                return answered().all(is_longer).then_some(Fault::Cut);
            }
            Some(Fault::RateLimited) => false,
            Some(Fault::Unfinished) => answered()
                .all(|other| other.fault.is_none() && FAR_LONGER * other.output_tokens <= self.output_tokens),
            Some(Fault::Unexpected | Fault::NoCall | Fault::InvalidJson) => {
                answered().all(|other| other.is_sound())
            }
            fault => others.iter().all(|other| other.fault != fault),
        };
        self.fault.filter(|_| is_new)
    }
}

/// One check of a server's answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answers {
    pub replies: Vec<Answer>,
    /// The context that the server states.
    pub context: Option<u32>,
    /// The server's count of the prompt that needs a long context.
    pub longest_prompt: u32,
    /// The models and adapters that it lists.
    pub models: Vec<String>,
    /// At a temperature of 0.
    pub greedy: Choices,
    /// With the server's own sampling defaults.
    pub sampled: Choices,
}

impl Answers {
    /// The replies to the same prompt as `answer`.
    pub fn like<'a>(&'a self, answer: &'a Answer) -> impl Iterator<Item = &'a Answer> {
        self.replies.iter().filter(|other| (&other.prompt, &other.digest) == (&answer.prompt, &answer.digest))
    }

    /// Those that were asked under load, or those that were asked alone.
    pub fn asked(&self, loaded: bool) -> impl Iterator<Item = &Answer> {
        self.replies.iter().filter(move |answer| answer.loaded == loaded)
    }
}
