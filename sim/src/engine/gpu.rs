//! One simulated GPU. Its busy time follows from the steps; the other figures are made up to
//! move in the right direction, at about the size of a T4's.

use std::{collections::VecDeque, ops::Range, time::Duration};

const WINDOW: Duration = Duration::from_secs(1);
const IDLE_WATTS: f64 = 25.0;
const BUSY_WATTS: f64 = 70.0;
const THERMAL_SLOWDOWN: u64 = 0x20;
const IDLE: u64 = 0x1;

/// What a GPU monitor would read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GpuReading {
    /// The share of the last second spent in steps.
    pub utilization: f64,
    /// From 0 to 1. Unlike utilisation, it grows with the batch.
    pub sm_occupancy: f64,
    /// Constant, because vLLM reserves its memory at the start.
    pub memory_used_mib: f64,
    /// The rest of the memory.
    pub memory_free_mib: f64,
    /// Mean power over the last second.
    pub watts: f64,
    pub joules: f64,
    pub clock_mhz: f64,
    pub celsius: f64,
    /// NVML's bits: 0x1 for idle, 0x20 for a thermal slowdown.
    pub throttle_reasons: u64,
}

#[derive(Debug, Default)]
pub(super) struct Gpu {
    /// Recent busy spans, with adjoining ones merged.
    recent: VecDeque<Range<Duration>>,
    busy: Duration,
    batch_tokens: u32,
}

impl Gpu {
    /// Notes a step's size. No reading will be asked for before `start`.
    pub fn begin_step(&mut self, start: Duration, batch_tokens: u32) {
        self.batch_tokens = batch_tokens;
        while self.recent.front().is_some_and(|span| span.end + WINDOW < start) {
            self.recent.pop_front();
        }
    }

    pub fn work(&mut self, span: Range<Duration>) {
        self.busy += span.end - span.start;
        match self.recent.back_mut() {
            Some(last) if last.end == span.start => last.end = span.end,
            _ => self.recent.push_back(span),
        }
    }

    pub fn read(&self, now: Duration, throttle: f64) -> GpuReading {
        // The current step is already on the books, so the part of it after `now` is taken off.
        let ahead = self.busy_after(now);
        let lately = self.busy_after(now.saturating_sub(WINDOW)) - ahead;
        let utilization = lately.div_duration_f64(WINDOW);
        let batch = f64::from(self.batch_tokens);
        let (celsius, throttle_reasons) = if throttle > 1.0 {
            (88.0, THERMAL_SLOWDOWN)
        } else {
            (40.0 + 25.0 * utilization, if lately.is_zero() { IDLE } else { 0 })
        };
        GpuReading {
            utilization,
            sm_occupancy: utilization * (0.1 + 0.6 * batch / (batch + 64.0)),
            memory_used_mib: 13_824.0,
            memory_free_mib: 1536.0,
            watts: IDLE_WATTS + (BUSY_WATTS - IDLE_WATTS) * utilization,
            joules: IDLE_WATTS * now.as_secs_f64()
                + (BUSY_WATTS - IDLE_WATTS) * (self.busy - ahead).as_secs_f64(),
            clock_mhz: 1590.0 / throttle,
            celsius,
            throttle_reasons,
        }
    }

    fn busy_after(&self, time: Duration) -> Duration {
        let after = |span: &Range<Duration>| span.end.saturating_sub(span.start.max(time));
        self.recent.iter().map(after).sum()
    }
}
