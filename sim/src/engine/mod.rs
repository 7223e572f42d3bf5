//! The continuous-batching core. It is handed the time and never reads a clock.

mod gpu;
mod kv;
mod request;
mod scheduler;
mod sequence;
mod stats;
#[cfg(test)]
mod tests;
mod timing;

use std::{collections::VecDeque, time::Duration};

use gpu::Gpu;
pub use gpu::GpuReading;
use kv::KvCache;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
pub use request::{Event, Finish, Prefix, Refusal, Request, Step};
use scheduler::Scheduler;
use sequence::{Fate, Sequence};
pub use stats::{Histogram, Stats};

use crate::{Error, Faults, Profile};

/// A simulated model server. Times count from its start.
///
/// Submit requests in order of arrival, each before any step that starts after it:
///
/// ```
/// use infercanary_sim::{Engine, Profile, Request};
/// use std::time::Duration;
///
/// let mut engine = Engine::new(Profile::default())?;
/// let request = Request { prompt_tokens: 512, output_tokens: 128, ..Request::default() };
/// engine.submit(Duration::ZERO, request)?;
/// let mut arrivals = Vec::new();
/// while let Some(start) = engine.next_step() {
///     arrivals.extend(engine.step(start).events.iter().map(|token| token.at));
/// }
/// assert_eq!(arrivals.len(), 128);
/// assert_eq!(arrivals[0], Duration::from_micros(6900 + 340 + 512 * 22));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Engine {
    profile: Profile,
    scheduler: Scheduler,
    stats: Stats,
    gpu: Gpu,
    events: Vec<Event>,
    // Two streams, so that under one seed the same requests meet faults whatever the batches were.
    step_random: Xoshiro256PlusPlus,
    request_random: Xoshiro256PlusPlus,
    luck: f64,
    run_factor: f64,
    step_start: Duration,
    step_end: Duration,
    /// The latest HTTP request, or the end of the cold start that it caused.
    awake_at: Duration,
}

impl Engine {
    /// An idle engine. A profile without a seed gets seed 0.
    pub fn new(profile: Profile) -> Result<Self, Error> {
        profile.validate()?;
        let mut step_random = Xoshiro256PlusPlus::seed_from_u64(profile.seed.unwrap_or(0));
        Ok(Self {
            scheduler: Scheduler {
                kv: KvCache::new(&profile),
                waiting: VecDeque::new(),
                running: Vec::new(),
            },
            stats: Stats::new(),
            gpu: Gpu::default(),
            events: Vec::new(),
            request_random: Xoshiro256PlusPlus::from_rng(&mut step_random),
            luck: timing::noise(&mut step_random, profile.process_noise),
            step_random,
            run_factor: 1.0,
            step_start: Duration::ZERO,
            step_end: Duration::ZERO,
            awake_at: Duration::ZERO,
            profile,
        })
    }

    /// Takes a request that arrives at `now`.
    pub fn submit(&mut self, now: Duration, request: Request) -> Result<(), Refusal> {
        let awake = self.wake(now);
        let (faults, context) = (&self.profile.faults, self.profile.context_length());
        let prompt = request.prompt_tokens;
        let [refused, fails, stalls] =
            [faults.error_share, faults.stream_error_share, faults.request_stall_share]
                .map(|share| self.request_random.random::<f64>() < share);
        let waiting = self.scheduler.waiting.len();
        if prompt == 0 || request.output_tokens == 0 {
            return Err(Refusal::Empty);
        } else if prompt >= context {
            return Err(Refusal::TooLong { prompt, context });
        } else if refused {
            return Err(Refusal::Injected(faults.error_status));
        } else if faults.max_queue.is_some_and(|most| waiting >= most as usize) {
            return Err(Refusal::QueueFull);
        }
        let length = request.output_tokens.min(context - prompt);
        self.scheduler.waiting.push_back(Sequence {
            id: request.id,
            lease: self.scheduler.kv.lease(request.prefix, prompt),
            fate: Fate::new(faults, length, stalls, fails),
            prompt,
            generated: 0,
            computed: 0,
            cached: 0,
            arrived: awake,
            queued: awake.max(self.step_end),
            first_step: None,
            first_token: Duration::ZERO,
            last_token: Duration::ZERO,
        });
        Ok(())
    }

    /// Drops a request whose client has gone. One that has already finished is not counted.
    pub fn abort(&mut self, id: u64) {
        if self.scheduler.remove(id) {
            self.stats.aborted += 1;
            self.scheduler.update_gauges(self.step_start, &mut self.stats);
        }
    }

    /// When the next step can start, or `None` with nothing to do.
    pub fn next_step(&self) -> Option<Duration> {
        let mut start = self.step_end;
        if self.scheduler.running.is_empty() {
            start = start.max(self.scheduler.waiting.front()?.queued);
        }
        Some(timing::next_calm(&self.profile.faults, start).0)
    }

    /// Runs one whole step, from `now` or from [`Self::next_step`] if that is later.
    pub fn step(&mut self, now: Duration) -> Step<'_> {
        self.events.clear();
        if let Some(earliest) = self.next_step() {
            let (start, profile) = (earliest.max(now), &self.profile);
            let batch = self.scheduler.schedule(start, profile, &mut self.stats);
            let noise = timing::noise(&mut self.step_random, profile.step_noise);
            let factor = self.luck * self.run_factor * noise;
            let work = timing::cost(profile, batch.requests, batch.prompt_tokens, factor);
            self.gpu.begin_step(start, batch.tokens);
            let end = timing::run(&profile.faults, &mut self.gpu, start, work);
            self.scheduler.finish_step(end, &mut self.stats, &mut self.events);
            self.scheduler.update_gauges(start, &mut self.stats);
            (self.step_start, self.step_end) = (start, end);
        }
        Step { end: self.step_end.max(now), events: &self.events }
    }

    /// Whether the server sleeps at `now`. Asking does not wake it.
    pub fn is_asleep(&self, now: Duration) -> bool {
        let idle_since = self.awake_at.max(self.step_end);
        let after = self.profile.sleep_after;
        after.is_some_and(|after| now >= idle_since + after) && self.next_step().is_none()
    }

    /// Notes an HTTP request of any kind, and says from when it can be served.
    /// A cold start empties the prefix cache.
    pub fn wake(&mut self, now: Duration) -> Duration {
        if self.is_asleep(now) {
            self.awake_at = now + self.profile.cold_start;
            self.scheduler.kv = KvCache::new(&self.profile);
            self.stats.cold_starts += 1;
        }
        self.awake_at = self.awake_at.max(now);
        self.awake_at
    }

    /// Replaces the faults. Requests already accepted keep their own stall, error and delay.
    pub fn set_faults(&mut self, faults: Faults) -> Result<(), Error> {
        faults.validate()?;
        self.profile.faults = faults;
        Ok(())
    }

    /// Multiplies the time of every later step, for noise between runs. It starts at 1.
    pub fn set_run_factor(&mut self, factor: f64) {
        self.run_factor = factor;
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The counters and gauges at the end of the latest step.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// The GPU at `now`, which is not before the start of the latest step.
    pub fn gpu(&self, now: Duration) -> GpuReading {
        self.gpu.read(now, self.profile.faults.throttle)
    }
}
