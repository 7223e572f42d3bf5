//! How long a step takes: its cost, the noise, and the stalls that it runs into.

use std::time::Duration;

use rand::{RngExt, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;

use super::gpu::Gpu;
use crate::{Faults, Profile};

/// A log-normal factor with a median of 1.
pub(super) fn noise(random: &mut Xoshiro256PlusPlus, sigma: f64) -> f64 {
    (sigma * random.sample::<f64, _>(StandardNormal)).exp()
}

/// The work in a step.
pub(super) fn cost(profile: &Profile, requests: usize, prompt_tokens: u32, factor: f64) -> Duration {
    let millis = profile.step_ms
        + profile.request_ms * requests as f64
        + profile.prompt_token_ms * f64::from(prompt_tokens);
    let factor = factor * profile.faults.slowdown * profile.faults.throttle;
    Duration::from_nanos((millis * factor * 1e6).round() as u64)
}

/// The first moment from `time` on that is outside a stall, and how long until the next stall.
pub(super) fn next_calm(faults: &Faults, time: Duration) -> (Duration, Duration) {
    if faults.stall.is_zero() {
        return (time, Duration::MAX);
    }
    let calm = faults.stall_every - faults.stall;
    let phase = Duration::from_nanos((time.as_nanos() % faults.stall_every.as_nanos()) as u64);
    if phase < calm { (time, calm - phase) } else { (time + (faults.stall_every - phase), calm) }
}

/// Does `work` from `time` on, pausing for stalls, and says when it is done.
pub(super) fn run(faults: &Faults, gpu: &mut Gpu, mut time: Duration, mut work: Duration) -> Duration {
    while !work.is_zero() {
        let (start, calm) = next_calm(faults, time);
        let piece = work.min(calm);
        work -= piece;
        time = start + piece;
        gpu.work(start..time);
    }
    time
}
