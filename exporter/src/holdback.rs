//! When a canary must leave a shared server to its users.
//!
//! A queue is too late a signal: at a high sequence limit the harm comes from larger batches, long
//! before anything waits. So the main signal is how many requests of others the server holds.

use std::time::Duration;

use infercanary_model::{Admission, ServerReading, statistics::total};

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
/// How long a server counts as full after it made anyone wait or answered 429. Queues come and go.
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
    sent_at: Option<Duration>,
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

    fn rate_limited(&mut self, now: Duration) {
        (self.busy_until, self.full_until) = (now + PAUSE, now + FULL_FOR);
    }

    /// Lets the first request of a new run through, so that every run measures something.
    fn start_run(&mut self) {
        self.sent_at = None;
    }

    fn allows(&mut self, now: Duration, in_flight: u32) -> bool {
        let spacing = if now < self.full_until { SLOW_TRICKLE } else { TRICKLE };
        let trickles = in_flight == 0 && self.sent_at.is_none_or(|sent| now >= sent + spacing);
        let allowed = now >= self.busy_until || trickles;
        if allowed {
            self.sent_at = Some(now);
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use infercanary_model::ServerSample;

    use super::*;

    #[test]
    fn the_trickle_is_one_request_at_a_time_and_slower_while_users_wait() {
        // Running, waiting, ours in flight, and how many of a request a second are sent in 20 seconds.
        for (running, waiting, in_flight, sent) in
            [(5.0, 0.0, 1, 20), (30.0, 0.0, 0, 10), (30.0, 0.0, 1, 0), (5.0, 3.0, 0, 2), (30.0, 1.0, 0, 2)]
        {
            let mut hold_back = HoldBack::new(12.0);
            let sample =
                ServerSample { running: Some(running), waiting: Some(waiting), ..Default::default() };
            hold_back.observe(Duration::ZERO, &[(String::new(), sample)].into(), in_flight);
            let allowed = (0..20).filter(|second| hold_back.allows(Duration::from_secs(*second), in_flight));
            assert_eq!(allowed.count(), sent, "{running} running, {waiting} waiting, {in_flight} ours");
        }
    }
}
