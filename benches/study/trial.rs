//! Pull requests, each measured pair by pair as `compare` would until the judge decides.

use std::{f64::consts::TAU, ops::ControlFlow, time::Duration};

use infercanary_gate::{
    judge::{Case, FEWEST_PAIRS, Side, judge, pairs_to_go},
    verdict::{Cell, Decision, Verdict},
};
use infercanary_model::{config::Config, schedule::SEEDS, summary::Summary};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::bank::{Bank, Fault};

/// Three passes through the seeds give 20 same-seed repeats.
const HISTORY_ROUNDS: u32 = 3 * SEEDS;

/// How a team measures, and how noisy its machine is.
#[derive(Clone, Copy)]
pub struct Setting {
    /// Both servers restart for every round. Otherwise each side is one deployment.
    pub restarts: bool,
    pub history: bool,
    /// How many of the demanding patterns a round has, from `steady` on.
    pub patterns: usize,
    /// The standard deviation of the logarithm of a run's speed.
    pub run_noise: f64,
    /// The same for a deployment's speed.
    pub deployment_noise: f64,
}

/// What a pull request does.
#[derive(Clone, Copy)]
pub struct Change {
    /// The factor on the time of every step.
    pub slowdown: f64,
    pub fault: Fault,
}

impl Change {
    pub const NONE: Self = Self::slower(1.0);

    pub const fn slower(slowdown: f64) -> Self {
        Self { slowdown, fault: Fault::None }
    }

    pub const fn fault(fault: Fault) -> Self {
        Self { slowdown: 1.0, fault }
    }
}

/// Shares of pull requests, and their mean number of pairs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    pub blocked: f64,
    pub passed: f64,
    pub pairs: f64,
    /// Blocked by "some cell's median is 10% worse", on the same runs.
    pub by_threshold: f64,
    /// Blocked by "some cell's medians differ by more than either side's max - min", on the same runs.
    pub by_range: f64,
}

/// Judges `count` pull requests.
pub fn rates(bank: &mut Bank, seed: u64, setting: Setting, change: Change, count: usize) -> Rates {
    let mut machine = Machine { bank, setting, random: Xoshiro256PlusPlus::seed_from_u64(seed), now: 0.0 };
    let (config, mut rates) = (Config::default(), Rates::default());
    let share = |counts: bool| f64::from(counts) / count as f64;
    for _ in 0..count {
        let verdict = machine.pull_request(&config, change);
        rates.blocked += share(verdict.decision == Decision::Regression);
        rates.passed += share(verdict.decision == Decision::Pass);
        rates.pairs += verdict.pairs as f64 / count as f64;
        rates.by_threshold += share(verdict.cells.iter().any(|cell| worsening(cell) > 0.1 * cell.before));
        rates.by_range += share(verdict.cells.iter().any(|cell| worsening(cell) > widest_range(cell)));
    }
    rates
}

fn worsening(cell: &Cell) -> f64 {
    if cell.shape.is_some() { cell.after - cell.before } else { cell.before - cell.after }
}

fn widest_range(cell: &Cell) -> f64 {
    let (before, after): (Vec<_>, Vec<_>) = cell.values.iter().copied().unzip();
    let range = |values: &[f64]| {
        values.iter().copied().fold(f64::MIN, f64::max) - values.iter().copied().fold(f64::MAX, f64::min)
    };
    range(&before).max(range(&after))
}

struct Machine<'a> {
    bank: &'a mut Bank,
    setting: Setting,
    random: Xoshiro256PlusPlus,
    now: f64,
}

/// One side's server.
struct Server {
    revision: &'static str,
    change: Change,
    /// When its process started, and that process's luck.
    process: Option<(f64, f64)>,
    rounds: u64,
    runs: Vec<Summary>,
}

impl Machine<'_> {
    fn pull_request(&mut self, config: &Config, change: Change) -> Verdict {
        let server =
            |revision, change| Server { revision, change, process: None, rounds: 0, runs: Vec::new() };
        let mut sides = [server("main", Change::NONE), server("pull", change)];
        self.now = 0.0;
        if self.setting.history {
            (0..HISTORY_ROUNDS).for_each(|round| self.round(&mut sides[0], round));
        }
        let history = std::mem::take(&mut sides[0].runs);
        for round in 0.. {
            for turn in [round, round + 1] {
                self.round(&mut sides[turn % 2], round as u32);
            }
            if round + 1 < FEWEST_PAIRS {
                continue;
            }
            let [baseline, candidate] = sides.each_ref().map(|side| Side {
                label: side.revision,
                runs: &side.runs,
                ..Side::default()
            });
            let verdict =
                judge(&Case { baseline, candidate, history: &history, config, patterns: &[], now: self.now });
            if let ControlFlow::Break(verdict) = pairs_to_go(verdict, &config.gate, round + 1, Duration::ZERO)
            {
                return verdict;
            }
        }
        unreachable!("max_pairs ends the loop")
    }

    fn round(&mut self, server: &mut Server, round: u32) {
        let kept = server.process.filter(|_| !self.setting.restarts);
        let (started, luck) = kept.unwrap_or_else(|| (self.now, self.normal(self.setting.deployment_noise)));
        server.process = Some((started, luck));
        server.rounds += 1;
        let seed = self.bank.first_seed + round % SEEDS;
        for pattern in 0..self.setting.patterns {
            let slowness = server.change.slowdown.ln() + luck + self.normal(self.setting.run_noise);
            let mut run = self.bank.draw(&mut self.random, pattern, seed, server.change.fault, slowness);
            self.now += run.duration;
            (run.ended, run.sequence) = (self.now, server.rounds);
            run.identity.revision = server.revision.into();
            run.identity.deployment = (started as u64).to_string();
            server.runs.push(run);
        }
    }

    fn normal(&mut self, deviation: f64) -> f64 {
        let radius = (-2.0 * (1.0 - self.random.random::<f64>()).ln()).sqrt();
        deviation * radius * (TAU * self.random.random::<f64>()).cos()
    }
}
