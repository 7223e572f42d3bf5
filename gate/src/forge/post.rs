//! A verdict as the text of a comment, a job summary and a status.

use infercanary_judge::Decision;
use infercanary_model::text::one_line;
use infercanary_report::markdown::inert;

use super::{
    acceptance::{self, Acceptance},
    names::Commit,
    seam::StatusState,
};

/// GitHub refuses a longer description of a commit status.
const DESCRIPTION_CHARS: usize = 140;

#[derive(Clone, Copy, Debug)]
pub struct Post<'a> {
    /// What was found, or nothing if the command could not judge.
    pub decision: Option<Decision>,
    /// One line of plain text, for the status.
    pub headline: &'a str,
    /// The report, as the report crate writes it to fit a comment.
    pub markdown: &'a str,
    /// A regression or an inconclusive result is shown but does not block.
    pub report_only: bool,
}

impl Post<'_> {
    fn is_against(&self) -> bool {
        matches!(self.decision, Some(Decision::Regression | Decision::Inconclusive))
    }

    /// Whether it blocks a merge until someone accepts it.
    pub(super) fn needs_acceptance(&self) -> bool {
        self.is_against() && !self.report_only
    }

    /// The state and the description of its commit status.
    pub(super) fn status(&self, accepted: Option<&Acceptance>) -> (StatusState, String) {
        match (accepted, self.decision) {
            (Some(acceptance), _) => (StatusState::Success, acceptance.headline()),
            (_, Some(Decision::Pass)) => (StatusState::Success, self.headline.into()),
            (_, None) => (StatusState::Error, self.headline.into()),
            _ if self.report_only => (StatusState::Success, format!("Report only. {}", self.headline)),
            _ => (StatusState::Failure, self.headline.into()),
        }
    }

    /// The text for a job summary.
    pub fn summary(&self, accepted: Option<&Acceptance>) -> String {
        let notice = match accepted {
            Some(acceptance) => notice(acceptance),
            None if self.report_only && self.is_against() => "> Report only: this does not block.\n\n".into(),
            None => String::new(),
        };
        format!("{notice}{}\n", self.markdown.trim_end())
    }

    /// The text for a comment, after its marker. A verdict that awaits acceptance ends in a line of steps.
    pub(super) fn comment(&self, commit: &Commit, accepted: Option<&Acceptance>) -> String {
        let mut text = self.summary(accepted);
        text += &format!("\n<sub>infercanary measured commit {}.</sub>\n", commit.short());
        if self.needs_acceptance() && accepted.is_none() {
            let steps = acceptance::steps(commit);
            text += &format!("<sub>Is this intended? Someone with write access can {steps}.</sub>\n");
        }
        text
    }
}

/// The text of a comment, with an acceptance above it and without the steps towards one.
pub(super) fn with_acceptance(text: &str, ends_in_steps: bool, acceptance: &Acceptance) -> String {
    let steps = text.trim_end().rfind('\n').filter(|_| ends_in_steps);
    notice(acceptance) + steps.map_or(text, |start| &text[..=start])
}

fn notice(Acceptance { by, reason }: &Acceptance) -> String {
    format!("> **Accepted** for this commit by {}: {}\n\n", inert(by), inert(reason))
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
