//! The matrix, the causes and the worked examples, on simulated runs in virtual time.
#![allow(clippy::unwrap_used)]

mod examples;
mod explain;
mod faults;
mod matrix;
mod report;
mod study;

use infercanary_judge::{self as judge, Case, Side, Verdict};
use infercanary_model::{
    Summary,
    config::{Config, Target},
    run::Run,
};
use infercanary_sim::{Player, Profile};

fn player(profile: &str) -> Player {
    Player::new(Profile::from_yaml(profile).unwrap()).unwrap()
}

/// One round of a config's patterns, at the size for a dedicated target.
fn round(player: &mut Player, config: &str, seed: u32) -> Vec<Run> {
    let config = Config::from_yaml(config).unwrap();
    let target = Target { dedicated: true, ..Target::new("sim", "http://127.0.0.1".parse().unwrap()) };
    let patterns = config.patterns_for(config.targets.first().unwrap_or(&target));
    patterns.iter().map(|pattern| player.run(pattern, seed)).collect()
}

/// One run of one pattern, given as in a config.
fn play(profile: &str, pattern: &str) -> Summary {
    round(&mut player(profile), &format!("patterns: [{pattern}]"), 0).remove(0).summary
}

fn verdict(baseline: &[Summary], candidate: &[Summary]) -> Verdict {
    verdict_under("", baseline, candidate)
}

fn verdict_under(config: &str, baseline: &[Summary], candidate: &[Summary]) -> Verdict {
    let side = |label, runs| Side { label, runs, ..Side::default() };
    judge::judge(&Case {
        baseline: side("main.yaml", baseline),
        candidate: side("change.yaml", candidate),
        history: &[],
        config: &Config::from_yaml(config).unwrap(),
        patterns: &[],
        out_of_time: false,
        now: baseline.last().unwrap().ended,
    })
}
