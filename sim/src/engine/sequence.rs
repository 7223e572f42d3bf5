//! One accepted request: its fate, drawn on arrival, and its progress.

use std::time::Duration;

use super::{Event, Finish, Stats, kv::Lease};
use crate::{Faults, StallPoint};

/// How a reply will go.
#[derive(Debug)]
pub(super) struct Fate {
    /// Events in all, with a final error.
    events: u32,
    finish: Finish,
    network_delay: Duration,
    stall: Duration,
    /// Events that come before the stall.
    stall_after: u32,
}

impl Fate {
    pub fn new(faults: &Faults, asked: u32, stalls: bool, fails: bool) -> Self {
        let length = asked.min(faults.max_reply_tokens.unwrap_or(asked));
        let (events, finish) = match (fails, length < asked) {
            (true, _) => (length / 2 + 1, Finish::Error),
            (false, true) => (length, Finish::Stop),
            (false, false) => (length, Finish::Length),
        };
        Self {
            events,
            finish,
            network_delay: faults.network_delay,
            stall: faults.request_stall * u32::from(stalls),
            stall_after: match faults.request_stall_at {
                StallPoint::FirstToken => 0,
                StallPoint::MidReply => length / 2,
            },
        }
    }
}

#[derive(Debug)]
pub(super) struct Sequence {
    pub id: u64,
    pub lease: Lease,
    pub fate: Fate,
    pub prompt: u32,
    pub generated: u32,
    /// Tokens whose keys and values are in the cache. Preemption takes it back to zero.
    pub computed: u32,
    pub cached: u32,
    pub arrived: Duration,
    /// When the scheduler can first see it.
    pub queued: Duration,
    pub first_step: Option<Duration>,
    pub first_token: Duration,
    pub last_token: Duration,
}

impl Sequence {
    /// The tokens to compute before the next one can be sampled.
    pub fn pending(&self) -> u32 {
        self.prompt + self.generated - self.computed
    }

    /// Samples the next token, in the step that ends at `now`.
    pub fn emit(&mut self, now: Duration, stats: &mut Stats) -> Event {
        let fate = &self.fate;
        let finish = (self.generated + 1 == fate.events).then_some(fate.finish);
        let mut at = now + fate.network_delay;
        if self.generated >= fate.stall_after {
            at += fate.stall;
        }
        if finish != Some(Finish::Error) {
            self.count_token(now, stats);
        }
        match finish {
            None => {}
            Some(Finish::Error) => stats.finished_error += 1,
            Some(Finish::Length) => stats.finished_length += 1,
            Some(Finish::Stop) => stats.finished_stop += 1,
        }
        if let (Some(Finish::Length | Finish::Stop), Some(first_step)) = (finish, self.first_step) {
            stats.e2e.observe(now - self.arrived);
            stats.queue_time.observe(first_step - self.queued);
            stats.prefill_time.observe(self.first_token - first_step);
            stats.decode_time.observe(now - self.first_token);
        }
        Event { id: self.id, at, tokens: self.generated, cached_tokens: self.cached, finish }
    }

    fn count_token(&mut self, now: Duration, stats: &mut Stats) {
        if self.generated == 0 {
            self.first_token = now;
            stats.prompt_tokens += u64::from(self.prompt);
            stats.ttft.observe(now - self.arrived);
        } else {
            stats.inter_token.observe(now - self.last_token);
        }
        self.last_token = now;
        self.generated += 1;
        stats.generation_tokens += 1;
    }
}
