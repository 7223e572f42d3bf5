//! Whether a target works, from a tiny request every few seconds. Nothing here reads a clock.

use std::time::Duration;

use infercanary_model::{Attempt, Ending, Reason};

/// A user who has no first token after this long has given up.
pub const TIMEOUT: Duration = Duration::from_secs(30);
/// What a heartbeat is taken to cost until a server has counted one.
const FIRST_GUESS: u32 = 64;
/// After this many failures in a row a target is down.
const DOWN_AFTER: u32 = 3;
/// A server is at work on our traffic if it has served some of it this recently.
const AT_WORK: Duration = Duration::from_secs(10);
/// A server is under suspicion for this long after it has failed a request.
const SUSPECT: Duration = Duration::from_secs(180);
/// A burst can use up a quota of requests or tokens a minute.
const QUOTA: Duration = Duration::from_secs(60);

/// What came of a heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Beat {
    Ok,
    /// The budget allowed only a request for the list of models, and that was answered.
    Listed,
    /// It was turned away while the canary's own burst had the server full.
    Shed,
    Timeout,
    Connect,
    Reset,
    RefusedKey,
    RateLimited,
    #[strum(serialize = "http_4xx")]
    Rejected,
    #[strum(serialize = "http_502")]
    BadGateway,
    #[strum(serialize = "http_503")]
    Unavailable,
    #[strum(serialize = "http_5xx")]
    Failed,
    StreamError,
    BadReply,
}

/// The canary's own traffic on a target.
#[derive(Clone, Copy, Debug, Default)]
pub struct OwnTraffic {
    pub in_flight: u32,
    /// When a request of a run was last served, and when a burst last had one in flight.
    pub served_at: Option<Duration>,
    pub burst_at: Option<Duration>,
    /// When a request last failed in a way that no burst excuses.
    pub failed_at: Option<Duration>,
}

impl OwnTraffic {
    pub fn all_is_served(self, now: Duration) -> bool {
        self.is_being_served(now) && self.failed_at.is_none_or(|failed| now >= failed + SUSPECT)
    }

    fn is_being_served(self, now: Duration) -> bool {
        self.served_at.is_some_and(|served| now < served + AT_WORK)
    }

    fn explains(self, now: Duration, attempt: &Attempt) -> bool {
        let burst_within = |time| self.burst_at.is_some_and(|burst| now < burst + time);
        match attempt.ending {
            Ending::Error(Reason::RateLimited) => burst_within(QUOTA),
            _ if attempt.was_shed() || attempt.ending == Ending::Timeout => {
                burst_within(AT_WORK) && self.in_flight > 1 && self.is_being_served(now)
            }
            _ => false,
        }
    }
}

/// One target's heartbeats. Times count from any one moment.
#[derive(Clone, Copy, Debug)]
pub struct Pulse {
    /// What the budget gives them. Without one, every heartbeat is a completion.
    tokens_per_second: Option<f64>,
    tokens_each: u32,
    /// When the tokens spent so far have been earned.
    paid_at: Duration,
    failures_in_a_row: u32,
    /// A hung server still lists its models, so only a completion undoes a completion's failure.
    completion_failed: bool,
}

impl Pulse {
    pub fn new(tokens_per_second: Option<f64>) -> Self {
        Self {
            tokens_per_second,
            tokens_each: FIRST_GUESS,
            paid_at: Duration::ZERO,
            failures_in_a_row: 0,
            completion_failed: false,
        }
    }

    fn time_to_earn(&self, tokens: u32) -> Duration {
        self.tokens_per_second
            .map_or(Duration::ZERO, |rate| Duration::from_secs_f64(f64::from(tokens) / rate.max(1e-6)))
    }

    /// Books the tokens of a completion, unless the budget leaves only a request that costs none.
    pub fn book(&mut self, now: Duration) -> Option<u32> {
        (now >= self.paid_at).then(|| {
            self.paid_at = now + self.time_to_earn(self.tokens_each);
            self.tokens_each
        })
    }

    /// Takes the end of a completion for which so many tokens were `booked`. None if the client is to blame.
    pub fn completed(
        &mut self,
        now: Duration,
        booked: u32,
        attempt: &Attempt,
        own: OwnTraffic,
    ) -> Option<Beat> {
        let spent = match &attempt.ending {
            Ending::Ok(reply) => {
                self.tokens_each = reply.usage.prompt_tokens.saturating_add(reply.usage.output_tokens);
                self.tokens_each
            }
            Ending::Timeout | Ending::Error(Reason::Stream | Reason::Incomplete | Reason::Empty) => booked,
            Ending::Error(_) | Ending::Dropped => 0,
        };
        self.paid_at = (self.paid_at + self.time_to_earn(spent)).saturating_sub(self.time_to_earn(booked));
        let beat = self.count(now, attempt, own)?;
        self.completion_failed = beat > Beat::Shed || (self.completion_failed && beat == Beat::Shed);
        Some(beat)
    }

    /// Takes the end of a request for the list of models.
    pub fn listed(&mut self, now: Duration, result: &Result<(), Attempt>, own: OwnTraffic) -> Option<Beat> {
        let Err(attempt) = result else {
            self.failures_in_a_row *= u32::from(self.completion_failed);
            return Some(Beat::Listed);
        };
        self.count(now, attempt, own)
    }

    fn count(&mut self, now: Duration, attempt: &Attempt, own: OwnTraffic) -> Option<Beat> {
        let beat = match (&attempt.ending, attempt.status) {
            (Ending::Dropped | Ending::Error(Reason::Client), _) => return None,
            _ if own.explains(now, attempt) => return Some(Beat::Shed),
            (Ending::Ok(_), _) => Beat::Ok,
            (Ending::Timeout, _) => Beat::Timeout,
            (_, Some(401 | 403)) => Beat::RefusedKey,
            (_, Some(502)) => Beat::BadGateway,
            (_, Some(503)) => Beat::Unavailable,
            (Ending::Error(Reason::Connect), _) => Beat::Connect,
            (Ending::Error(Reason::Reset), _) => Beat::Reset,
            (Ending::Error(Reason::RateLimited), _) => Beat::RateLimited,
            (Ending::Error(Reason::Rejected), _) => Beat::Rejected,
            (Ending::Error(Reason::Failed), _) => Beat::Failed,
            (Ending::Error(Reason::Stream), _) => Beat::StreamError,
            (Ending::Error(Reason::Incomplete | Reason::Empty | Reason::Malformed), _) => Beat::BadReply,
        };
        self.failures_in_a_row = if beat == Beat::Ok { 0 } else { self.failures_in_a_row.saturating_add(1) };
        Some(beat)
    }

    /// Whether the target works, unless it has only just begun to fail.
    pub fn is_up(&self) -> Option<bool> {
        match self.failures_in_a_row {
            0 => Some(true),
            1..DOWN_AFTER => None,
            _ => Some(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use infercanary_model::{Chunks, Usage};

    use super::*;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn served(tokens: u32) -> Attempt {
        let mut chunks = Chunks::default();
        chunks.push(at(1), true, None);
        let usage = Usage { prompt_tokens: tokens - 1, output_tokens: 1, cached_tokens: None };
        Attempt { ending: Ending::Ok(chunks.finish(usage, 0).unwrap()), ..Attempt::default() }
    }

    fn refused(status: u16) -> Attempt {
        Attempt {
            ending: Ending::Error(Reason::of_status(status)),
            status: Some(status),
            ..Attempt::default()
        }
    }

    #[test]
    fn completions_keep_to_their_budget_and_failures_that_cost_nothing_do_not_use_it() {
        let completions = |attempt: Attempt| {
            let mut pulse = Pulse::new(Some(1.0));
            let mut beat = |second| {
                let booked = pulse.book(at(second))?;
                pulse.completed(at(second), booked, &attempt, OwnTraffic::default())
            };
            (0..3000).step_by(3).filter_map(&mut beat).count()
        };
        assert_eq!(
            [completions(served(30)), completions(served(300)), completions(refused(502))],
            [100, 10, 1000]
        );
    }

    #[test]
    fn a_list_of_models_mends_only_its_own_failures() {
        let (mut pulse, own) = (Pulse::new(None), OwnTraffic::default());
        for _ in 0..3 {
            pulse.listed(at(0), &Err(refused(502)), own);
        }
        assert_eq!(pulse.is_up(), Some(false));
        pulse.listed(at(0), &Ok(()), own);
        assert_eq!(pulse.is_up(), Some(true));
        for _ in 0..3 {
            pulse.completed(at(0), 0, &Attempt { ending: Ending::Timeout, ..Attempt::default() }, own);
            pulse.listed(at(0), &Ok(()), own);
        }
        assert_eq!(pulse.is_up(), Some(false));
    }

    #[test]
    fn only_a_burst_that_is_being_served_excuses_shedding() {
        let burst =
            OwnTraffic { in_flight: 8, served_at: Some(at(100)), burst_at: Some(at(100)), failed_at: None };
        for (status, now, own, beat) in [
            (503, 101, burst, Beat::Shed),
            (503, 101, OwnTraffic { burst_at: None, ..burst }, Beat::Unavailable),
            (503, 101, OwnTraffic { served_at: Some(at(50)), ..burst }, Beat::Unavailable),
            (503, 101, OwnTraffic { in_flight: 1, ..burst }, Beat::Unavailable),
            (502, 101, burst, Beat::BadGateway),
            (429, 150, OwnTraffic { in_flight: 0, ..burst }, Beat::Shed),
            (429, 170, burst, Beat::RateLimited),
        ] {
            assert_eq!(Pulse::new(None).completed(at(now), 0, &refused(status), own), Some(beat), "{own:?}");
        }
    }
}
