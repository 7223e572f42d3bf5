//! Turns the events of a run into live series.

use std::time::Instant;

use infercanary_model::{Ending, Event};

use crate::{live::LivePattern, lock, now, state::Entry};

pub(super) fn observe(entry: &Entry, live: Option<&LivePattern>, event: Event<'_>) {
    match (event, live) {
        (Event::Ended(shape, attempt), Some(live)) => {
            live.record(shape, attempt);
            entry.update(|status| match attempt.ending {
                Ending::Ok(_) => status.own.served_at = Some(now()),
                Ending::Dropped => {}
                _ if live.is_burst && (attempt.was_shed() || attempt.ending == Ending::Timeout) => {}
                _ => status.own.failed_at = Some(now()),
            });
        }
        (Event::InFlight(requests), Some(live)) => {
            live.set_in_flight(requests);
            entry.update(|status| {
                status.own.in_flight = requests;
                status.own.burst_at = live.is_burst.then(now).or(status.own.burst_at);
            });
        }
        (Event::HeldBack, Some(live)) => drop(live.held_back.inc()),
        (Event::Read((server, gpus)), _) => {
            let admitted = lock(&entry.devices).admit(gpus, Instant::now());
            entry.update(|status| (status.server, status.gpus) = (server.clone(), admitted));
        }
        (Event::Setup(usage), _) => entry.count_setup(usage),
        (_, None) => {}
    }
}
