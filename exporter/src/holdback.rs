//! When a canary must leave a shared server to its users.
//!
//! A queue is too late a signal: at a high sequence limit the harm comes from larger batches, long
//! before anything waits. So the main signal is how many requests of others the server holds.

use std::time::Duration;

use infercanary_model::{Admission, Attempt, Ending, Reason, ServerReading, statistics::total};

/// Readings are averaged over about this long, so that one cluster of arrivals is not "busy".
const SMOOTHING: Duration = Duration::from_secs(10);
/// The most that one reading counts, however long ago the last one was.
const MOST_WEIGHT: f64 = 0.7;
/// How long the canary holds back after the last sign of a busy server.
const PAUSE: Duration = Duration::from_secs(60);
/// The least time between the requests of a trickle. Any slower, and an hour holds too few for a p95.
const TRICKLE: Duration = Duration::from_secs(2);
/// The same on a full server, where each request of ours displaces a user's.
const SLOW_TRICKLE: Duration = Duration::from_secs(10);
/// The weight of the latest reply in their usual time.
const REPLY_WEIGHT: f64 = 0.2;
/// How long a server counts as full after it made anyone wait or shed a request. Queues come and go.
const FULL_FOR: Duration = Duration::from_secs(300);

/// Decides which due requests are sent. Times count from any one moment.
#[derive(Clone, Debug, Default)]
pub struct HoldBack {
    busy_at: f64,
    others: f64,
    queue: f64,
    read_at: Option<Duration>,
    busy_until: Duration,
    full_until: Duration,
    /// When the latest request or conversation went out, and its turns.
    sent: Option<(Duration, u32)>,
    /// What a served request usually takes, in seconds.
    reply_time: f64,
}

impl HoldBack {
    /// A replica is busy while it holds `busy_at` requests of others.
    pub fn new(busy_at: f64) -> Self {
        Self { busy_at, ..Self::default() }
    }
}

impl Admission for HoldBack {
    fn observe(&mut self, now: Duration, reading: &ServerReading, ours: u32) {
        let Some(running) = total(reading.values().map(|sample| sample.running)) else { return };
        let waiting = total(reading.values().map(|sample| sample.waiting)).unwrap_or(0.0);
        let others = (running + waiting - f64::from(ours)).max(0.0);
        let elapsed = self.read_at.replace(now).map_or(Duration::MAX, |before| now.saturating_sub(before));
        let weight = (1.0 - (-elapsed.div_duration_f64(SMOOTHING)).exp()).min(MOST_WEIGHT);
        let replicas = reading.len() as f64;
        self.others += weight * (others / replicas - self.others);
        // A queue counts only as far as others can be in it: one of our own making harms nobody.
        self.queue += weight * (waiting.min(others) / replicas - self.queue);
        if self.others >= self.busy_at || self.queue >= 1.0 {
            self.busy_until = now + PAUSE;
        }
        if waiting.min(others) >= 1.0 {
            self.full_until = now + FULL_FOR;
        }
    }

    fn ended(&mut self, now: Duration, attempt: &Attempt, in_burst: bool) {
        match &attempt.ending {
            Ending::Ok(reply) => {
                self.reply_time += REPLY_WEIGHT * (reply.e2e.as_secs_f64() - self.reply_time)
            }
            ending if *ending == Ending::Error(Reason::RateLimited) || (in_burst && attempt.was_shed()) => {
                (self.busy_until, self.full_until) = (now + PAUSE, now + FULL_FOR);
            }
            _ => {}
        }
    }

    /// Lets the first request of a new run through, so that every run measures something.
    fn start_run(&mut self) {
        self.sent = None;
    }

    /// A trickle has about one request in flight. It goes by what replies usually take, so a hung one does not stop it.
    fn allows(&mut self, now: Duration, turns: u32) -> bool {
        let least = if now < self.full_until { SLOW_TRICKLE } else { TRICKLE };
        let spacing = least.max(Duration::from_secs_f64(self.reply_time));
        let allowed =
            now >= self.busy_until || self.sent.is_none_or(|(at, turns)| now >= at + spacing * turns);
        if allowed {
            self.sent = Some((now, turns));
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use infercanary_model::ServerSample;

    use super::*;

    /// How many of a request a second are sent in 20 seconds.
    fn sent(mut hold_back: HoldBack, turns: u32) -> usize {
        (0..20).filter(|second| hold_back.allows(Duration::from_secs(*second), turns)).count()
    }

    #[test]
    fn the_trickle_is_slower_while_users_wait_for_slow_replies_and_for_conversations() {
        for (running, waiting, reply_time, turns, expected) in [
            (5.0, 0.0, 0.0, 1, 20),
            (30.0, 0.0, 0.0, 1, 10),
            (30.0, 0.0, 5.0, 1, 4),
            (30.0, 0.0, 0.0, 5, 2),
            (5.0, 3.0, 0.0, 1, 2),
            (30.0, 1.0, 0.0, 1, 2),
        ] {
            let mut hold_back = HoldBack { reply_time, ..HoldBack::new(12.0) };
            let sample =
                ServerSample { running: Some(running), waiting: Some(waiting), ..Default::default() };
            hold_back.observe(Duration::ZERO, &[(String::new(), sample)].into(), 0);
            assert_eq!(sent(hold_back, turns), expected, "{running} running, {waiting} waiting");
        }
    }

    #[test]
    fn shedding_under_a_burst_holds_back_and_other_errors_do_not() {
        for (status, in_burst, expected) in
            [(429, false, 2), (503, true, 2), (503, false, 20), (502, true, 20)]
        {
            let mut hold_back = HoldBack::new(12.0);
            let attempt = Attempt {
                ending: Ending::Error(Reason::of_status(status)),
                status: Some(status),
                ..Attempt::default()
            };
            hold_back.ended(Duration::ZERO, &attempt, in_burst);
            assert_eq!(sent(hold_back, 1), expected, "{status}");
        }
    }
}
