//! Two sides' runs, for a test to spoil and judge.

use infercanary_judge::{self as judge, Case, Decision, Estimate, Kind, Missing, Side, Status, Verdict};
use infercanary_model::{
    Metric, Percentile, Summary,
    config::{Config, Target},
    schedule::seed_of_round,
};
use infercanary_report::verdict as render;
use infercanary_sim::{Player, Profile};

pub const START: f64 = 1_800_000_000.0;
pub const DAY: f64 = 86_400.0;
const ROUND: f64 = 1_000.0;

/// About 300 requests that the default simulator serves with ease.
pub const STEADY: &str = "{name: steady, stages: [{duration: 50s, rate: 6}], \
                          shapes: [{name: small, prompt_tokens: 512, output_tokens: 32}]}";
/// More than it can serve.
pub const BURST: &str = "{name: burst, overload: true, stages: [{duration: 10s, rate: 80}], max_in_flight: 32, \
                         shapes: [{name: small, prompt_tokens: 512, output_tokens: 32}]}";

#[derive(Clone)]
pub struct Lab {
    pub config: Config,
    pub baseline: Vec<Summary>,
    pub candidate: Vec<Summary>,
    pub history: Vec<Summary>,
    pub revision: Option<&'static str>,
    pub missing: Option<Missing>,
    pub patterns: Vec<String>,
    pub out_of_time: bool,
    pub now: f64,
}

impl Lab {
    /// Three pairs of `steady`, with one deployment a side and `profile` on the candidate's.
    pub fn new(profile: &str) -> Self {
        Self::of(&[STEADY], ["", profile], 3)
    }

    pub fn of(patterns: &[&str], profiles: [&str; 2], rounds: u64) -> Self {
        let config = Config::from_yaml(&format!("patterns: [{}]", patterns.join(", "))).unwrap();
        Self {
            baseline: measure(&config, profiles[0], "main", 0.0, rounds),
            candidate: measure(&config, profiles[1], "pull", ROUND / 2.0, rounds),
            history: Vec::new(),
            revision: None,
            missing: None,
            patterns: Vec::new(),
            out_of_time: false,
            now: START + rounds as f64 * ROUND,
            config,
        }
    }

    /// Replaces the config, whose patterns have been measured by now.
    pub fn with(self, yaml: &str) -> Self {
        let patterns = format!("patterns: [{STEADY}, {BURST}]");
        Self { config: Config::from_yaml(&format!("{patterns}\n{yaml}")).unwrap(), ..self }
    }

    /// As if both servers had been started anew for each round.
    pub fn with_restarts(mut self) -> Self {
        self.baseline.iter_mut().chain(&mut self.candidate).for_each(restart);
        self
    }

    fn case(&self) -> Case<'_> {
        Case {
            baseline: Side { label: "main.yaml", runs: &self.baseline, ..Side::default() },
            candidate: Side {
                label: "pull.yaml",
                revision: self.revision,
                runs: &self.candidate,
                missing: self.missing.as_ref(),
            },
            history: &self.history,
            config: &self.config,
            patterns: &self.patterns,
            out_of_time: self.out_of_time,
            now: self.now,
        }
    }

    pub fn judge(&self) -> Verdict {
        judge::judge(&self.case())
    }

    pub fn next_seeds(&self) -> Vec<u32> {
        judge::next_seeds(&self.case())
    }

    #[track_caller]
    pub fn expect(&self, decision: Decision) -> Verdict {
        let verdict = self.judge();
        assert_eq!(verdict.decision, decision, "{}", render::text(&verdict));
        verdict
    }

    /// Expects that this finding is the first reason not to pass.
    #[track_caller]
    pub fn expect_barred(&self, kind: Kind) -> Verdict {
        let verdict = self.expect(Decision::Inconclusive);
        assert_eq!(
            verdict.findings.first().map(|finding| finding.kind()),
            Some(kind),
            "{}",
            render::text(&verdict)
        );
        verdict
    }

    /// Expects a regression, and returns its worst measure.
    #[track_caller]
    pub fn expect_worse(&self) -> Estimate {
        self.expect(Decision::Regression).measures.remove(0)
    }
}

/// Rounds of one deployment, the first ending `offset` after the start.
pub fn measure(config: &Config, profile: &str, revision: &str, offset: f64, rounds: u64) -> Vec<Summary> {
    let profile = Profile::from_yaml(&format!("sim-step-noise: 0.05\n{profile}")).unwrap();
    let mut player = Player::new(Profile { seed: Some(offset.abs() as u64), ..profile }).unwrap();
    let patterns = config.patterns_for(&Target::new("t", "http://127.0.0.1".parse().unwrap()));
    let mut runs = Vec::new();
    for round in 0..rounds {
        for (index, pattern) in patterns.iter().enumerate() {
            let mut run = player.run(pattern, seed_of_round(round)).summary;
            run.ended = START + offset + round as f64 * ROUND + index as f64;
            (run.target, run.origin, run.sequence) = (revision.into(), format!("at {offset}"), round + 1);
            (run.identity.revision, run.identity.deployment) =
                (revision.into(), (START + offset).to_string());
            runs.push(run);
        }
    }
    runs
}

pub fn restart(run: &mut Summary) {
    run.identity.deployment = format!("{}.{}", run.identity.deployment, run.sequence);
}

/// Changes every latency of a run that is not at the timeout. A typical one changes as a median does.
pub fn change_latencies(run: &mut Summary, mut change: impl FnMut(Metric, Percentile, f64) -> f64) {
    for shape in run.shapes.values_mut() {
        for &metric in Metric::ALL {
            let typical = &mut shape[metric].typical;
            *typical =
                typical.map(|value| change(metric, Percentile::P50, value).clamp(f64::MIN, run.timeout));
            for &percentile in Percentile::ALL {
                let slot = shape[metric].slot(percentile);
                if let Some(value) = slot.as_mut().filter(|value| **value < run.timeout) {
                    *value = change(metric, percentile, *value).clamp(f64::MIN, run.timeout);
                }
            }
        }
    }
}

pub fn slow_down(run: &mut Summary, factor: f64) {
    change_latencies(run, |_, _, value| value * factor);
}

/// The names of a verdict's measures that have this status.
pub fn those(verdict: &Verdict, status: Status) -> Vec<String> {
    verdict.measures.iter().filter(|measure| measure.status == status).map(render::title).collect()
}

/// Turns so many of a run's served requests into errors.
pub fn fail(run: &mut Summary, errors: u64) {
    (run.outcomes.ok, run.outcomes.error) = (run.outcomes.ok - errors, run.outcomes.error + errors);
    run.delivery = Some(run.outcomes.ok as f64 / run.offered as f64);
}

/// Pairs with restarts and a candidate whose latencies are `factor` times as long.
pub fn slower(factor: f64, rounds: u64) -> Lab {
    let uniform = STEADY.replace("stages", "arrivals: uniform, stages").replace("50s", "10s");
    let mut lab = Lab::of(&[&uniform], ["", ""], rounds).with_restarts();
    lab.candidate.iter_mut().for_each(|run| slow_down(run, factor));
    lab
}
