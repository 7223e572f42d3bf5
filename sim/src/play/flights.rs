//! Requests in flight on virtual time: what the HTTP client does for real ones.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use infercanary_model::{Attempt, Chunks, Ending, Planned, Reason, Usage};

use crate::{Engine, Event, Finish, Prefix, Request};

#[derive(Clone, Copy)]
pub(super) enum Sender {
    Canary { run: u64 },
    User,
}

struct Flight {
    sender: Sender,
    planned: Planned,
    prompt_tokens: u32,
    sent: Duration,
    ends: Duration,
    chunks: Chunks,
    /// Of a refusal.
    status: Option<u16>,
    /// What it comes to at `ends`, unless a later event says better.
    ending: Ending,
}

#[derive(Default)]
pub(super) struct Flights {
    /// By the id that the engine knows them under. Ids are reused.
    flights: Vec<Option<Flight>>,
    free: Vec<usize>,
    /// Holds stale entries too: the timeouts of requests that ended sooner.
    ends: BinaryHeap<Reverse<(Duration, usize)>>,
}

impl Flights {
    pub(super) fn send(
        &mut self,
        engine: &mut Engine,
        now: Duration,
        sender: Sender,
        (planned, prompt_tokens): (Planned, u32),
        timeout: Duration,
    ) {
        let id = self.free.pop().unwrap_or_else(|| {
            self.flights.push(None);
            self.flights.len() - 1
        });
        let prefix = match sender {
            // Each run has new text.
            Sender::Canary { run } if !planned.prefix.blocks.is_empty() => Prefix::Blocks {
                hashes: planned.prefix.blocks.iter().map(|block| block ^ (run << 40)).collect(),
                tokens_each: planned.prefix.block_tokens,
            },
            _ => Prefix::None,
        };
        let prefix = match (sender, planned.conversation) {
            (Sender::Canary { run }, Some(number)) => Prefix::Then(prefix.into(), !(number ^ (run << 40))),
            _ => prefix,
        };
        let output_tokens = planned.output_tokens;
        let (ends, ending, status) = match engine
            .submit(now, Request { id: id as u64, prompt_tokens, output_tokens, prefix })
        {
            Ok(()) => (now + timeout, Ending::Timeout, None),
            Err(refusal) => (now, Ending::Error(Reason::of_status(refusal.status())), Some(refusal.status())),
        };
        self.flights[id] = Some(Flight {
            sender,
            planned,
            prompt_tokens,
            sent: now,
            ends,
            chunks: Chunks::default(),
            status,
            ending,
        });
        self.ends.push(Reverse((ends, id)));
    }

    pub(super) fn receive(&mut self, events: &[Event]) {
        for event in events {
            let id = event.id as usize;
            let Some(flight) = self.flights[id].as_mut().filter(|flight| event.at <= flight.ends) else {
                continue;
            };
            if event.finish != Some(Finish::Error) {
                flight.chunks.push(event.at - flight.sent, true, Some(event.tokens));
            }
            let Some(finish) = event.finish else { continue };
            let usage = Usage {
                prompt_tokens: flight.prompt_tokens,
                output_tokens: event.tokens,
                cached_tokens: Some(event.cached_tokens),
            };
            let reply =
                std::mem::take(&mut flight.chunks).finish(usage, 0).filter(|_| finish != Finish::Error);
            (flight.ends, flight.ending) =
                (event.at, reply.map_or(Ending::Error(Reason::Stream), Ending::Ok));
            self.ends.push(Reverse((event.at, id)));
        }
    }

    pub(super) fn next_end(&self) -> Option<Duration> {
        self.ends.peek().map(|Reverse((at, _))| *at)
    }

    /// Takes the request that ends at [`Self::next_end`], unless that entry was stale.
    pub(super) fn end(&mut self, engine: &mut Engine) -> Option<(Sender, Planned, Attempt)> {
        let Reverse((at, id)) = self.ends.pop()?;
        let flight = self.flights[id].take_if(|flight| flight.ends == at)?;
        if flight.ending == Ending::Timeout {
            engine.abort(id as u64);
        }
        self.free.push(id);
        Some((
            flight.sender,
            flight.planned,
            Attempt { ending: flight.ending, status: flight.status, ..Attempt::default() },
        ))
    }
}
