//! What is being measured and how long it will take, on standard error.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use infercanary_model::{Event, Outcome, Pattern, answers::Question, run::Run};
use infercanary_probe::Probe;

use crate::process::say;

/// A bar for the run in progress on a terminal, and a line for each run in a log.
pub struct Progress {
    round: Duration,
    /// The time that the planned runs still need.
    traffic_left: Duration,
    /// The servers that are still to be started, and how long the last one took.
    starts: (u32, Duration),
    /// "at least" where a closed loop adds a time that only the server decides.
    about: &'static str,
    /// The rounds that may follow the planned ones, if those do not decide.
    spare: u32,
}

impl Progress {
    /// For `rounds` rounds of these patterns.
    pub fn new(patterns: &[Pattern], rounds: usize) -> Self {
        let round = patterns.iter().filter_map(Pattern::duration).sum();
        let about =
            if patterns.iter().all(|pattern| pattern.duration().is_some()) { "about" } else { "at least" };
        let mut progress =
            Self { round, traffic_left: Duration::ZERO, starts: (0, Duration::ZERO), about, spare: 0 };
        progress.plan(rounds, 0);
        progress
    }

    /// So many rounds are left, each with a start of its server if servers are started.
    pub fn plan(&mut self, rounds: usize, spare: u32) {
        self.spare = spare;
        self.starts.0 = u32::try_from(rounds).unwrap_or(u32::MAX);
        self.traffic_left = self.round.saturating_mul(self.starts.0);
    }

    /// A round's server took this long to start.
    pub fn started(&mut self, took: Duration) {
        self.starts = (self.starts.0.saturating_sub(1), took);
    }

    fn left(&self) -> Duration {
        self.traffic_left.saturating_add(self.starts.1.saturating_mul(self.starts.0))
    }

    fn at_most(&self, left: Duration) -> String {
        let most = left.saturating_add((self.round + self.starts.1).saturating_mul(self.spare));
        if self.spare == 0 { String::new() } else { format!(", at most {}", HumanDuration(most)) }
    }

    /// Measures and shows one run, against a target that has passed [`Probe::check`].
    pub async fn run(&mut self, title: &str, probe: &mut Probe, pattern: &Pattern, seed: u32) -> Result<Run> {
        // A server that has failed since the check is a result, which the run will show.
        if let Err(error) = probe.prepare(pattern.timeout, &mut |_| {}).await {
            tracing::warn!("{error}");
        }
        let run = probe.run(pattern, seed, &mut self.start(title, pattern)).await?;
        if let Some(reason) = run.summary.invalid_reason {
            tracing::warn!("{title}, {}: the run is invalid ({reason}). {}", pattern.name, reason.help());
        }
        Ok(run)
    }

    /// Checks a target's answers.
    pub async fn answers(title: &str, probe: &mut Probe, questions: &[Question]) -> Result<Run> {
        say(format_args!("{title}, answers"));
        Ok(probe.answers(questions, &mut |_| {}).await?.into())
    }

    /// Announces a run, and gives what follows its events.
    fn start(&mut self, title: &str, pattern: &Pattern) -> impl FnMut(Event<'_>) + Send + use<> {
        let about = self.about;
        let left = if self.left().is_zero() {
            String::new()
        } else {
            format!(", {about} {} left{}", HumanDuration(self.left()), self.at_most(self.left()))
        };
        let title = format!("{title}, {}", pattern.name);
        self.traffic_left = self.traffic_left.saturating_sub(pattern.duration().unwrap_or_default());
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(pattern.requests() as u64)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        if bar.is_hidden() {
            say(format_args!("{title}{left}"));
        }
        pattern.sources().iter().for_each(|source| say(format_args!("{title}: {source}")));
        bar.set_prefix(title);
        let (ends, after) = (Instant::now() + pattern.duration().unwrap_or_default(), self.left());
        let (mut unserved, at_most) = (0, self.at_most(after + pattern.duration().unwrap_or_default()));
        move |event| match event {
            Event::Ended(_, attempt) if !bar.is_hidden() => {
                unserved += u64::from(attempt.ending.outcome() != Outcome::Ok);
                bar.inc(1);
            }
            Event::Read(_) if !bar.is_hidden() => {
                let left = (after + ends.saturating_duration_since(Instant::now())).max(bar.eta());
                bar.set_message(format!(
                    "{unserved} unserved, {about} {} left{at_most}",
                    HumanDuration(left)
                ));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use infercanary_model::builtin::{self, Size};

    use super::*;

    #[test]
    fn the_time_left_counts_the_starts_that_are_to_come() {
        let mut progress = Progress::new(&builtin::all(Size::Gentle), 6);
        progress.started(Duration::from_secs(100));
        assert_eq!(progress.left().as_secs(), 6 * 240 + 5 * 100);
        progress.plan(2, 10);
        assert_eq!(progress.at_most(progress.left()), ", at most 68 minutes");
        assert_eq!(progress.left().as_secs(), 2 * 240 + 2 * 100);
    }
}
