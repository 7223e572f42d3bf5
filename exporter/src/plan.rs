//! What the exporter will do for one target, and what that sends in a day.

use std::{fmt, sync::Arc, time::Duration};

use infercanary_io::http;
use infercanary_model::{
    Pattern,
    answers::{Question, sampled, tokens_at_most},
    config::{AnswerSettings, Config, Objective, Target},
    schedule::{self, SEEDS},
};
use infercanary_probe::Probe;

use crate::{Error, budget::DAY, holdback::HoldBack};

/// The share of a token budget that checks of answers may take.
const ANSWERS_SHARE: f64 = 0.1;
/// The share that is set aside for heartbeats.
const HEARTBEAT_SHARE: f64 = 0.05;

/// Everything that a target's worker depends on. A reload restarts the worker only if this changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub(crate) target: Target,
    pub(crate) patterns: Vec<Pattern>,
    pub(crate) objectives: Vec<Objective>,
    pub(crate) max_lag: Duration,
    /// How long a summary stays up before the next may replace it.
    pub(crate) hold: Duration,
    /// The tokens of a round under each seed.
    pub(crate) round_tokens: Vec<u64>,
    pub(crate) answers: Option<AnswerPlan>,
    pub(crate) heartbeat: Option<HeartbeatPlan>,
    /// The tokens a day that heartbeats leave for the rest.
    pub(crate) budget: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct HeartbeatPlan {
    pub interval: Duration,
    pub tokens_per_second: Option<f64>,
}

/// How a target's answers are checked.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AnswerPlan {
    pub questions: Arc<[Question]>,
    pub drift_limit: f64,
    /// The most that a check takes.
    pub tokens: u64,
    pub interval: Duration,
}

impl AnswerPlan {
    /// None where a check does not fit its share of the budget.
    fn new(settings: &AnswerSettings, target: &Target, patterns: &[Pattern]) -> Option<Self> {
        let questions = settings.questions(patterns);
        let once = tokens_at_most(&questions);
        let tokens = if target.may_be_loaded() { 2 * once + tokens_at_most(&sampled()) } else { once };
        let days =
            target.token_budget().map_or(0.0, |budget| tokens as f64 / (ANSWERS_SHARE * budget as f64));
        if days > 1.0 {
            tracing::warn!(
                "{}: answers are not checked, as that takes up to {tokens} tokens, over a tenth of the `token_budget`",
                target.name
            );
            return None;
        }
        let interval = settings.interval.max(DAY.mul_f64(days));
        Some(Self { questions: questions.into(), drift_limit: settings.drift, tokens, interval })
    }
}

impl Plan {
    /// A plan for each target. Fails if a secret is missing or a round exceeds its budget.
    pub fn for_config(config: &Config) -> Result<Vec<Self>, Error> {
        if let Some(token) = &config.control_token {
            http::secret(token).map_err(|error| Error::Config(format!("control_token: {error}")))?;
        }
        let plan = |target: &Target| {
            Self::new(config, target)
                .map_err(|cause| Error::Config(format!("target `{}`: {cause}", target.name)))
        };
        config.targets.iter().map(plan).collect()
    }

    fn new(config: &Config, target: &Target) -> Result<Self, String> {
        let patterns = config.patterns_for(target);
        let mut round_tokens = vec![0; SEEDS as usize];
        for pattern in &patterns {
            round_tokens.iter_mut().zip(schedule::tokens(pattern)).for_each(|(round, run)| *round += run);
        }
        if let Some((budget, round)) =
            target.token_budget().zip(round_tokens.iter().max()).filter(|(budget, round)| budget < round)
        {
            return Err(format!(
                "one round takes {round} tokens, over the `token_budget` of {budget} a day; raise it or send less"
            ));
        }
        // A target that sleeps, or that only a lease brings up, must be left alone.
        let beats = !config.heartbeat.is_zero() && target.sleeps.is_none() && !target.on_demand;
        let largest_round = round_tokens.iter().copied().max().unwrap_or(0);
        let set_aside = |budget: u64| {
            ((budget as f64 * HEARTBEAT_SHARE) as u64).min(budget - largest_round) * u64::from(beats)
        };
        let tokens_per_second =
            target.token_budget().map(|budget| set_aside(budget) as f64 / DAY.as_secs_f64());
        let plan = Self {
            heartbeat: beats.then_some(HeartbeatPlan { interval: config.heartbeat, tokens_per_second }),
            budget: target.token_budget().map(|budget| budget - set_aside(budget)),
            target: target.clone(),
            objectives: config.objectives_for(target),
            max_lag: config.max_lag,
            hold: config.scrape_interval * 2,
            round_tokens,
            answers: config.answers().and_then(|settings| AnswerPlan::new(settings, target, &patterns)),
            patterns,
        };
        plan.probe().map(|_| plan)
    }

    /// A new probe of its target. Fails if a secret or a certificate is unusable.
    pub(crate) fn probe(&self) -> Result<Probe, String> {
        let probe = Probe::new(self.target.clone(), self.objectives.clone(), self.max_lag);
        let mut probe = probe.map_err(|error| error.to_string())?;
        probe.repeats_runs = false;
        probe.assume_warm();
        if !self.target.dedicated {
            probe.driver.admission = Some(Box::new(HoldBack::new(self.target.busy_at)));
        }
        Ok(probe)
    }

    /// The time that a sleeping target is left alone. The margin is for autoscalers that look only now and then.
    pub(crate) fn silence(&self) -> Duration {
        self.target
            .sleeps
            .map_or(Duration::ZERO, |sleeps| sleeps.after + (sleeps.after / 5).max(Duration::from_secs(1)))
    }

    fn mean_round_tokens(&self) -> f64 {
        self.round_tokens.iter().sum::<u64>() as f64 / f64::from(SEEDS)
    }

    /// The least time between the starts of rounds, budget included.
    pub(crate) fn period(&self) -> Duration {
        let traffic: Duration = self.patterns.iter().filter_map(Pattern::duration).sum();
        let afforded = self.budget.map(|budget| DAY.mul_f64(self.mean_round_tokens() / budget as f64));
        (traffic + self.silence())
            .max(self.target.interval())
            .max(self.hold)
            .max(afforded.unwrap_or_default())
    }
}

/// What it sends in a day, for the start-up log and `--config.check`.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Target { name, url, on_demand, .. }, tokens) = (&self.target, self.mean_round_tokens());
        let requests: f64 = self.patterns.iter().map(Pattern::requests).sum();
        write!(f, "{name} ({url}): {requests:.0} requests and {tokens:.0} tokens a round, ")?;
        if *on_demand {
            f.write_str("only while leased")?;
        } else {
            let rounds = DAY.div_duration_f64(self.period());
            let heartbeats = self.target.token_budget().unwrap_or(0) - self.budget.unwrap_or(0);
            let tokens = tokens * rounds + heartbeats as f64;
            write!(f, "up to {:.0} requests and {tokens:.0} tokens a day", requests * rounds)?;
        }
        match self.target.token_budget() {
            Some(budget) => write!(f, " (token_budget: {budget})")?,
            None => f.write_str(" (no token_budget)")?,
        }
        if let Some(AnswerPlan { tokens, interval, .. }) = &self.answers {
            write!(f, "; answers take up to {tokens} tokens, at most every {:.0} s", interval.as_secs_f64())?;
        }
        if let Some(HeartbeatPlan { interval, .. }) = self.heartbeat {
            write!(f, "; a heartbeat every {interval:?}")?;
        }
        for pattern in &self.patterns {
            pattern.sources().iter().try_for_each(|source| write!(f, "; in `{}`, {source}", pattern.name))?;
        }
        Ok(())
    }
}
