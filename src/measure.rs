//! Rounds for a command.

use anyhow::Result;
use infercanary_model::{pattern::Pattern, run::Run};
use infercanary_probe::{Error, Probe};

use crate::progress::Progress;

/// Fails if the server is dead, refuses us or cannot fit a shape, so that no time is spent first.
pub async fn check(probe: &mut Probe, patterns: &[Pattern]) -> Result<(), Error> {
    probe.identify().await?;
    patterns.iter().try_for_each(|pattern| probe.check_fit(pattern))?;
    let timeout = patterns.iter().map(|pattern| pattern.timeout).max().unwrap_or_default();
    probe.prepare(timeout, &mut |_| {}).await
}

/// One round against a target that has passed [`check`]. Each run is handed over as it ends.
pub async fn round(
    probe: &mut Probe,
    patterns: &[Pattern],
    seed: u32,
    (progress, title): (&mut Progress, &str),
    mut finished: impl FnMut(Run) -> Result<()>,
) -> Result<()> {
    for pattern in patterns {
        // A server that has failed since the check is a result, which the run will show.
        if let Err(error) = probe.prepare(pattern.timeout, &mut |_| {}).await {
            tracing::warn!("{error}");
        }
        let run = probe.run(pattern, seed, &mut progress.start(title, pattern)).await?;
        finished(run)?;
    }
    Ok(())
}
