//! A kind of request.

use std::sync::Arc;

use crate::{Length, Prompts};

/// The lengths that a share of a pattern's requests have.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub name: String,
    /// Tokens in the prompt, chat template included.
    pub prompt_tokens: Length,
    pub output_tokens: Length,
    /// Leading prompt tokens that its requests share within a run.
    pub shared_prefix_tokens: u32,
    /// Its part of the mix.
    pub weight: f64,
    /// The user's own prompts, in place of generated ones.
    pub prompts: Option<Arc<Prompts>>,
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
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        self.prompt_tokens.check().map_err(|cause| format!("`prompt_tokens` {cause}"))?;
        self.output_tokens.check().map_err(|cause| format!("`output_tokens` {cause}"))?;
        if !(self.weight > 0.0 && self.weight <= 1e12) {
            return Err("`weight` must be a positive number".into());
        }
        if self.shared_prefix_tokens >= self.prompt_tokens.range().0 {
            return Err("`shared_prefix_tokens` must be less than `prompt_tokens`".into());
        }
        Ok(())
    }
}
