//! Pull requests, each measured pair by pair as `compare` would until the judge decides.

use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use infercanary_gate::turns::{self, Testbed};
use infercanary_judge::{Cell, Decision, Role, Verdict};
use infercanary_model::{
    Driver, Pattern,
    config::{Config, Target},
    run::Run,
    schedule::SEEDS,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;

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
    let (mut random, mut rates) = (Xoshiro256PlusPlus::seed_from_u64(seed), Rates::default());
    let share = |counts: bool| f64::from(counts) / count as f64;
    for _ in 0..count {
        let verdict = pull_request(bank, &mut random, setting, change);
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
    random: &'a mut Xoshiro256PlusPlus,
    sides: [Server; 2],
    now: f64,
}

/// One side's server.
struct Server {
    driver: Driver,
    change: Change,
    /// When its process started, and that process's luck.
    process: Option<(f64, f64)>,
    rounds: u64,
}

fn pull_request(
    bank: &mut Bank,
    random: &mut Xoshiro256PlusPlus,
    setting: Setting,
    change: Change,
) -> Verdict {
    let (config, patterns) = (Config::default(), bank.patterns[..setting.patterns].to_vec());
    let server = |revision: &str, change| {
        let mut target = Target::new(revision, "http://127.0.0.1".parse().expect("it is a URL"));
        (target.dedicated, target.revision) = (true, Some(revision.into()));
        target.patterns = patterns.iter().map(|pattern| pattern.name.clone()).collect();
        Server {
            driver: Driver::new(target, Vec::new(), config.max_lag, String::new()),
            change,
            process: None,
            rounds: 0,
        }
    };
    let sides = [server("main", Change::NONE), server("pull", change)];
    let mut machine = Machine { bank, setting, random, sides, now: 0.0 };
    let measured = async {
        let mut history = Vec::new();
        for round in (0..HISTORY_ROUNDS).filter(|_| setting.history) {
            let _ = machine.start(Role::Baseline).await?;
            for pattern in &patterns {
                history.push(machine.run(Role::Baseline, pattern, round % SEEDS).await?.summary);
            }
        }
        let config = Config::from_yaml("gate: {time_limit: 300d}")?;
        turns::compare(&mut machine, &config, [Vec::new(), Vec::new(), history]).await
    };
    measured.now_or_never().expect("virtual time never waits").expect("the simulator always starts")
}

impl Testbed for Machine<'_> {
    type Running = ();

    fn clock(&self) -> (Duration, f64) {
        (Duration::from_secs_f64(self.now), self.now)
    }

    fn side(&self, role: Role) -> (&str, &Driver) {
        let driver = &self.sides[role as usize].driver;
        (&driver.target.name, driver)
    }

    fn announce(&mut self, _: usize, _: usize) {}

    async fn start(&mut self, role: Role) -> Result<Result<(), String>> {
        let server = &mut self.sides[role as usize];
        if self.setting.restarts || server.process.is_none() {
            server.process = Some((
                self.now,
                self.setting.deployment_noise * self.random.sample::<f64, _>(StandardNormal),
            ));
        }
        server.rounds += 1;
        Ok(Ok(()))
    }

    async fn run(&mut self, role: Role, pattern: &Pattern, seed: u32) -> Result<Run> {
        let server = &self.sides[role as usize];
        let (started, luck) = server.process.unwrap_or_default();
        let noise = self.setting.run_noise * self.random.sample::<f64, _>(StandardNormal);
        let index =
            self.bank.patterns.iter().position(|known| known.name == pattern.name).unwrap_or_default();
        let (seed, slowness) = (self.bank.first_seed + seed, server.change.slowdown.ln() + luck + noise);
        let mut run = self.bank.draw(self.random, index, seed, server.change.fault, slowness);
        self.now += run.duration;
        (run.ended, run.sequence) = (self.now, server.rounds);
        run.identity.revision = server.driver.revision().into();
        run.identity.deployment = (started as u64).to_string();
        Ok(run.into())
    }

    fn keep(&mut self, _: Run) -> Result<()> {
        Ok(())
    }
}
