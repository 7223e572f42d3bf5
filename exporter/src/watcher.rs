//! Sends a target its heartbeats, beside whatever its worker does.

use std::sync::Arc;

use futures_util::{StreamExt, stream::FuturesUnordered};
use infercanary_model::Attempt;
use infercanary_probe::Heartbeat;
use tokio::time::{MissedTickBehavior, interval_at};

use crate::{
    heartbeat::{Beat, Pulse, TIMEOUT},
    now,
    state::Entry,
};

/// What a request for one token or for the list of models came to.
enum Ended {
    Completion(u32, Attempt),
    Listing(Result<(), Attempt>),
}

/// Never returns. A request that hangs does not delay the next.
pub(crate) async fn watch(entry: Arc<Entry>, heartbeat: Heartbeat, phase: f64) {
    let Some(plan) = entry.plan.heartbeat else { return std::future::pending().await };
    let mut ticks =
        interval_at(tokio::time::Instant::now() + plan.interval.mul_f64(1.0 + phase), plan.interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut pulse, mut in_flight) = (Pulse::new(plan.tokens_per_second), FuturesUnordered::new());
    let ask = async |booked: Option<u32>| match booked {
        Some(tokens) => Ended::Completion(tokens, Box::pin(heartbeat.complete(TIMEOUT)).await),
        None => Ended::Listing(Box::pin(heartbeat.list()).await),
    };
    let mut was_up = true;
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                // A gate's baseline must have no other traffic while nothing is wrong.
                if !(entry.plan.target.dedicated && entry.update(|status| status.own.all_is_served(now()))) {
                    in_flight.push(ask(pulse.book(now())));
                }
            }
            Some(ended) = in_flight.next() => record(&entry, &mut pulse, &ended, &mut was_up),
        }
    }
}

fn record(entry: &Entry, pulse: &mut Pulse, ended: &Ended, was_up: &mut bool) {
    let own = entry.update(|status| status.own);
    let (beat, attempt) = match ended {
        Ended::Completion(booked, attempt) => (pulse.completed(now(), *booked, attempt, own), Some(attempt)),
        Ended::Listing(result) => (pulse.listed(now(), result, own), result.as_ref().err()),
    };
    let Some(beat) = beat else { return };
    entry.heartbeats.add(beat, 1);
    attempt
        .and_then(|attempt| attempt.ending.reply())
        .into_iter()
        .for_each(|reply| entry.count_setup(reply.usage));
    let Some(is_up) = pulse.is_up().filter(|_| beat != Beat::Shed) else { return };
    entry.update(|status| status.has_pulse = Some(is_up));
    let name = &entry.plan.target.name;
    match (std::mem::replace(was_up, is_up), is_up, attempt) {
        (true, false, Some(attempt)) => tracing::error!("{name}: its heartbeats fail: {}", attempt.detail),
        (false, true, _) => tracing::info!("{name}: its heartbeats are answered again"),
        _ => {}
    }
}
