//! The APIs that a target can be asked through.

use crate::named_enum;

named_enum! {
    /// The endpoint that a target is asked through.
    #[derive(Default)]
    Api {
        /// `/v1/chat/completions`.
        #[default] Chat = "chat",
        /// `/v1/completions`.
        Completions = "completions",
        /// `/v1/responses`.
        Responses = "responses",
        /// Anthropic's `/v1/messages`.
        Messages = "messages",
        /// `/v1/embeddings`.
        Embeddings = "embeddings",
        /// `/v1/rerank`.
        Rerank = "rerank",
    }
}

/// The fields that limit a reply's length, in one API or another.
pub const LIMIT_KEYS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

impl Api {
    /// The endpoint, under the base path.
    pub fn path(self) -> &'static str {
        if self == Self::Chat { "chat/completions" } else { self.name() }
    }

    /// The field of a request that holds the prompt.
    pub fn prompt_key(self) -> &'static str {
        match self {
            Self::Chat | Self::Messages => "messages",
            Self::Completions => "prompt",
            Self::Responses | Self::Embeddings => "input",
            Self::Rerank => "query",
        }
    }

    /// Those of the [`LIMIT_KEYS`] that it knows.
    pub fn limit_keys(self) -> &'static [&'static str] {
        match self {
            Self::Chat | Self::Completions => &LIMIT_KEYS[..2],
            Self::Messages => &LIMIT_KEYS[..1],
            Self::Responses => &LIMIT_KEYS[2..],
            Self::Embeddings | Self::Rerank => &[],
        }
    }

    /// Whether it replies with tokens.
    pub fn generates(self) -> bool {
        !matches!(self, Self::Embeddings | Self::Rerank)
    }

    /// Whether it takes tools and schemas.
    pub fn has_tools(self) -> bool {
        matches!(self, Self::Chat | Self::Responses | Self::Messages)
    }
}
