//! A verdict as the text of a comment, a job summary and a status.

use infercanary_model::text::one_line;

use super::{
    Commit,
    accept::{self, Acceptance},
};

/// GitHub refuses 65,536 characters. Counting bytes is safe however it counts, and this leaves
/// room for the marker and a later acceptance.
const COMMENT_BYTES: usize = 62_000;
/// A job summary holds 1 MiB.
const SUMMARY_BYTES: usize = 1_000_000;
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
    /// The report, with the verdict first.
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
        self.report(accepted, SUMMARY_BYTES)
    }

    /// The text for a comment, after its marker.
    pub(super) fn comment(&self, commit: &Commit, accepted: Option<&Acceptance>) -> String {
        let mut text = self.report(accepted, COMMENT_BYTES);
        text += &format!("\n<sub>infercanary measured commit {}.</sub>\n", commit.short());
        if self.needs_acceptance() && accepted.is_none() {
            text += &format!("{HINT} Someone with write access can {}.</sub>\n", accept::steps(commit));
        }
        text
    }

    fn report(&self, accepted: Option<&Acceptance>, bytes: usize) -> String {
        let notice = match accepted {
            Some(acceptance) => acceptance.notice(),
            None if self.report_only && self.is_against() => "> Report only: this does not block.\n\n".into(),
            None => String::new(),
        };
        if self.markdown.len() <= bytes {
            return format!("{notice}{}\n", self.markdown.trim_end());
        }
        let (kept, verdict) = (cut(self.markdown, bytes), self.state.name());
        format!("{notice}{kept}\n*The report is cut here for its length. Its verdict: {verdict}.*\n")
    }
}

/// The start of some Markdown in `bytes` at most, with what was open at the cut closed again.
fn cut(markdown: &str, bytes: usize) -> String {
    const END_OF_FOLD: &str = "\n</details>\n";
    let (mut kept, mut folds, mut fence) = (String::new(), 0_usize, None::<&str>);
    for line in markdown.lines() {
        let room =
            bytes.saturating_sub(kept.len() + folds * END_OF_FOLD.len() + fence.map_or(0, str::len) + 2);
        if line.len() > room {
            // Half a table row helps nobody, but a line that is most of the report is better cut than lost.
            if room > bytes / 2 {
                kept.extend(line.char_indices().take_while(|(at, _)| at + 4 <= room).map(|(_, c)| c));
                kept.push('\n');
            }
            break;
        }
        let ticks = &line[..line.len() - line.trim_start_matches('`').len()];
        match fence {
            Some(open) if ticks.len() >= open.len() && line.trim_end() == ticks => fence = None,
            Some(_) => {}
            None if ticks.len() >= 3 => fence = Some(ticks),
            None => {
                folds = (folds + line.matches("<details").count())
                    .saturating_sub(line.matches("</details>").count())
            }
        }
        kept.extend([line, "\n"]);
    }
    kept.extend(fence.into_iter().flat_map(|fence| [fence, "\n"]));
    kept + &END_OF_FOLD.repeat(folds)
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
    fn a_cut_closes_the_code_and_the_fold_that_it_falls_in() {
        let markdown =
            format!("Top\n<details>\n\n````\n```\n<details>\n{}````\n</details>", "log\n".repeat(99));
        let kept = cut(&markdown, 100);
        assert!(kept.len() <= 100 && kept.starts_with("Top\n"), "{kept}");
        assert!(kept.ends_with("log\n````\n\n</details>\n"), "{kept}");
    }

    #[test]
    fn one_long_line_is_cut_between_characters() {
        for bytes in 100..104 {
            let kept = cut(&"🐤".repeat(99), bytes);
            assert!((90..=bytes).contains(&kept.len()), "{kept}");
        }
    }

    #[test]
    fn a_description_is_one_short_line() {
        assert_eq!(description("🔴 Regression.\nsteady → 1 s"), "Regression. steady → 1 s");
        assert_eq!(description(&"é".repeat(140)), "é".repeat(140));
        assert_eq!(description(&"é".repeat(141)), "é".repeat(139) + "…");
    }
}
