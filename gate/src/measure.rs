//! The one loop that measures until the judge can decide.

use std::{ops::ControlFlow, time::Duration};

use anyhow::Result;
use infercanary_judge::{FEWEST_PAIRS, Note, Stop, Verdict};
use infercanary_model::config::Gate;

#[expect(async_fn_in_trait, reason = "the gate runs on one thread")]
pub trait Pairs {
    /// What the judge makes of the runs so far. Out of time, it gives its last word.
    fn verdict(&self, out_of_time: bool) -> Result<Verdict>;
    /// How long measuring would have taken after one more pair.
    fn time_with_next_pair(&self) -> Duration;
    /// Measures a pair, of about `to_go` that are still needed, and says whether it has or has only waited.
    /// Where none can be had, it gives the last verdict.
    async fn add_pair(&mut self, to_go: usize) -> Result<ControlFlow<Verdict, bool>>;
}

/// Adds pairs until more cannot help, or the gate's limits are reached.
pub async fn until_decided(pairs: &mut impl Pairs, gate: &Gate) -> Result<Verdict> {
    let mut measured = 0;
    loop {
        let verdict = pairs.verdict(false)?;
        // Each command adds a pair to those that are stored, so that running it again is never a new draw.
        if measured > 0 && (measured >= gate.max_pairs || !verdict.more_pairs_could_help()) {
            return Ok(stopped(verdict, Stop::MaxPairs));
        }
        if measured >= FEWEST_PAIRS && verdict.pairs == 0 {
            return Ok(stopped(verdict, Stop::NoValidPair));
        }
        if measured > 0 && pairs.time_with_next_pair() > gate.time_limit {
            let mut verdict = pairs.verdict(true)?;
            verdict.notes.push(Note::Stopped(Stop::TimeLimit));
            return Ok(verdict);
        }
        let wanted = verdict.more_pairs.unwrap_or(1);
        match pairs.add_pair(wanted.clamp(1, gate.max_pairs - measured)).await? {
            ControlFlow::Break(verdict) => return Ok(verdict),
            ControlFlow::Continue(added) => measured += usize::from(added),
        }
    }
}

/// The verdict of a command that measures no further. Where more pairs could help, it says why.
pub(crate) fn stopped(mut verdict: Verdict, why: Stop) -> Verdict {
    verdict.notes.extend(verdict.more_pairs_could_help().then_some(Note::Stopped(why)));
    verdict
}
