//! The four built-in patterns.
//!
//! Their proportions (6 : 18 : 8 : 20 requests a second, the caps and the mix) are those of the
//! GPU Inference Decision Lab's traffic cases, <https://github.com/tungsheng/gpu-inference-lab>.

use std::time::Duration;

use crate::{Arrivals, Load, Pattern, Shape, Stage, named_enum};

named_enum! {
    /// How much traffic the built-in patterns send.
    Size {
        /// For production: about a minute each, one request a second in `steady`.
        Gentle = "gentle",
        /// For a gate: enough requests for a p99, and overload in `burst` and `spike-to-zero`.
        Demanding = "demanding",
    }
}

/// The pattern whose medians the gate holds to the tightest limit.
pub const STEADY: &str = "steady";

/// Their names, in the order of a round.
pub const NAMES: [&str; 4] = [STEADY, "burst", "uneven-size", "spike-to-zero"];

/// The two that are meant to overload a server.
pub const OVERLOADING: [&str; 2] = [NAMES[1], NAMES[3]];

pub fn all(size: Size) -> Vec<Pattern> {
    NAMES.iter().filter_map(|name| named(name, size)).collect()
}

pub fn named(name: &str, size: Size) -> Option<Pattern> {
    let demanding = size == Size::Demanding;
    // `unit` is the rate of `steady`. A stage is its gentle and demanding seconds and its rates in units.
    let unit = if demanding { 6.0 } else { 1.0 };
    let stage = |gentle_seconds, demanding_seconds, rate: f64, to: f64| {
        Stage::new(if demanding { demanding_seconds } else { gentle_seconds }, rate * unit, to * unit)
    };
    let mut shapes = vec![Shape::new("small", 512, 128, 1.0)];
    let (stages, cap, timeout): (_, f64, _) = match name {
        STEADY => (vec![stage(60.0, 90.0, 1.0, 1.0)], 64.0, 120),
        "burst" => {
            let stages =
                vec![stage(7.0, 10.0, 0.0, 3.0), stage(42.0, 60.0, 3.0, 3.0), stage(11.0, 15.0, 3.0, 0.0)];
            (stages, 128.0, 120)
        }
        "uneven-size" => {
            shapes = vec![
                Shape::new("short", 128, 64, 6.0),
                Shape::new("small", 512, 128, 3.0),
                Shape::new("long", 1536, 512, 1.0),
            ];
            if demanding {
                // Without it, switching the prefix cache off would go unnoticed.
                shapes
                    .push(Shape { shared_prefix_tokens: 1408, ..Shape::new("shared-prefix", 1536, 32, 2.0) });
            }
            let (low, high) = (1.0 / 3.0, 4.0 / 3.0);
            let stages =
                vec![stage(5.0, 8.0, low, high), stage(50.0, 80.0, high, high), stage(5.0, 8.0, high, 0.0)];
            (stages, 96.0, 180)
        }
        "spike-to-zero" => {
            let (peak, trickle) = (10.0 / 3.0, 1.0 / unit);
            let stages = vec![
                stage(5.0, 8.0, 0.0, peak),
                stage(30.0, 45.0, peak, peak),
                stage(3.0, 5.0, peak, 0.0),
                stage(14.0, 15.0, 0.0, 0.0),
                stage(8.0, 8.0, trickle, trickle),
            ];
            (stages, 128.0, 120)
        }
        _ => return None,
    };
    Some(Pattern {
        name: name.into(),
        load: Load::Open { arrivals: Arrivals::Poisson, stages },
        shapes,
        // A gentle cap leaves room for a healthy server that takes several seconds a reply.
        max_in_flight: if demanding { cap } else { cap / 4.0 } as u32,
        timeout: Duration::from_secs(timeout),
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
