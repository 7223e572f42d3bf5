//! A noisy machine on virtual time, on which the product's own loop measures a pull request.

use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use infercanary_gate::turns::{self, Testbed};
use infercanary_judge::{Role, Verdict};
use infercanary_model::{
    Calibration, Driver, Metric, Pattern, Percentile, answers::Question, config::Config, run::Run,
    schedule::seed_of_round,
};
use infercanary_sim::{Faults, Player, Profile, World};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::{StandardNormal, StudentT};

const FREEZE_SECONDS: std::ops::Range<f64> = 0.5..3.0;
/// Two passes through the seeds give ten repeats.
const HISTORY_ROUNDS: u64 = 20;
/// A server is up this long before its first run, which is longer than any run lasts.
const WARM: Duration = Duration::from_secs(1_000);

/// How a team measures, and how noisy its machine is.
#[derive(Clone, Copy)]
pub struct Setting {
    /// Keys of the config.
    pub config: &'static str,
    /// The baseline's profile.
    pub profile: &'static str,
    /// Both servers restart for every round. Otherwise each side is one deployment.
    pub restarts: bool,
    pub history: bool,
    /// The standard deviation of the logarithm of a factor on every step of a run.
    pub run_noise: f64,
    /// The same for a deployment.
    pub deployment_noise: f64,
    /// Both follow Student's t with three degrees of freedom, and not the normal distribution.
    pub heavy_tails: bool,
    /// The share of runs in which the machine freezes once.
    pub freezes: f64,
}

impl Setting {
    pub const USUAL: Self = Self {
        config: "",
        profile: "",
        restarts: true,
        history: false,
        run_noise: 0.03,
        deployment_noise: 0.03,
        heavy_tails: false,
        freezes: 0.03,
    };
}

/// What a pull request does.
#[derive(Clone, Copy)]
pub struct Change {
    /// The profile that it brings.
    pub profile: Option<&'static str>,
    /// The share of rounds in which that takes effect.
    pub rounds: f64,
    /// A shape of the mix whose latencies are all 30% longer. No setting of the simulator does that alone.
    pub slower_shape: Option<&'static str>,
}

impl Change {
    pub const NONE: Self = Self { profile: None, rounds: 1.0, slower_shape: None };

    pub const fn of(profile: &'static str) -> Self {
        Self { profile: Some(profile), ..Self::NONE }
    }
}

/// What became of one pull request.
pub struct Trial {
    pub verdict: Verdict,
    /// The time of all its runs, with their drains.
    pub traffic: Duration,
    /// The change took effect in a round that was measured.
    pub shown: bool,
}

pub fn trial(setting: Setting, change: Change, seed: u64) -> Trial {
    let config = Config::from_yaml(setting.config).expect("the study's configs are valid");
    let profile = |lines: &str| {
        Profile::from_yaml(&format!("sim-step-noise: 0.05\n{lines}")).expect("the study's profiles are valid")
    };
    let profiles = [setting.profile, change.profile.unwrap_or(setting.profile)].map(profile);
    let side = |role: Role| {
        let mut player = Player::new(profiles[role as usize].clone()).expect("the profile was checked");
        (player.driver.target.name, player.driver.target.revision) =
            (role.to_string(), Some(role.to_string()));
        player.driver.objectives.clone_from(&config.objectives);
        (player, None)
    };
    let sides = [side(Role::Baseline), side(Role::Candidate)];
    let random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut machine =
        Machine { setting, change, profiles, sides, random, began: 0.0, now: 0.0, shown: false };
    let measured = async {
        let mut history = Vec::new();
        for round in (0..HISTORY_ROUNDS).filter(|_| setting.history) {
            let _ = machine.start(Role::Baseline).await?;
            for pattern in config.patterns_for(&machine.sides[0].0.driver.target) {
                history.push(machine.run(Role::Baseline, &pattern, seed_of_round(round)).await?.summary);
            }
        }
        machine.began = machine.now;
        turns::compare(&mut machine, &config, [Vec::new(), Vec::new(), history]).await
    };
    let verdict =
        measured.now_or_never().expect("virtual time never waits").expect("the simulator always starts");
    Trial { verdict, traffic: machine.clock().0, shown: machine.shown }
}

struct Machine {
    setting: Setting,
    change: Change,
    /// Without and with the change.
    profiles: [Profile; 2],
    /// Each side's server and canary, and its deployment's noise once it has started.
    sides: [(Player, Option<f64>); 2],
    random: Xoshiro256PlusPlus,
    began: f64,
    now: f64,
    shown: bool,
}

impl Machine {
    fn noise(&mut self, deviation: f64) -> f64 {
        let heavy = StudentT::new(3.0).expect("three degrees of freedom are enough");
        deviation
            * if self.setting.heavy_tails {
                self.random.sample(heavy) / 3_f64.sqrt()
            } else {
                self.random.sample(StandardNormal)
            }
    }
}

impl Testbed for Machine {
    type Running = ();

    fn clock(&self) -> (Duration, f64) {
        (Duration::from_secs_f64(self.now - self.began), self.now)
    }

    fn side(&self, role: Role) -> (&str, &Driver) {
        let driver = &self.sides[role as usize].0.driver;
        (&driver.target.name, driver)
    }

    fn size_prompts(&mut self, role: Role, sizing: Calibration) {
        self.sides[role as usize].0.driver.target.calibration = Some(sizing);
    }

    fn announce(&mut self, _: usize, _: usize) {}

    async fn start(&mut self, role: Role) -> Result<Result<(), String>> {
        let is_changed = role == Role::Candidate && self.random.random_bool(self.change.rounds);
        self.shown |= is_changed;
        let profile =
            Profile { seed: Some(self.random.random()), ..self.profiles[usize::from(is_changed)].clone() };
        let noise = self.noise(self.setting.deployment_noise);
        let (player, deployment) = &mut self.sides[role as usize];
        player.world = World::new(profile)?;
        // A fault with a period must not always strike the same pattern.
        player.wait(WARM + Duration::from_secs_f64(self.now % 60.0));
        if self.setting.restarts || deployment.is_none() {
            (*deployment, player.driver.deployment) = (Some(noise), self.now.to_string());
        }
        Ok(Ok(()))
    }

    async fn run(&mut self, role: Role, pattern: &Pattern, seed: u32) -> Result<Run> {
        let (noise, random) = (self.noise(self.setting.run_noise), &mut self.random);
        let (player, deployment) = &mut self.sides[role as usize];
        player.world.engine.set_run_factor((noise + deployment.unwrap_or_default()).exp());
        let usual = player.world.engine.profile().faults;
        if random.random_bool(self.setting.freezes) {
            let stall = Duration::from_secs_f64(random.random_range(FREEZE_SECONDS));
            let begins = player.world.now + pattern.duration().unwrap_or_default().mul_f64(random.random());
            player.world.engine.set_faults(Faults { stall, stall_every: begins + stall, ..usual })?;
        }
        let mut run = player.run(pattern, seed);
        player.world.engine.set_faults(usual)?;
        self.now += run.summary.duration;
        run.summary.ended = self.now;
        let slower =
            self.change.slower_shape.filter(|_| role == Role::Candidate && run.summary.shapes.len() > 1);
        if let Some(shape) = slower.and_then(|name| run.summary.shapes.get_mut(name)) {
            for &metric in Metric::ALL {
                Percentile::ALL
                    .iter()
                    .for_each(|at| shape[metric].slot(*at).iter_mut().for_each(|time| *time *= 1.3));
                shape[metric].typical.iter_mut().for_each(|time| *time *= 1.3);
            }
        }
        Ok(run)
    }

    /// Virtual time has no words.
    async fn answers(&mut self, _: Role, _: &[Question]) -> Result<Option<Run>> {
        Ok(None)
    }

    fn stop(&mut self, (): ()) -> Option<String> {
        None
    }

    fn keep(&mut self, _: Run) -> Result<()> {
        Ok(())
    }
}
