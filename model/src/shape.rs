//! A kind of request.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Length, Prompts, limits};

/// What the names of a conversation's two shapes end in. Later turns mostly hit the cache, so they are never blended.
pub const FIRST: &str = "/first";
pub const LATER: &str = "/later";
/// The room that is left for what a chat template adds to each turn, and for the description of a tool.
const TURN_TOKENS: u32 = 16;
const TOOL_TOKENS: u32 = 256;

/// What follows a first request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Conversation {
    /// Its requests, the first included.
    pub turns: u32,
    /// The tokens that each later turn adds to the history.
    pub new_tokens: Length,
    /// Between the end of a reply and the next turn. The default is none.
    #[serde(default, deserialize_with = "crate::duration::read")]
    #[schemars(with = "String")]
    pub pause: Duration,
    /// Offer a tool, and ask for calls of it.
    #[serde(default)]
    pub tools: bool,
}

/// The lengths that a share of a pattern's requests have.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub name: String,
    /// Tokens in the prompt, chat template included.
    pub prompt_tokens: Length,
    /// Zero where replies have no tokens, or where each of the user's requests has its own limit.
    pub output_tokens: Length,
    /// Leading prompt tokens that its requests share within a run.
    pub shared_prefix_tokens: u32,
    /// Its part of the mix. The shape of later turns has none.
    pub weight: f64,
    /// The user's own requests, in place of generated ones.
    pub prompts: Option<Arc<Prompts>>,
    /// The model to ask for, in place of the target's.
    pub model: Option<String>,
    pub extra_body: Map<String, Value>,
    /// The shape of its later turns is the next in its pattern.
    pub conversation: Option<Conversation>,
}

impl Shape {
    /// A shape of fixed lengths.
    pub fn new(name: &str, prompt_tokens: u32, output_tokens: u32, weight: f64) -> Self {
        Self {
            name: name.into(),
            prompt_tokens: Length::Fixed(prompt_tokens),
            output_tokens: Length::Fixed(output_tokens),
            shared_prefix_tokens: 0,
            weight,
            prompts: None,
            model: None,
            extra_body: Map::new(),
            conversation: None,
        }
    }

    /// Whether a config that says `name` means the shape `full`. A conversation's name means both of its shapes.
    pub fn is_named(full: &str, name: &str) -> bool {
        full.strip_prefix(name).is_some_and(|rest| ["", FIRST, LATER].contains(&rest))
    }

    /// Itself or, for a conversation, a shape for its first turns and one for the others.
    pub(crate) fn by_turn(self) -> Vec<Self> {
        let named = |end, weight| Self { name: format!("{}{end}", self.name), weight, ..self.clone() };
        if self.conversation.is_some() {
            vec![named(FIRST, self.weight), named(LATER, 0.0)]
        } else {
            vec![self]
        }
    }

    /// Whether its requests follow others, and so do not arrive by themselves.
    pub fn is_later(&self) -> bool {
        self.weight == 0.0
    }

    pub(crate) fn turns(&self) -> u32 {
        self.conversation.map_or(1, |conversation| conversation.turns)
    }

    /// A built-in shape with its lengths divided, for a small context or a slow server.
    pub fn shrunk(&self, divisor: u32, shortest_prompt: u32) -> Self {
        let shrunk = |length: Length, least: u32| Length::Fixed((length.range().0 / divisor).max(least));
        Self {
            prompt_tokens: shrunk(self.prompt_tokens, shortest_prompt),
            output_tokens: shrunk(self.output_tokens, self.output_tokens.range().0.min(2)),
            shared_prefix_tokens: self.shared_prefix_tokens / divisor,
            conversation: self
                .conversation
                .map(|all| Conversation { new_tokens: shrunk(all.new_tokens, 2), ..all }),
            ..self.clone()
        }
    }

    /// The context that its longest request needs.
    pub fn needed_tokens(&self) -> u64 {
        let (prompt, output) =
            (u64::from(self.prompt_tokens.range().1), u64::from(self.output_tokens.range().1));
        let later = self.conversation.map_or(0, |Conversation { turns, new_tokens, tools, .. }| {
            let turn = u64::from(new_tokens.range().1) + u64::from(TURN_TOKENS) + output;
            u64::from(turns.saturating_sub(1)) * turn + u64::from(if tools { TOOL_TOKENS } else { 0 })
        });
        // The length of a user's request is an estimate, so only one that is plainly too long is refused.
        if self.prompts.is_some() { prompt / 2 } else { prompt + output + later }
    }

    /// What its workload depends on.
    pub(crate) fn fingerprint(&self) -> Value {
        let prompts = self.prompts.as_ref().map(|prompts| prompts.digest());
        let lengths = (self.prompt_tokens, self.output_tokens, self.shared_prefix_tokens);
        let conversation =
            self.conversation.map(|all| (all.turns, all.new_tokens, all.pause.as_secs_f64(), all.tools));
        // A plain shape keeps the fingerprint that stored baselines have.
        match (&self.model, self.extra_body.is_empty(), conversation) {
            (None, true, None) => json!([self.name, lengths, self.weight, prompts]),
            _ => json!([self.name, lengths, self.weight, prompts, self.model, self.extra_body, conversation]),
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        self.prompt_tokens.check().map_err(|cause| format!("`prompt_tokens` {cause}"))?;
        if self.shared_prefix_tokens >= self.prompt_tokens.range().0 {
            return Err("`shared_prefix_tokens` must be less than `prompt_tokens`".into());
        }
        let Some(Conversation { turns, new_tokens, pause, .. }) = self.conversation else { return Ok(()) };
        new_tokens.check().map_err(|cause| format!("`new_tokens` {cause}"))?;
        if !(2..=limits::TURNS).contains(&turns) || pause > limits::TIMEOUT {
            return Err(format!(
                "a conversation has 2 to {} `turns`, and a `pause` of at most 1h",
                limits::TURNS
            ));
        }
        if self.needed_tokens() > limits::TOKENS.into() {
            return Err(format!("its conversation grows past {} tokens", limits::TOKENS));
        }
        Ok(())
    }
}
