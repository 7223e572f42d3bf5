//! The levels of the sequential test, and what an interval decides.
//!
//! After each pair, a measure is worse if a one-sided test says so, and clear if the upper end of its 98%
//! interval is under its margin. The levels for "worse" are a Haybittle-Peto boundary: strict while more
//! pairs can follow, and the interval's own at the last.

use crate::Status;

/// The one-sided level of the interval that is shown, and that must lie under the margin.
pub(crate) const INTERVAL_LEVEL: f64 = 0.01;
/// The one-sided level for calling a measure worse before the last pair.
const INTERIM_LEVEL: f64 = 0.003;
/// At the last pair, ruling out this many margins is enough.
const LAST_MARGINS: f64 = 2.0;

/// One look at the pairs so far.
#[derive(Clone, Copy)]
pub(crate) struct Look {
    /// No more pairs will follow.
    pub last: bool,
    /// How many measures share the level with this one.
    pub among: usize,
}

impl Look {
    /// The one-sided level at which a measure is worse, with Bonferroni's correction.
    pub(crate) fn level(self) -> f64 {
        (if self.last { INTERVAL_LEVEL } else { INTERIM_LEVEL }) / self.among as f64
    }
}

/// A change with its interval and its limits, on a scale where positive is worse.
#[derive(Clone, Copy)]
pub(crate) struct Interval {
    pub change: f64,
    pub low: f64,
    pub high: f64,
    /// It is above zero at the look's level.
    pub significant: bool,
    pub tolerance: f64,
    pub margin: f64,
    /// The part of the interval's width that no number of pairs removes. A pass cannot be asked to.
    pub irreducible: f64,
    /// Nothing widens the margin.
    pub firm: bool,
}

impl Interval {
    pub(crate) fn status(self, look: Look) -> Status {
        let margins =
            if look.last && self.change < self.margin + self.irreducible { LAST_MARGINS } else { 1.0 };
        let limit = if self.firm { self.margin } else { margins * self.margin + self.irreducible };
        match () {
            () if self.significant && self.change > self.tolerance => Status::Worse,
            () if self.high < 0.0 && self.change < -self.tolerance => Status::Better,
            () if self.high < limit => Status::Clear,
            () => Status::Open,
        }
    }
}
