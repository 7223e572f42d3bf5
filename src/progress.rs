//! What is being measured and how long it will take, on standard error.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use infercanary_model::{Event, Load, Outcome, Pattern, run::Run};
use infercanary_probe::Probe;

use crate::process::say;

/// A bar for the run in progress on a terminal, and a line for each run in a log.
pub struct Progress {
    /// The time that the planned runs still need.
    left: Duration,
    /// "at least" where a closed loop adds a time that only the server decides.
    about: &'static str,
}

impl Progress {
    /// For `rounds` rounds of these patterns.
    pub fn new(patterns: &[Pattern], rounds: usize) -> Self {
        let round: Duration = patterns.iter().filter_map(Pattern::duration).sum();
        let about =
            if patterns.iter().all(|pattern| pattern.duration().is_some()) { "about" } else { "at least" };
        Self { left: round.saturating_mul(u32::try_from(rounds).unwrap_or(u32::MAX)), about }
    }

    /// Measures and shows one run, against a target that has passed [`Probe::check`].
    pub async fn run(&mut self, title: &str, probe: &mut Probe, pattern: &Pattern, seed: u32) -> Result<Run> {
        // A server that has failed since the check is a result, which the run will show.
        if let Err(error) = probe.prepare(pattern.timeout, &mut |_| {}).await {
            tracing::warn!("{error}");
        }
        Ok(probe.run(pattern, seed, &mut self.start(title, pattern)).await?)
    }

    /// Announces a run, and gives what follows its events.
    fn start(&mut self, title: &str, pattern: &Pattern) -> impl FnMut(Event<'_>) + Send + use<> {
        let about = self.about;
        let left = if self.left.is_zero() {
            String::new()
        } else {
            format!(", {about} {} left", HumanDuration(self.left))
        };
        let title = format!("{title}, {}", pattern.name);
        self.left = self.left.saturating_sub(pattern.duration().unwrap_or_default());
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(pattern.requests() as u64)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        if bar.is_hidden() {
            say(format_args!("{title}{left}"));
        }
        if let Load::Trace(trace) = &pattern.load {
            say(format_args!("{title}: {}", trace.account()));
        }
        bar.set_prefix(title);
        let (ends, after) = (Instant::now() + pattern.duration().unwrap_or_default(), self.left);
        let mut unserved = 0;
        move |event| match event {
            Event::Ended(_, attempt) if !bar.is_hidden() => {
                unserved += u64::from(attempt.ending.outcome() != Outcome::Ok);
                bar.inc(1);
            }
            Event::Read(_) if !bar.is_hidden() => {
                let left = (after + ends.saturating_duration_since(Instant::now())).max(bar.eta());
                bar.set_message(format!("{unserved} unserved, {about} {} left", HumanDuration(left)));
            }
            _ => {}
        }
    }
}
