//! What a server takes. Some refuse a request over a field that they do not know, or over a tiny limit.

/// The optional fields of a request, from the most exact to the most widely accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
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

impl Level {
    pub(crate) fn forces_length(self) -> bool {
        self <= Self::IgnoreEos
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub level: Level,
    /// No reply is limited to fewer tokens.
    pub fewest_tokens: u32,
}

impl Dialect {
    /// What nearly any server takes.
    pub(crate) const SAFEST: Self = Self { level: Level::Bare, fewest_tokens: 16 };

    /// All, in the order in which they are tried.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        use Level::*;
        let levels = [RunningUsage, IgnoreEos, Usage, MaxCompletionTokens, Bare];
        let limits = [0, Self::SAFEST.fewest_tokens].into_iter();
        limits.flat_map(move |fewest_tokens| levels.map(|level| Self { level, fewest_tokens }))
    }

    /// Grows with each step that changes what a server does. A running count only tells more about that.
    pub(crate) fn plainness(self) -> f64 {
        let steps = (self.level as u8).saturating_sub(Level::IgnoreEos as u8);
        f64::from(steps + if self.fewest_tokens > 0 { Level::Bare as u8 } else { 0 })
    }

    /// What a user should know that it gives up against `other`.
    pub(crate) fn losses(self, other: Self) -> Vec<&'static str> {
        let all = [
            (
                other.level.forces_length() && !self.level.forces_length(),
                "a reply's length is not forced, nor perhaps its temperature",
            ),
            (other.level != Level::Bare && self.level == Level::Bare, "token counts are not asked for"),
            (self.fewest_tokens > other.fewest_tokens, "every request asks for at least 16 tokens"),
        ];
        all.into_iter().filter(|(applies, _)| *applies).map(|(_, loss)| loss).collect()
    }
}
