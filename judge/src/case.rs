//! All that the judge is given.

use infercanary_model::{Summary, config::Config};

use crate::Missing;

/// A pattern needs this many pairs for a pass.
pub const FEWEST_PAIRS: usize = 3;
/// A source may leave out the rounds of a revision before its last so many: as many as a gate may measure.
pub const REVISION_ROUNDS: usize = 100;

/// One side of a comparison.
#[derive(Clone, Copy, Debug, Default)]
pub struct Side<'a> {
    /// The user's name for it: a file, a target or a profile.
    pub label: &'a str,
    /// The revision whose runs count. The default is that of the latest run.
    pub revision: Option<&'a str>,
    /// All that its source has, in any order and possibly twice.
    pub runs: &'a [Summary],
    /// Why those are not all of its runs. It bars a pass.
    pub missing: Option<&'a Missing>,
}

/// All that a verdict depends on.
#[derive(Clone, Copy, Debug)]
pub struct Case<'a> {
    pub baseline: Side<'a>,
    pub candidate: Side<'a>,
    /// More runs of unchanged code. They only teach the noise.
    pub history: &'a [Summary],
    /// Margins, objectives and limits.
    pub config: &'a Config,
    /// The patterns to judge, which both sides must have. Empty means all that either has.
    pub patterns: &'a [String],
    /// No more pairs will follow, though there may be fewer than `gate.max_pairs`.
    pub out_of_time: bool,
    /// The time in Unix seconds.
    pub now: f64,
}
