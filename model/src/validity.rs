//! Whether a run's timings are the server's, and not the client's own.

use std::time::Duration;

use crate::{Attempt, Ending, Histogram, Invalid, Reason};

/// From this share of distorted requests on, the client's own delays could be a run's p99.
const MOST_DISTORTED: f64 = 0.01;

/// The client's lateness over one run. Times count from the run's start.
#[derive(Default)]
pub(crate) struct Lateness {
    max_lag: Duration,
    lags: Histogram,
    distorted: u64,
    ran_out: bool,
    awake: Duration,
    /// When the client last came out of a stall. Requests due before then are distorted.
    stalled_until: Duration,
}

impl Lateness {
    pub(crate) fn new(max_lag: Duration) -> Self {
        Self { max_lag, ..Self::default() }
    }

    /// A client that misses a beat by `max_lag` was not reading its streams either.
    pub(crate) fn awake(&mut self, now: Duration, beat: Duration) {
        if now - std::mem::replace(&mut self.awake, now) > beat + self.max_lag {
            self.stalled_until = now;
        }
    }

    /// Marks a request that was `due` as distorted if the client delayed or broke it.
    pub(crate) fn mark(&mut self, due: Duration, attempt: &mut Attempt) {
        let ran_out = attempt.ending == Ending::Error(Reason::Client);
        attempt.distorted = attempt.lag > self.max_lag || due < self.stalled_until || ran_out;
        if attempt.ending != Ending::Dropped {
            self.lags.record(attempt.lag);
            self.distorted += u64::from(attempt.distorted);
            self.ran_out |= ran_out;
        }
    }

    pub(crate) fn lag(&self, quantile: f64) -> Option<f64> {
        self.lags.quantile(quantile, 0, 0.0)
    }

    /// Why a run of this many offered requests is the client's fault.
    pub(crate) fn invalid(&self, offered: u64) -> Option<Invalid> {
        // A client that is always a little late never trips the limit for one request.
        let always_late = self.lags.count() >= 20 && self.lag(0.5) > Some(self.max_lag.as_secs_f64() / 10.0);
        let often_late = self.distorted > 0 && self.distorted as f64 >= MOST_DISTORTED * offered as f64;
        match () {
            () if self.ran_out && !always_late => Some(Invalid::ClientResources),
            () => (always_late || often_late).then_some(Invalid::ClientLate),
        }
    }
}
