//! Other people's traffic on a shared server, and what they experience.

use std::time::Duration;

use infercanary_model::{Ending, Histogram, Planned};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::Exp1;

/// Poisson arrivals of requests with 512 prompt and 128 output tokens.
pub struct Users {
    /// Their TTFT so far, with unserved requests at the timeout.
    pub ttft: Histogram,
    /// Their end-to-end latency so far, likewise.
    pub e2e: Histogram,
    rate: f64,
    next: Option<Duration>,
    random: Xoshiro256PlusPlus,
}

impl Users {
    pub(super) const TIMEOUT: Duration = Duration::from_secs(600);

    pub(super) fn new(seed: u64) -> Self {
        let random = Xoshiro256PlusPlus::seed_from_u64(!seed);
        Self { ttft: Histogram::default(), e2e: Histogram::default(), rate: 0.0, next: None, random }
    }

    /// Sets their requests per second, from now on. It starts at 0.
    pub fn set_rate(&mut self, rate: f64) {
        (self.rate, self.next) = (rate, None);
    }

    pub(super) fn next_arrival(&mut self, now: Duration) -> Duration {
        *self.next.get_or_insert_with(|| {
            let wait = self.random.sample::<f64, _>(Exp1) / self.rate;
            now.saturating_add(Duration::try_from_secs_f64(wait).unwrap_or(Duration::MAX))
        })
    }

    pub(super) fn arrive(&mut self) -> Planned {
        self.next = None;
        Planned { prompt_tokens: 512, output_tokens: 128, ..Planned::default() }
    }

    pub(super) fn record(&mut self, ending: &Ending) {
        self.ttft.record(ending.reply().map_or(Self::TIMEOUT, |reply| reply.ttft));
        self.e2e.record(ending.reply().map_or(Self::TIMEOUT, |reply| reply.e2e));
    }
}
