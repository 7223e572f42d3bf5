//! When a command that measures has measured enough.

use std::{ops::ControlFlow, time::Duration};

use infercanary_model::config::Gate;

use super::FEWEST_PAIRS;
use crate::verdict::Verdict;

/// Why measuring stops when its time is up.
pub const OUT_OF_TIME: &str = "Measuring stopped at gate.time_limit.";

/// About how many more pairs to measure, or else the last verdict. The command has added `measured`
/// pairs, and with one more it would have run for `with_the_next`.
pub fn pairs_to_go(
    verdict: Verdict,
    gate: &Gate,
    measured: usize,
    with_the_next: Duration,
) -> ControlFlow<Verdict, usize> {
    // Each command adds a pair to those that are stored, so that running it again is never a new draw.
    if measured > 0 && (measured >= gate.max_pairs || !verdict.more_pairs_could_help()) {
        return ControlFlow::Break(stopped(verdict, "Measuring stopped at gate.max_pairs."));
    }
    if measured > 0 && with_the_next > gate.time_limit {
        return ControlFlow::Break(stopped(verdict, OUT_OF_TIME));
    }
    let wanted = verdict.more_pairs.unwrap_or(FEWEST_PAIRS.saturating_sub(verdict.pairs));
    ControlFlow::Continue(wanted.clamp(1, gate.max_pairs - measured))
}

/// The verdict of a command that measures no further. Where more pairs could help, it says `why`.
pub fn stopped(mut verdict: Verdict, why: &str) -> Verdict {
    verdict.notes.extend(verdict.more_pairs_could_help().then(|| why.into()));
    verdict
}
