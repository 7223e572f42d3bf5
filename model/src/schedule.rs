//! The send times and lengths that a seed fixes.
//!
//! Stored baselines are paired by seed, so a seed must give the same schedule in every release.

use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::{Arrivals, Load, Pattern, Planned, Prefix, Stage, Turn};

/// Rounds cycle through this many seeds, so that history holds same-seed repeats.
pub const SEEDS: u32 = 10;

/// The seed of a target's round, counting rounds from 0.
pub fn seed_of_round(round: u64) -> u32 {
    (round % u64::from(SEEDS)) as u32
}

/// The prompt and output tokens of a run under each seed. Those of a very large one are estimated from its start.
pub fn tokens(pattern: &Pattern) -> [u64; SEEDS as usize] {
    const SAMPLE: usize = 100_000;
    let sum = |seed, requests| -> u64 {
        let schedule = Schedule::new(pattern, seed).take(requests);
        schedule.map(|planned| planned.tokens().sum::<u64>()).sum()
    };
    let samples = pattern.requests() / pattern.mean(|shape| shape.turns().into()) / SAMPLE as f64;
    match pattern.load {
        Load::Trace(_) => [sum(0, usize::MAX); _],
        _ if samples > 1.0 => [(sum(0, SAMPLE) as f64 * samples).round() as u64; _],
        _ => std::array::from_fn(|seed| sum(seed as u32, usize::MAX)),
    }
}

/// A pattern's arrivals in order. They are made as needed, so a long run takes no more memory.
pub struct Schedule<'a> {
    pattern: &'a Pattern,
    times: ChaCha8Rng,
    lengths: ChaCha8Rng,
    seed: u32,
    made: usize,
    /// How many each shape has had.
    drawn: Vec<usize>,
    stage: usize,
    stage_start: Duration,
    /// Expected requests between the stage's start and the last arrival.
    into_stage: f64,
}

impl<'a> Schedule<'a> {
    /// The schedule of a pattern under a seed.
    pub fn new(pattern: &'a Pattern, seed: u32) -> Self {
        // Separate streams keep the times the same when only the shapes change.
        let stream = |number: u64| ChaCha8Rng::seed_from_u64(number << 32 | u64::from(seed));
        Self {
            pattern,
            times: stream(0),
            lengths: stream(1),
            seed,
            made: 0,
            drawn: vec![0; pattern.shapes.len()],
            stage: 0,
            stage_start: Duration::ZERO,
            into_stage: 0.0,
        }
    }

    fn next_time(&mut self, arrivals: Arrivals, stages: &[Stage]) -> Option<Duration> {
        self.into_stage += match arrivals {
            // A run always offers something, however low its rate.
            _ if self.made == 0 => 0.0,
            Arrivals::Uniform => 1.0,
            Arrivals::Poisson => -(1.0 - self.times.random::<f64>()).ln(),
        };
        loop {
            let stage = stages.get(self.stage)?;
            // The margin keeps rounding from adding a request at the very end of a stage.
            if self.into_stage < stage.requests() * (1.0 - 1e-12) {
                return Some(self.stage_start + time_to_offer(stage, self.into_stage));
            }
            self.into_stage = (self.into_stage - stage.requests()).max(0.0);
            self.stage_start += stage.duration;
            self.stage += 1;
        }
    }

    fn draw(&mut self, at: Duration) -> Planned {
        let (shapes, rng) = (&self.pattern.shapes, &mut self.lengths);
        let mut left = rng.random::<f64>() * shapes.iter().map(|shape| shape.weight).sum::<f64>();
        let index = shapes.iter().position(|shape| {
            left -= shape.weight;
            left < 0.0
        });
        let index = index.unwrap_or(0);
        let shape = &shapes[index];
        let mut planned = Planned { at, shape: index, ..Planned::default() };
        planned.prompt_tokens = shape.prompt_tokens.draw(rng);
        planned.output_tokens = shape.output_tokens.draw(rng);
        if shape.shared_prefix_tokens > 0 {
            planned.prefix = Prefix { block_tokens: shape.shared_prefix_tokens, blocks: vec![index as u64] };
        }
        if let Some(prompts) = &shape.prompts {
            let chosen = prompts.choose(self.drawn[index], self.pattern.arrivals_of(shape), self.seed);
            let own = &prompts.all()[chosen];
            (planned.prompt, planned.prompt_tokens, planned.prefix) =
                (Some(chosen), own.tokens, own.prefix());
            planned.output_tokens = own.limit.unwrap_or(planned.output_tokens);
        }
        if let Some(conversation) = shape.conversation {
            let turn = |_| Turn {
                shape: index + 1,
                new_tokens: conversation.new_tokens.draw(rng),
                output_tokens: shape.output_tokens.draw(rng),
                pause: conversation.pause,
                not_before: Duration::ZERO,
            };
            planned.later = (1..conversation.turns).map(turn).collect();
            planned.conversation = Some(self.made as u64);
        }
        self.drawn[index] += 1;
        planned
    }
}

impl Iterator for Schedule<'_> {
    type Item = Planned;

    fn next(&mut self) -> Option<Planned> {
        let planned = match &self.pattern.load {
            Load::Open { arrivals, stages } => {
                let at = self.next_time(*arrivals, stages)?;
                self.draw(at)
            }
            Load::Closed(closed) if self.made < closed.requests as usize => self.draw(Duration::ZERO),
            Load::Closed(_) => return None,
            Load::Trace(trace) => trace.planned(self.made)?,
        };
        self.made += 1;
        Some(planned)
    }
}

/// Solves `rate * t + slope * t^2 / 2 = requests`, in a form that holds at a slope of zero too.
fn time_to_offer(stage: &Stage, requests: f64) -> Duration {
    if requests == 0.0 {
        return Duration::ZERO;
    }
    let slope = (stage.end_rate() - stage.rate) / stage.duration.as_secs_f64();
    let rate_then = (stage.rate.powi(2) + 2.0 * slope * requests).max(0.0).sqrt();
    let seconds = 2.0 * requests / (stage.rate + rate_then);
    Duration::try_from_secs_f64(seconds).unwrap_or(stage.duration)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builtin::{self, Size};

    fn pattern(arrivals: Arrivals, stages: &[(f64, f64, f64)]) -> Pattern {
        let stages = stages.iter().map(|&(seconds, rate, to)| Stage::new(seconds, rate, to)).collect();
        Pattern {
            load: Load::Open { arrivals, stages },
            ..builtin::named("uneven-size", Size::Gentle).unwrap()
        }
    }

    fn millis(pattern: &Pattern) -> Vec<u64> {
        Schedule::new(pattern, 0).map(|planned| (planned.at.as_secs_f64() * 1e3).round() as u64).collect()
    }

    #[test]
    fn uniform_arrivals_follow_the_stages() {
        let uniform = |stages| millis(&pattern(Arrivals::Uniform, stages));
        assert_eq!(uniform(&[(0.3, 10.0, 10.0)]), [0, 100, 200]);
        assert_eq!(uniform(&[(2.0, 0.0, 4.0)]), [0, 1000, 1414, 1732]);
        assert_eq!(uniform(&[(1.0, 2.0, 2.0), (5.0, 0.0, 0.0), (1.0, 1.0, 1.0)]), [0, 500, 6000]);
        assert_eq!(uniform(&[(1.0, 0.0, 0.0), (1.0, 0.01, 0.01)]), [1000]);
        assert_eq!(uniform(&[(20.0, 0.0, 18.0), (120.0, 18.0, 18.0), (30.0, 18.0, 0.0)]).len(), 2610);
    }

    #[test]
    fn poisson_arrivals_have_the_rate_the_burstiness_and_the_mix() {
        let pattern = pattern(Arrivals::Poisson, &[(10_000.0, 2.0, 2.0)]);
        let times = millis(&pattern);
        assert!(times.is_sorted() && times.len().abs_diff(20_000) < 450);
        let above_mean = times.windows(2).filter(|pair| pair[1] - pair[0] > 500).count();
        assert!((above_mean as f64 / times.len() as f64 - (-1.0_f64).exp()).abs() < 0.01);
        let long = Schedule::new(&pattern, 0).filter(|planned| planned.shape == 2).count();
        assert!(long.abs_diff(2_000) < 150);
    }

    #[test]
    fn a_seed_gives_the_schedule_that_stored_baselines_had() {
        let pattern = pattern(Arrivals::Poisson, &[(60.0, 1.0, 3.0)]);
        let digest = |seed| {
            let row = |planned: Planned| format!("{} {};", planned.at.as_millis(), planned.shape);
            crate::text::digest(Schedule::new(&pattern, seed).map(row).collect::<String>())
        };
        assert_ne!(digest(3), digest(4));
        assert_eq!([digest(3), pattern.fingerprint("chat")], ["ab297d537d10", "582d8426aa76"]);
    }
}
