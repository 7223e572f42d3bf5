//! A verdict as the text of a comment, a job summary and a status.

use infercanary_model::text::one_line;

use super::{
    Commit,
    accept::{self, Acceptance},
};
use crate::verdict::Decision;

/// GitHub refuses a longer description of a commit status.
const DESCRIPTION_CHARS: usize = 140;
/// How the line that says how to accept a verdict begins.
pub(super) const HINT: &str = "<sub>Is this intended?";

/// What a command found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// No worse.
    Pass,
    /// Worse.
    Regression,
    /// Not decided. It blocks as a regression does.
    Inconclusive,
    /// The command could not judge.
    Error,
}

impl From<Decision> for State {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Pass => Self::Pass,
            Decision::Regression => Self::Regression,
            Decision::Inconclusive => Self::Inconclusive,
        }
    }
}

impl State {
    /// The name in step outputs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Regression => "regression",
            Self::Inconclusive => "inconclusive",
            Self::Error => "error",
        }
    }
}

/// A verdict to publish.
#[derive(Clone, Copy, Debug)]
pub struct Post<'a> {
    /// What was found.
    pub state: State,
    /// One line of plain text, for the status.
    pub headline: &'a str,
    /// The report, as [`render`](crate::render) writes it to fit a comment.
    pub markdown: &'a str,
    /// A regression or an inconclusive result is shown but does not block.
    pub report_only: bool,
}

impl Post<'_> {
    fn is_against(&self) -> bool {
        matches!(self.state, State::Regression | State::Inconclusive)
    }

    /// Whether it blocks a merge until someone accepts it.
    pub(super) fn needs_acceptance(&self) -> bool {
        self.is_against() && !self.report_only
    }

    /// The state and the description of its commit status.
    pub(super) fn status(&self) -> (&'static str, String) {
        match self.state {
            State::Pass => ("success", self.headline.into()),
            State::Error => ("error", self.headline.into()),
            _ if self.report_only => ("success", format!("Report only. {}", self.headline)),
            _ => ("failure", self.headline.into()),
        }
    }

    /// The text for a job summary.
    pub fn summary(&self, accepted: Option<&Acceptance>) -> String {
        let notice = match accepted {
            Some(acceptance) => acceptance.notice(),
            None if self.report_only && self.is_against() => "> Report only: this does not block.\n\n".into(),
            None => String::new(),
        };
        format!("{notice}{}\n", self.markdown.trim_end())
    }

    /// The text for a comment, after its marker.
    pub(super) fn comment(&self, commit: &Commit, accepted: Option<&Acceptance>) -> String {
        let mut text = self.summary(accepted);
        text += &format!("\n<sub>infercanary measured commit {}.</sub>\n", commit.short());
        if self.needs_acceptance() && accepted.is_none() {
            text += &format!("{HINT} Someone with write access can {}.</sub>\n", accept::steps(commit));
        }
        text
    }
}

/// Text that a commit status takes: one short line, without four-byte characters.
pub(super) fn description(text: &str) -> String {
    let plain: String = text.chars().filter(|c| c.len_utf8() < 4).collect();
    if plain.trim().chars().count() <= DESCRIPTION_CHARS {
        return one_line(&plain, DESCRIPTION_CHARS);
    }
    one_line(&plain, DESCRIPTION_CHARS - 1) + "…"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_is_one_short_line() {
        assert_eq!(description("🔴 Regression.\nsteady → 1 s"), "Regression. steady → 1 s");
        assert_eq!(description(&"é".repeat(140)), "é".repeat(140));
        assert_eq!(description(&"é".repeat(141)), "é".repeat(139) + "…");
    }
}
