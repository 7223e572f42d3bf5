//! A quick look at the study in `benches/study`, which takes too long for every change.

#[path = "../benches/study/goals.rs"]
mod goals;
#[path = "../benches/study/machine.rs"]
mod machine;

use infercanary_judge::{Scope, Statistic};
use infercanary_model::Metric;

use self::machine::{Setting, trial};

/// Four pull requests a row cannot measure a rate. But one that keeps its goal is seldom wrong twice.
#[test]
fn no_row_of_the_study_is_far_from_its_goal() {
    let (mut wrong, mut count) = (0, 0);
    for (row, goal) in (0..).zip(goals::all()).filter(|(_, goal)| goal.most_wrong.is_some()) {
        let rates = goal.measure(4 * row..4 * row + 4);
        assert!(goal.is_met(&rates) || rates.wrong.len() <= 1, "{}: {:?}", goal.name, rates.verdicts);
        assert!(goal.most_minutes.is_none_or(|most| rates.minutes < 1.5 * most), "{}", goal.name);
        (wrong, count) = (wrong + rates.wrong.len(), count + rates.count);
    }
    assert!(wrong * 20 <= count, "{wrong} of {count} verdicts are wrong");
}

#[test]
fn the_changes_are_as_large_as_their_names_say() {
    let quiet = Setting { run_noise: 0.0, deployment_noise: 0.0, freezes: 0.0, ..Setting::USUAL };
    let lasting = Setting {
        config: "patterns: [{name: flood, overload: true, max_in_flight: 128, stages: [{duration: 60s, rate: 40}], shapes: [{name: small, prompt_tokens: 512, output_tokens: 128}]}]",
        ..quiet
    };
    let latency = (quiet, (Statistic::Typical(Metric::ServedE2e), Scope::Calm));
    for (change, (setting, measure), expected) in [
        (goals::FIVE_PERCENT, latency, 0.05),
        (goals::TEN_PERCENT, latency, 0.1),
        (goals::TWENTY_PERCENT, latency, 0.2),
        (goals::THIRTY_PERCENT, latency, 0.3),
        (goals::DOUBLED, latency, 1.0),
        (goals::TRIPLED, latency, 2.0),
        (goals::LESS_CAPACITY, (lasting, (Statistic::Capacity, Scope::Overload)), -0.2),
    ] {
        let measures = trial(setting, change, 1).verdict.measures;
        let found =
            measures.iter().find(|found| (found.statistic, found.scope) == measure).expect("it is declared");
        println!("{expected}: {}", found.change);
        assert!((found.change / expected - 1.0).abs() < 0.1, "{:?}: {}", change.profile, found.change);
    }
}
