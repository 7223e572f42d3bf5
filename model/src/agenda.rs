//! The order in which arrivals and the later turns of conversations fall due.

use std::{collections::BTreeMap, time::Duration};

use crate::Planned;

/// Holds a schedule's next arrival and each waiting turn, with the request that is ready for it.
pub struct Agenda<Request> {
    /// By their time, and by a count that keeps equal times in order.
    waiting: BTreeMap<(Duration, u64), Option<(Planned, Request)>>,
    added: u64,
    needs_arrival: bool,
}

impl<Request> Default for Agenda<Request> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), added: 0, needs_arrival: true }
    }
}

impl<Request> Agenda<Request> {
    /// Takes in the schedule's next arrival, if the one before it has gone. The schedule's end is due at once.
    pub fn fill(&mut self, next: impl FnOnce() -> Option<(Planned, Request)>) {
        if std::mem::take(&mut self.needs_arrival) {
            self.add(next());
        }
    }

    pub fn add_turn(&mut self, turn: Planned, request: Request) {
        self.add(Some((turn, request)));
    }

    fn add(&mut self, entry: Option<(Planned, Request)>) {
        self.added += 1;
        self.waiting
            .insert((entry.as_ref().map_or(Duration::ZERO, |(planned, _)| planned.at), self.added), entry);
    }

    /// When [`Self::take`] is next to be called, from the start of the run.
    pub fn next_due(&self) -> Option<Duration> {
        self.waiting.keys().next().map(|(at, _)| *at)
    }

    /// The request that is due, or None once for the end of the schedule.
    pub fn take(&mut self) -> Option<(Planned, Request)> {
        let entry = self.waiting.pop_first()?.1?;
        self.needs_arrival |= entry.0.history_tokens.is_none();
        Some(entry)
    }
}
