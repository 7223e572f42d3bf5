//! A cap on the tokens of any 24 hours.

use std::time::Duration;

pub(crate) const DAY: Duration = Duration::from_secs(86_400);
/// The share of a day's tokens that may be spent at once. The rest is spread over the day, so that
/// a tight budget makes rounds rarer and does not leave the target unwatched until tomorrow.
const BURST: f64 = 0.1;

/// A token bucket. Times count from any one moment.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Budget {
    /// What has been spent and not yet earned back, as of `at`.
    owed: f64,
    at: Duration,
}

impl Budget {
    /// Books a round that is wanted `now`, and says how long it must wait. It is at most `daily` tokens.
    pub(crate) fn book(&mut self, now: Duration, tokens: u64, daily: u64) -> Duration {
        let (tokens, daily) = (tokens as f64, daily as f64);
        let burst = (daily * BURST).max(tokens);
        let per_second = (daily - burst).max(1.0) / DAY.as_secs_f64();
        let owed = (self.owed - per_second * now.saturating_sub(self.at).as_secs_f64()).max(0.0) + tokens;
        let wait = Duration::from_secs_f64(((owed - burst) / per_second).clamp(0.0, DAY.as_secs_f64()));
        (self.owed, self.at) = (owed.min(burst), now + wait);
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_day_holds_more_than_the_budget_and_no_round_waits_for_tomorrow_needlessly() {
        for tokens in [1_000, 30_000, 250_000, 600_000, 1_000_000] {
            let (mut budget, mut now, mut starts) = (Budget::default(), Duration::ZERO, Vec::new());
            while now < DAY * 4 {
                let wait = budget.book(now, tokens, 1_000_000);
                assert!(tokens > 30_000 || wait < DAY / 24);
                starts.push(now + wait);
                now += wait + Duration::from_secs(1);
            }
            let in_day =
                |from: &Duration| starts.iter().filter(|start| (*from..*from + DAY).contains(start)).count();
            let most = starts.iter().map(in_day).max().unwrap() as u64 * tokens;
            assert!((600_000..=1_000_000).contains(&most), "{most} in a day, in rounds of {tokens}");
        }
    }
}
