//! The cases that the gate is studied on, and what it must achieve in each.

use std::ops::Range;

use infercanary_judge::{Decision, Verdict};

use super::machine::{Change, Setting, trial};

// Latency grows faster than the steps do, as batches grow with them. `tests/study.rs` checks these sizes.
pub const FIVE_PERCENT: Change = Change::of("sim-slowdown: 1.0375");
pub const TEN_PERCENT: Change = Change::of("sim-slowdown: 1.075");
pub const TWENTY_PERCENT: Change = Change::of("sim-slowdown: 1.145");
pub const THIRTY_PERCENT: Change = Change::of("sim-slowdown: 1.23");
pub const DOUBLED: Change = Change::of("sim-slowdown: 1.69");
pub const TRIPLED: Change = Change::of("sim-slowdown: 2.2");
const FIRST_TOKEN_STALLS: Change = Change::of("sim-request-stall-share: 0.02");
const STALLS_WITHIN: Change = Change::of("sim-request-stall-share: 0.02\nsim-request-stall-at: mid-reply");
const ERRORS: Change = Change::of("sim-error-share: 0.005");
/// A batch of 40 completes 20% fewer requests a second than one of 128, and no calm pattern fills it.
pub const LESS_CAPACITY: Change = Change::of("max-num-seqs: 40");

/// One row of the study.
pub struct Goal {
    pub name: String,
    setting: Setting,
    change: Change,
    /// Whether the right verdict is a pass.
    is_good: bool,
    /// The largest share of wrong verdicts, and the most minutes of traffic on average.
    pub most_wrong: Option<f64>,
    pub most_minutes: Option<f64>,
}

/// What a goal's pull requests came to.
#[derive(Debug, Default)]
pub struct Rates {
    /// Those in which the change took effect at all.
    pub count: usize,
    /// Passes, inconclusive verdicts and regressions.
    pub verdicts: [usize; 3],
    pub pairs: f64,
    pub minutes: f64,
    /// The wrong verdicts. An inconclusive one blocks a merge too.
    pub wrong: Vec<Verdict>,
}

impl Goal {
    pub fn measure(&self, seeds: Range<u64>) -> Rates {
        let mut rates = Rates::default();
        for trial in seeds.map(|seed| trial(self.setting, self.change, seed)).filter(|trial| trial.shown) {
            rates.count += 1;
            rates.verdicts[trial.verdict.decision as usize] += 1;
            rates.pairs += trial.verdict.pairs as f64;
            rates.minutes += trial.traffic.as_secs_f64() / 60.0;
            rates
                .wrong
                .extend(Some(trial.verdict).filter(|it| (it.decision == Decision::Pass) != self.is_good));
        }
        Rates {
            pairs: rates.pairs / rates.count as f64,
            minutes: rates.minutes / rates.count as f64,
            ..rates
        }
    }

    pub fn is_met(&self, rates: &Rates) -> bool {
        self.most_wrong.is_none_or(|most| rates.wrong.len() as f64 <= most * rates.count as f64)
            && self.most_minutes.is_none_or(|most| rates.minutes <= most)
    }
}

pub fn all() -> Vec<Goal> {
    let mut goals = Vec::new();
    let mut add = |name: &str, setting, change, is_good, most_wrong, most_minutes| {
        goals.push(Goal { name: name.into(), setting, change, is_good, most_wrong, most_minutes });
    };
    let shape = |name| Change { slower_shape: Some(name), ..Change::NONE };
    let faults = [
        ("2% of requests stall 1 s before the first token", FIRST_TOKEN_STALLS),
        ("2% stall 1 s within the reply", STALLS_WITHIN),
        ("0.5% errors", ERRORS),
        ("20% less capacity", LESS_CAPACITY),
        ("the mix's rarest shape 30% slower", shape("long")),
    ];
    for (tails, heavy_tails) in [("", false), (", heavy tails", true)] {
        let usual = Setting { heavy_tails, ..Setting::USUAL };
        let mut add = |name: &str, setting, change, is_good, wrong, minutes| {
            add(&format!("{name}{tails}"), setting, change, is_good, Some(wrong), minutes)
        };
        add("unchanged", usual, Change::NONE, true, 0.02, Some(10.0));
        add("unchanged, 8% run noise", Setting { run_noise: 0.08, ..usual }, Change::NONE, true, 0.05, None);
        add(
            "unchanged, one deployment a side",
            Setting { restarts: false, ..usual },
            Change::NONE,
            true,
            0.03,
            None,
        );
        add("latency +10%", usual, TEN_PERCENT, false, 0.05, None);
        faults.iter().for_each(|(name, change)| add(name, usual, *change, false, 0.05, None));
        add("three times as slow", usual, TRIPLED, false, 0.0, Some(3.0));
        add("steps three times as slow", usual, Change::of("sim-slowdown: 3"), false, 0.0, Some(3.0));
        let sometimes = |change| Change { rounds: 1.0 / 3.0, ..change };
        add(
            "a third of rounds has 25% errors",
            usual,
            sometimes(Change::of("sim-error-share: 0.25")),
            false,
            0.0,
            None,
        );
        add("a third of rounds has twice the latency", usual, sometimes(DOUBLED), false, 0.1, None);
    }
    let quiet = Setting {
        config: "gate: {margin: 5%}",
        history: true,
        run_noise: 0.01,
        deployment_noise: 0.01,
        ..Setting::USUAL
    };
    add("margin 5%: unchanged", quiet, Change::NONE, true, Some(0.02), Some(15.0));
    add("margin 5%: latency +5%", quiet, FIVE_PERCENT, false, Some(0.05), Some(15.0));

    let (usual, standing) = (Setting::USUAL, Setting { restarts: false, ..Setting::USUAL });
    let limited = Setting { profile: "max-num-seqs: 32", ..usual };
    add("unchanged, a server that queues", limited, Change::NONE, true, None, None);
    add(
        "unchanged, 0.2% errors on both sides",
        Setting { profile: "sim-error-share: 0.002", ..usual },
        Change::NONE,
        true,
        None,
        None,
    );
    add(
        "max-num-seqs from 4 to 64",
        Setting { profile: "max-num-seqs: 4", ..usual },
        Change::of("max-num-seqs: 64"),
        true,
        None,
        None,
    );
    add("steps 10% slower", usual, Change::of("sim-slowdown: 1.1"), false, None, None);
    add("latency +10%, 8% run noise", Setting { run_noise: 0.08, ..usual }, TEN_PERCENT, false, None, None);
    add(
        "a chat template 400 tokens longer",
        usual,
        Change::of("sim-extra-template-tokens: 400"),
        false,
        None,
        None,
    );
    add("prefix caching off", usual, Change::of("enable-prefix-caching: false"), false, None, None);
    add("one deployment a side: latency +10%", standing, TEN_PERCENT, false, None, None);
    add("one deployment a side: latency +20%", standing, TWENTY_PERCENT, false, None, None);
    add("one deployment a side: latency +30%", standing, THIRTY_PERCENT, false, None, None);
    add("max-num-seqs from 32 to 128", limited, Change::of("max-num-seqs: 128"), true, None, None);
    add(
        "max-num-seqs from 64 to 128",
        Setting { profile: "max-num-seqs: 64", ..usual },
        Change::of("max-num-seqs: 128"),
        true,
        None,
        None,
    );
    let freezes = Change { rounds: 0.5, ..Change::of("sim-stall: 1s\nsim-stall-every: 23s") };
    add("the engine freezes for 1 s in half of the rounds", usual, freezes, false, None, None);
    goals
}
