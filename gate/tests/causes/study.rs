//! One fault at a time, through the judge: is its cause named?

use std::time::Duration;

use infercanary_judge::{
    Status, Verdict,
    explain::{self, Explanation},
};
use infercanary_model::{Pattern, Summary};
use infercanary_sim::{Player, Profile};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;

use crate::{
    faults::{FAULTS, Fault, Setup},
    verdict_under,
};

const MOST_PAIRS: u32 = 12;
const RUN_NOISE: f64 = 0.03;

/// One round on a new deployment.
fn round(setup: &Setup, origin: &str, pair: u32, seed: u32, random: &mut Xoshiro256PlusPlus) -> Vec<Summary> {
    let mut player = Player::new(Profile { seed: Some(random.random()), ..setup.profile.clone() }).unwrap();
    player.world.users.set_rate(setup.users);
    // Where in its period a periodic fault strikes differs from round to round.
    player.wait(Duration::from_secs(random.random_range(0..50)));
    player.driver.deployment = format!("{origin}{pair}");
    let run = |pattern: &Pattern| {
        let normal: f64 = random.sample(StandardNormal);
        player.world.engine.set_run_factor((RUN_NOISE * normal).exp());
        let run = player.run(pattern, seed).summary;
        // Longer prompts stand for a longer chat template, which leaves the workload as it is.
        let workload = pattern.name.clone();
        let ended = run.ended + 1e3 * f64::from(pair);
        Summary { origin: origin.into(), sequence: pair.into(), workload, ended, ..run }
    };
    setup.patterns.iter().map(run).collect()
}

fn trial(fault: &Fault, seed: u64) -> Verdict {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut baseline = Setup::draw(&mut random);
    let mut candidate = baseline.clone();
    let size = random.random_range(fault.sizes.0.ln()..fault.sizes.1.ln()).exp();
    (fault.inject)(&mut baseline, &mut candidate, size);
    let first_seed = random.random_range(0..1_000_000);
    let (mut before, mut after, mut verdict) = (Vec::new(), Vec::new(), Verdict::default());
    for pair in 1..=MOST_PAIRS {
        before.extend(round(&baseline, "a", pair, first_seed + pair, &mut random));
        after.extend(round(&candidate, "b", pair, first_seed + pair, &mut random));
        verdict = verdict_under(baseline.config, &before, &after);
        if !verdict.more_pairs_could_help() {
            break;
        }
    }
    verdict
}

/// The explanation of each measure that got worse. The verdict carries only the worst one's.
fn of_every_measure(verdict: &Verdict) -> impl Iterator<Item = Explanation> {
    verdict.measures.iter().filter(|measure| measure.status == Status::Worse).map(|measure| {
        let (pattern, shape) = &measure.cells[measure.worst_cell];
        let [baseline, candidate] = [&verdict.baseline, &verdict.candidate]
            .map(|side| side.runs.iter().filter(|run| run.pattern == *pattern).collect::<Vec<_>>());
        explain::regression(&baseline, &candidate, shape.as_deref(), measure.statistic.measure())
    })
}

#[derive(Clone, Copy, Debug, Default)]
struct Score {
    right: u32,
    unnamed: u32,
    wrong: u32,
}

impl Score {
    fn add(&mut self, fault: &Fault, why: &Explanation) {
        match why.cause() {
            None => self.unnamed += 1,
            cause if cause == fault.cause => self.right += 1,
            _ => self.wrong += 1,
        }
    }

    /// A fault that no cause fits counts as not named, so it lowers the share that is right.
    fn assert_good(self) {
        let all = f64::from(self.right + self.unnamed + self.wrong);
        assert!(f64::from(self.right) >= 0.9 * all && f64::from(self.wrong) <= 0.02 * all, "{self:?}");
    }
}

fn study(seeds: std::ops::Range<u64>) {
    let (mut verdicts, mut measures) = (Score::default(), Score::default());
    for (index, fault) in (0..).zip(&FAULTS) {
        let (mut score, mut unblocked) = (Score::default(), 0);
        for seed in seeds.clone() {
            let verdict = trial(fault, seed * 100 + index);
            match &verdict.explanation {
                Some(why) => [&mut score, &mut verdicts].into_iter().for_each(|score| score.add(fault, why)),
                None => unblocked += 1,
            }
            of_every_measure(&verdict).for_each(|why| measures.add(fault, &why));
        }
        println!("{:30} {score:?}, no regression: {unblocked}", fault.name);
        assert!(score.right > 0 || fault.cause.is_none(), "{} is never named", fault.name);
    }
    println!("verdicts: {verdicts:?}\nevery worse measure: {measures:?}");
    verdicts.assert_good();
    measures.assert_good();
}

/// The rules were tuned on the seeds below 30.
#[test]
fn the_cause_of_one_fault_is_named() {
    study(30..36);
}

#[test]
#[ignore = "is the same with more seeds; docs/causes.md has its result"]
fn the_cause_of_one_fault_is_named_in_the_full_study() {
    study(1000..1040);
}
