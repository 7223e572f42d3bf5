//! The faults that the study injects, each at a random size.

use std::time::Duration;

use infercanary_judge::explain::Cause;
use infercanary_model::{
    Length, Pattern,
    builtin::{self, Size},
};
use infercanary_sim::Profile;
use rand::{RngExt, rngs::Xoshiro256PlusPlus};

/// Larger steps end replies sooner, so only a team that gates the gaps calls them a regression.
const GATED_GAPS: &str = "gate: {tolerances: [{measure: longest_gap_p50}]}";

/// One side of a comparison.
#[derive(Clone)]
pub struct Setup {
    pub profile: Profile,
    pub patterns: Vec<Pattern>,
    /// Other people's requests a second.
    pub users: f64,
    pub config: &'static str,
}

impl Setup {
    /// A sound server with a speed, limits and a load of its own.
    pub fn draw(random: &mut Xoshiro256PlusPlus) -> Self {
        let mut profile = Profile { step_noise: 0.05, ..Profile::default() };
        profile.step_ms *= random.random_range(0.8..1.3);
        profile.request_ms *= random.random_range(0.6..1.1);
        profile.prompt_token_ms *= random.random_range(0.8..1.8);
        profile.max_num_seqs = [64, 128, 256][random.random_range(0..3)];
        profile.max_num_batched_tokens = [2048, 4096, 8192][random.random_range(0..3)];
        let scale = random.random_range(0.6..1.1);
        let patterns = builtin::all(Size::Short).into_iter().map(|pattern| pattern.scaled(scale));
        Self { profile, patterns: patterns.collect(), users: 0.0, config: "" }
    }
}

pub struct Fault {
    pub name: &'static str,
    /// None for a fault that no cause describes, where any named cause is wrong.
    pub cause: Option<Cause>,
    /// The least and the largest size.
    pub sizes: (f64, f64),
    /// Takes the baseline, the candidate and the size.
    pub inject: fn(&mut Setup, &mut Setup, f64),
}

const fn fault(
    name: &'static str,
    cause: Cause,
    sizes: (f64, f64),
    inject: fn(&mut Setup, &mut Setup, f64),
) -> Fault {
    Fault { name, cause: Some(cause), sizes, inject }
}

pub const FAULTS: [Fault; 17] = [
    fault("lower max-num-seqs", Cause::SequenceLimit, (4.0, 40.0), |_, new, size| {
        new.profile.max_num_seqs = size as u32
    }),
    fault("lower token budget", Cause::Prefill, (48.0, 256.0), |_, new, size| {
        new.profile.max_num_batched_tokens = size as u32
    }),
    fault("slower prefill", Cause::Prefill, (1.5, 4.0), |_, new, size| new.profile.prompt_token_ms *= size),
    fault("longer prompts", Cause::Lengths, (1.4, 3.0), |_, new, size| {
        for shape in new.patterns.iter_mut().flat_map(|pattern| &mut pattern.shapes) {
            shape.prompt_tokens = Length::Fixed((f64::from(shape.prompt_tokens.range().0) * size) as u32);
        }
    }),
    fault("longer replies", Cause::Lengths, (50.0, 105.0), |old, _, size| {
        old.profile.faults.max_reply_tokens = Some(size as u32)
    }),
    fault("higher token budget", Cause::BatchInterference, (256.0, 768.0), |old, _, size| {
        old.config = GATED_GAPS;
        old.profile.max_num_batched_tokens = size as u32
    }),
    fault("higher max-num-seqs", Cause::BatchInterference, (12.0, 32.0), |old, _, size| {
        old.config = GATED_GAPS;
        old.profile.max_num_seqs = size as u32
    }),
    fault("other traffic", Cause::OtherTraffic, (1.5, 6.0), |_, new, size| new.users = size),
    fault("small KV cache", Cause::Preemption, (200.0, 1500.0), |_, new, size| {
        new.profile.num_gpu_blocks_override = size as u32
    }),
    fault("prefix caching off", Cause::CacheHits, (1.0, 2.0), |_, new, _| {
        new.profile.enable_prefix_caching = false
    }),
    fault("throttling", Cause::Throttling, (1.12, 1.8), |_, new, size| new.profile.faults.throttle = size),
    fault("network delay", Cause::Network, (0.015, 0.4), |_, new, size| {
        new.profile.faults.network_delay = Duration::from_secs_f64(size)
    }),
    fault("a proxy stalls replies", Cause::Network, (0.03, 0.15), |_, new, size| {
        new.profile.faults.request_stall_share = size
    }),
    fault("slower steps", Cause::SlowerDecoding, (1.12, 1.8), |_, new, size| {
        new.profile.faults.slowdown = size
    }),
    fault("more overhead a step", Cause::SlowerDecoding, (1.2, 2.5), |_, new, size| {
        new.profile.step_ms *= size
    }),
    fault("errors", Cause::Errors, (0.03, 0.2), |_, new, size| new.profile.faults.error_share = size),
    Fault {
        name: "engine stalls (no cause fits)",
        cause: None,
        sizes: (0.5, 3.0),
        inject: |_, new, size| new.profile.faults.stall = Duration::from_secs_f64(size),
    },
];
