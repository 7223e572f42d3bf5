//! Simulated runs, each played once and then drawn for many pull requests.

use std::{collections::HashMap, time::Duration};

use infercanary_model::{
    Pattern, Summary,
    builtin::{self, Size},
};
use infercanary_sim::{Faults, Player, Profile, StallPoint};
use rand::{RngExt, rngs::Xoshiro256PlusPlus};

/// What a candidate does wrong, besides being slower.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fault {
    None,
    /// 2% of requests wait 1 s for their first token.
    FirstTokenStall,
    /// 2% of replies pause for 1 s halfway.
    MidReplyStall,
    /// 2% of requests get HTTP 500.
    Errors,
}

impl Fault {
    fn apply(self, faults: Faults) -> Faults {
        let stall = |request_stall_at| Faults {
            request_stall_share: 0.02,
            request_stall: Duration::from_secs(1),
            request_stall_at,
            ..faults
        };
        match self {
            Self::None => faults,
            Self::FirstTokenStall => stall(StallPoint::FirstToken),
            Self::MidReplyStall => stall(StallPoint::MidReply),
            Self::Errors => Faults { error_share: 0.02, ..faults },
        }
    }
}

/// Runs of the demanding patterns by pattern, seed, fault and speed.
pub struct Bank {
    pub patterns: Vec<Pattern>,
    /// The first of the ten seeds that rounds cycle through.
    pub first_seed: u32,
    /// The distance between neighbouring speeds, as a logarithm.
    grid: f64,
    profile: Profile,
    runs: HashMap<(usize, u32, Fault, i32), Summary>,
}

impl Bank {
    pub fn new(first_seed: u32, grid: f64) -> Self {
        // With noise in each step, no two runs of the bank batch their requests alike.
        let profile = Profile { step_noise: 0.05, ..Profile::default() };
        Self { patterns: builtin::all(Size::Demanding), first_seed, grid, profile, runs: HashMap::new() }
    }

    /// A run whose steps take `slowness` longer, as a logarithm, give or take the grid.
    pub fn draw(
        &mut self,
        random: &mut Xoshiro256PlusPlus,
        pattern: usize,
        seed: u32,
        fault: Fault,
        slowness: f64,
    ) -> Summary {
        // Rounding at random keeps the mean, so the grid adds a little noise and hides none.
        let point = (slowness / self.grid + random.random::<f64>()).floor() as i32;
        let play = || {
            let slowdown = (f64::from(point) * self.grid).exp();
            let faults = fault.apply(Faults { slowdown, ..self.profile.faults });
            let profile = Profile { seed: Some(random.random()), faults, ..self.profile.clone() };
            Player::new(profile).expect("the profile is valid").run(&self.patterns[pattern], seed).summary
        };
        self.runs.entry((pattern, seed, fault, point)).or_insert_with(play).clone()
    }
}
