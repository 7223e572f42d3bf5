//! The built-in patterns.
//!
//! The proportions of the gentle and the demanding ones (6 : 18 : 8 : 20 requests a second, the caps
//! and the mix) are those of the GPU Inference Decision Lab's traffic cases, <https://github.com/tungsheng/gpu-inference-lab>.

use std::time::Duration;

use crate::{Arrivals, Conversation, Length, Load, Pattern, Shape, Stage, named_enum};

named_enum! {
    /// How much traffic the built-in patterns send.
    Size {
        /// For production: about a minute each, one request a second in `steady`.
        Gentle = "gentle",
        /// For a gate: a round of under a minute, with overload in `burst` and `spike-to-zero`.
        Short = "short",
        /// A round of six minutes, with enough requests for a p99 and a lasting overload.
        Demanding = "demanding",
    }
}

/// The calm pattern of one shape, whose rate is the unit of the others.
pub const STEADY: &str = "steady";

/// The pattern of conversations that live on the prefix cache.
pub const AGENT: &str = "agent";

/// Their names, in the order of a round.
pub const NAMES: [&str; 5] = [STEADY, "burst", "uneven-size", "spike-to-zero", AGENT];

/// Those that deliberately send more than a server may want to take.
pub const BURSTS: [&str; 2] = ["burst", "spike-to-zero"];

/// Whether a round of this size has the pattern without being asked for it.
pub fn is_default(name: &str, size: Size) -> bool {
    name != AGENT || size == Size::Short
}

/// The default round.
pub fn all(size: Size) -> Vec<Pattern> {
    every(size).into_iter().filter(|pattern| is_default(&pattern.name, size)).collect()
}

pub(crate) fn every(size: Size) -> Vec<Pattern> {
    NAMES.iter().filter_map(|name| named(name, size)).collect()
}

pub fn named(name: &str, size: Size) -> Option<Pattern> {
    let gentle = size == Size::Gentle;
    // `unit` is the rate of `steady`. A stage is its seconds at each size, and its rates in units.
    let unit = if gentle { 1.0 } else { 6.0 };
    let stage =
        |seconds: [f64; 3], rate: f64, to: f64| Stage::new(seconds[size as usize], rate * unit, to * unit);
    // In a few seconds, only a rate far above capacity fills a server.
    let overload = |rate| if size == Size::Short { 10.0 } else { rate };
    let mut shapes = vec![Shape::new("small", 512, 128, 1.0)];
    let (stages, cap, timeout): (_, f64, _) = match name {
        STEADY => (vec![stage([60.0, 10.0, 90.0], 1.0, 1.0)], 64.0, 120),
        "burst" => {
            let peak = overload(3.0);
            let stages = vec![
                stage([7.0, 1.0, 10.0], 0.0, peak),
                stage([42.0, 2.0, 60.0], peak, peak),
                stage([11.0, 1.0, 15.0], peak, 0.0),
            ];
            (stages, 128.0, 120)
        }
        "uneven-size" => {
            // The longest reply decides how long a run takes to drain.
            let longest = if size == Size::Short { 256 } else { 512 };
            shapes = vec![
                Shape::new("short", 128, 64, 6.0),
                Shape::new("small", 512, 128, 3.0),
                Shape::new("long", 1536, longest, 1.0),
            ];
            if !gentle {
                // Without it, switching the prefix cache off would go unnoticed.
                shapes
                    .push(Shape { shared_prefix_tokens: 1408, ..Shape::new("shared-prefix", 1536, 32, 2.0) });
            }
            let (low, high) = (1.0 / 3.0, 4.0 / 3.0);
            let stages = vec![
                stage([5.0, 1.0, 8.0], low, high),
                stage([50.0, 8.0, 80.0], high, high),
                stage([5.0, 1.0, 8.0], high, 0.0),
            ];
            (stages, 96.0, 180)
        }
        "spike-to-zero" => {
            let (peak, trickle) = (overload(10.0 / 3.0), if size == Size::Short { 1.0 } else { 1.0 / unit });
            let stages = vec![
                stage([5.0, 0.25, 8.0], 0.0, peak),
                stage([30.0, 1.0, 45.0], peak, peak),
                stage([3.0, 0.25, 5.0], peak, 0.0),
                stage([14.0, 4.5, 15.0], 0.0, 0.0),
                stage([8.0, 1.0, 8.0], trickle, trickle),
            ];
            (stages, 128.0, 120)
        }
        AGENT => {
            let (new_tokens, pause) = (Length::Fixed(250), Duration::from_millis(200));
            let conversation = Some(Conversation { turns: 4, new_tokens, pause, tools: false });
            // Hybrid models cache only whole blocks of up to about 1,650 tokens.
            shapes = Shape { shared_prefix_tokens: 3000, conversation, ..Shape::new("coder", 4000, 32, 1.0) }
                .by_turn();
            let rate = if gentle { 0.05 } else { 0.2 };
            (vec![stage([60.0, 5.0, 60.0], rate, rate)], 64.0, 120)
        }
        _ => return None,
    };
    Some(Pattern {
        name: name.into(),
        // At random, some seeds would give only one or two conversations.
        load: Load::Open {
            arrivals: if name == AGENT { Arrivals::Uniform } else { Arrivals::Poisson },
            stages,
        },
        shapes,
        // A gentle cap leaves room for a healthy server that takes several seconds a reply.
        max_in_flight: if gentle { cap / 4.0 } else { cap } as u32,
        timeout: Duration::from_secs(timeout),
        overload: !gentle && BURSTS.contains(&name),
        shrinks: name == AGENT,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::{SEEDS, Schedule};

    #[test]
    fn every_seed_gives_runs_of_the_promised_size() {
        for seed in 0..SEEDS {
            assert!(Schedule::new(&all(Size::Demanding)[0], seed).count() >= 250);
            for size in Size::ALL {
                let spike = &all(*size)[3];
                let silence = spike.silence().unwrap();
                assert!(Schedule::new(spike, seed).any(|planned| planned.at > silence), "seed {seed}");
            }
        }
        for pattern in all(Size::Gentle) {
            assert_eq!(pattern.duration(), Some(Duration::from_secs(60)));
        }
    }
}
