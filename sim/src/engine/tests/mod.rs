//! Each mechanism on virtual time. Unless a test says otherwise, every step takes 10 ms.

mod batching;
mod cache;
mod faults;

use std::time::Duration;

use crate::{Engine, Event, Prefix, Profile, Request};

const FLAT: &str = "sim-step-ms: 10\nsim-request-ms: 0\nsim-prompt-token-ms: 0\n";

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn flat(yaml: &str) -> Engine {
    Engine::new(Profile::from_yaml(&format!("{FLAT}{yaml}")).unwrap()).unwrap()
}

fn request(prompt_tokens: u32, output_tokens: u32) -> Request {
    Request { prompt_tokens, output_tokens, ..Request::default() }
}

fn sharing(id: u64, tokens: u32, prompt_tokens: u32) -> Request {
    Request { prefix: Prefix::Shared { id, tokens }, ..request(prompt_tokens, 1) }
}

/// Plays requests at their times in milliseconds, and gives each one's events.
fn play(engine: &mut Engine, load: impl IntoIterator<Item = (u64, Request)>) -> Vec<Vec<Event>> {
    let mut replies: Vec<Vec<Event>> = Vec::new();
    let mut load = load.into_iter().peekable();
    loop {
        let start = engine.next_step();
        if let Some((at, request)) = load.next_if(|(at, _)| start.is_none_or(|s| ms(*at) <= s)) {
            let id = replies.len() as u64;
            engine.submit(ms(at), Request { id, ..request }).unwrap();
            replies.push(Vec::new());
        } else if let Some(start) = start {
            for event in engine.step(start).events {
                replies[event.id as usize].push(*event);
            }
        } else {
            return replies;
        }
    }
}

/// When each event of a reply arrived, in milliseconds.
fn times(reply: &[Event]) -> Vec<u128> {
    reply.iter().map(|event| event.at.as_millis()).collect()
}
