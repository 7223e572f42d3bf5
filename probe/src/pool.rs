//! Connections to a target, one request at a time on each.
//!
//! A shared pool would queue requests behind an HTTP/2 stream limit, where the wait would pose as
//! the server's latency. It would also hide whether a failed connection was an idle or a new one.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use infercanary_io::http::Transport;
use reqwest::Client;

/// vLLM, SGLang and llama.cpp close a connection that is idle for five seconds.
const MOST_IDLE: Duration = Duration::from_secs(4);

pub(crate) struct Pool {
    transport: Transport,
    /// Clients with one open connection each, the longest idle first.
    idle: Mutex<VecDeque<(Instant, Client)>>,
}

impl Pool {
    pub(crate) fn new(transport: Transport) -> Self {
        Self { transport, idle: Mutex::default() }
    }

    /// A connection that has served a request before.
    pub(crate) fn take_idle(&self) -> Option<Client> {
        let mut idle = self.idle();
        while idle.front().is_some_and(|(since, _)| since.elapsed() > MOST_IDLE) {
            idle.pop_front();
        }
        idle.pop_back().map(|(_, client)| client)
    }

    /// A client that will connect anew.
    pub(crate) fn open(&self) -> reqwest::Result<Client> {
        self.transport.builder().pool_idle_timeout(None).build()
    }

    pub(crate) fn put_back(&self, client: Client) {
        self.idle().push_back((Instant::now(), client));
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<(Instant, Client)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
