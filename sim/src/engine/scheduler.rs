//! Chooses each step's batch, by the rules of vLLM's V1 scheduler.

use std::{collections::VecDeque, time::Duration};

use super::{Event, Stats, kv::KvCache, sequence::Sequence};
use crate::Profile;

/// The size of a step.
#[derive(Debug, Default)]
pub(super) struct Batch {
    /// How many of the running requests take part, from the oldest.
    pub requests: usize,
    pub tokens: u32,
    /// The tokens that are prefilled, or recomputed after a preemption.
    pub prompt_tokens: u32,
}

impl Batch {
    /// Adds as much of a request as the budget allows, unless the cache has no room for that.
    fn add(&mut self, sequence: &mut Sequence, kv: &mut KvCache, budget: u32) -> bool {
        let chunk = sequence.pending().min(budget - self.tokens);
        if !kv.grow(&mut sequence.lease, sequence.computed + chunk) {
            return false;
        }
        if sequence.generated == 0 || sequence.pending() > 1 {
            self.prompt_tokens += chunk;
        }
        sequence.computed += chunk;
        self.tokens += chunk;
        self.requests += 1;
        true
    }
}

#[derive(Debug)]
pub(super) struct Scheduler {
    pub kv: KvCache,
    pub waiting: VecDeque<Sequence>,
    pub running: Vec<Sequence>,
}

impl Scheduler {
    /// Running requests go first; waiting ones get what is left of the budget, in order.
    pub fn schedule(&mut self, now: Duration, profile: &Profile, stats: &mut Stats) -> Batch {
        let budget = profile.max_num_batched_tokens;
        let mut batch = Batch::default();
        let mut preempted = false;
        while batch.tokens < budget
            && let Some(sequence) = self.running.get_mut(batch.requests)
        {
            if !batch.add(sequence, &mut self.kv, budget)
                && let Some(mut newest) = self.running.pop()
            {
                self.kv.release(&mut newest.lease, newest.computed);
                newest.computed = 0;
                self.waiting.push_front(newest);
                stats.preemptions += 1;
                preempted = true;
            }
        }
        while !preempted
            && batch.tokens < budget
            && self.running.len() < profile.max_num_seqs as usize
            && let Some(next) = self.waiting.front_mut()
            && next.queued <= now
            && let Some(cached) = self.kv.admit(&mut next.lease, next.prompt + next.generated)
        {
            if next.first_step.is_none() {
                next.first_step = Some(now);
                next.cached = cached;
                if profile.enable_prefix_caching {
                    stats.prefix_queries += u64::from(next.prompt);
                    stats.prefix_hits += u64::from(cached);
                }
            }
            next.computed = cached;
            let added = batch.add(next, &mut self.kv, budget);
            debug_assert!(added, "`admit` found room for the whole prompt");
            self.running.extend(self.waiting.pop_front());
        }
        batch
    }

    /// Samples a token for each request that has caught up, and lets the finished ones go.
    pub fn finish_step(&mut self, end: Duration, stats: &mut Stats, events: &mut Vec<Event>) {
        self.running.retain_mut(|sequence| {
            if sequence.pending() > 0 {
                return true;
            }
            let event = sequence.emit(end, stats);
            events.push(event);
            if event.finish.is_some() {
                self.kv.release(&mut sequence.lease, sequence.computed);
            }
            event.finish.is_none()
        });
    }

    /// Whether the request was here.
    pub fn remove(&mut self, id: u64) -> bool {
        if let Some(index) = self.running.iter().position(|sequence| sequence.id == id) {
            let mut sequence = self.running.remove(index);
            self.kv.release(&mut sequence.lease, sequence.computed);
            return true;
        }
        let index = self.waiting.iter().position(|sequence| sequence.id == id);
        index.and_then(|index| self.waiting.remove(index)).is_some()
    }

    /// Like vLLM's, the gauges miss the requests that arrived after the step began.
    pub fn update_gauges(&self, step_start: Duration, stats: &mut Stats) {
        stats.running = self.running.len();
        stats.waiting = self.waiting.partition_point(|next| next.queued <= step_start);
        stats.kv_usage = self.kv.usage();
    }
}
