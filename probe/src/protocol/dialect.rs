//! Which optional fields a server takes. Some refuse a request over one that they do not know.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Also a running token count in each chunk, which shows bundled tokens.
    #[default]
    RunningUsage,
    /// Also replies of exactly the length asked for.
    IgnoreEos,
    Usage,
    /// The same, for models that refuse `max_tokens`.
    MaxCompletionTokens,
    Bare,
}

impl Dialect {
    /// From the most exact to the most widely accepted.
    pub(crate) const ALL: [Self; 5] =
        [Self::RunningUsage, Self::IgnoreEos, Self::Usage, Self::MaxCompletionTokens, Self::Bare];
}
