//! Pairs from two servers that take turns.

use std::{ops::ControlFlow, time::Duration};

use anyhow::{Result, bail};
use infercanary_judge::{Case, Finding, Kind, Missing, Note, Role, Side, Verdict, judge};
use infercanary_model::{
    Calibration, Driver, Pattern, Summary,
    answers::Question,
    config::{Config, Only},
    run::Run,
    schedule::seed_of_round,
};

use crate::measure::{Pairs, until_decided};

/// The machine that both sides are measured on: a real one, or a simulated one in a study.
#[expect(async_fn_in_trait, reason = "the gate runs on one thread")]
pub trait Testbed {
    /// A side's server is up until this is dropped.
    type Running;

    /// The time since measuring began, and the wall clock in Unix seconds.
    fn clock(&self) -> (Duration, f64);
    /// The user's name for a side, and what measures it.
    fn side(&self, role: Role) -> (&str, &Driver);
    /// Has a side's prompts sized like this from now on.
    fn size_prompts(&mut self, role: Role, sizing: Calibration);
    /// Announces a pair, of about `to_go` that are still needed.
    fn announce(&mut self, pair: usize, to_go: usize);
    /// Brings a side's server up and warms it. Where it does not start, the end of its log says why.
    async fn start(&mut self, role: Role) -> Result<Result<Self::Running, String>>;
    async fn run(&mut self, role: Role, pattern: &Pattern, seed: u32) -> Result<Run>;
    /// Checks its answers, unless it has none to give.
    async fn answers(&mut self, role: Role, questions: &[Question]) -> Result<Option<Run>>;
    /// Stops a server. If it had already ended, this gives the end of its log.
    fn stop(&mut self, server: Self::Running) -> Option<String>;
    /// Stores a run as soon as it has ended.
    fn keep(&mut self, run: Run) -> Result<()>;
}

/// Measures both sides in turn until the judge can decide. `earlier` holds stored runs of the baseline, of
/// the candidate and of history.
pub async fn compare(
    testbed: &mut impl Testbed,
    config: &Config,
    earlier: [Vec<Summary>; 3],
) -> Result<Verdict> {
    let [baseline, candidate, history] = earlier;
    let driver = testbed.side(Role::Candidate).1;
    let last =
        candidate.iter().rfind(|run| run.answers.is_none() && run.identity.revision == driver.revision());
    let (patterns, first_round) =
        (config.patterns_for(&driver.target), last.map_or(0, |run| u64::from(run.seed) + 1));
    let runs = [baseline, candidate];
    until_decided(
        &mut Turns {
            testbed,
            config,
            patterns,
            runs,
            history,
            first_round,
            pairs: 0,
            asked: [false; 2],
            crash: None,
        },
        &config.gate,
    )
    .await
}

struct Turns<'a, T> {
    testbed: &'a mut T,
    config: &'a Config,
    patterns: Vec<Pattern>,
    runs: [Vec<Summary>; 2],
    history: Vec<Summary>,
    first_round: u64,
    pairs: usize,
    /// Whether each side has given a valid check of answers.
    asked: [bool; 2],
    /// The first server that ended under load, and the end of its log.
    crash: Option<(Role, String)>,
}

impl<T: Testbed> Pairs for Turns<'_, T> {
    fn verdict(&self, out_of_time: bool) -> Result<Verdict> {
        let mut verdict = self.judge(None, out_of_time);
        if let Some((role, log)) = &self.crash {
            verdict.notes.push(Note::Crashed(*role));
            verdict.log_tail = Some(log.clone());
        }
        Ok(verdict)
    }

    fn time_with_next_pair(&self) -> Duration {
        self.testbed.clock().0.mul_f64(1.0 + 1.0 / self.pairs as f64)
    }

    async fn add_pair(&mut self, to_go: usize) -> Result<ControlFlow<Verdict, bool>> {
        let (seed, mut order) =
            (seed_of_round(self.first_round + self.pairs as u64), [Role::Baseline, Role::Candidate]);
        // Whatever drifts over time then falls on both sides alike.
        order.rotate_left(self.pairs % 2);
        self.pairs += 1;
        self.testbed.announce(self.pairs, to_go);
        for role in order {
            let server = match (self.testbed.start(role).await?, role) {
                (Ok(server), _) => server,
                (Err(log), Role::Baseline) => {
                    return self.without_baseline(log).await.map(ControlFlow::Break);
                }
                (Err(log), Role::Candidate) => {
                    return self.without_candidate(seed, &log).map(ControlFlow::Break);
                }
            };
            // The baseline starts first. Sized by its own count, a longer chat template would cost the candidate nothing.
            let sizing = self.testbed.side(Role::Baseline).1.sizing();
            self.testbed.size_prompts(role, sizing);
            let is_broken = !self.asked[role as usize] && self.ask(role).await?;
            for pattern in
                self.patterns.iter().filter(|_| !is_broken && self.config.only != Some(Only::Answers))
            {
                let run = self.testbed.run(role, pattern, seed).await?;
                self.runs[role as usize].push(run.summary.clone());
                self.testbed.keep(run)?;
            }
            self.crash = self.crash.take().or(self.testbed.stop(server).map(|log| (role, log)));
        }
        Ok(ControlFlow::Continue(true))
    }
}

impl<T: Testbed> Turns<'_, T> {
    /// Checks a side's answers, and says whether they are a regression, which no traffic would undo.
    async fn ask(&mut self, role: Role) -> Result<bool> {
        let Some(settings) = self.config.answers() else { return Ok(false) };
        let Some(run) = self.testbed.answers(role, &settings.questions(&self.patterns)).await? else {
            return Ok(false);
        };
        self.asked[role as usize] = run.summary.valid;
        self.runs[role as usize].push(run.summary.clone());
        self.testbed.keep(run)?;
        let is_about_answers = |finding: &Finding| {
            matches!(finding.kind(), Kind::BrokenAnswers | Kind::Drift | Kind::LostAbility)
        };
        Ok(role == Role::Candidate && self.judge(None, false).findings.iter().any(is_about_answers))
    }

    fn without_candidate(&mut self, seed: u32, log: &str) -> Result<Verdict> {
        let ((label, driver), now) = (self.testbed.side(Role::Candidate), self.testbed.clock().1);
        let record = Summary::failed_start(&driver.target, &self.patterns[0], driver.revision(), seed, now);
        let verdict = Verdict::did_not_start(label, log);
        self.testbed.keep(record.into()).map(|()| verdict)
    }

    /// A candidate that starts may be the baseline's repair, which must get a verdict that can be accepted.
    /// If neither starts, the fault is more likely in the command or the machine.
    async fn without_baseline(&mut self, log: String) -> Result<Verdict> {
        let label = self.testbed.side(Role::Baseline).0.to_owned();
        if self.pairs == 1 && self.testbed.start(Role::Candidate).await?.is_err() {
            bail!("the baseline's server ({label}) did not start, and neither did the candidate's:\n{log}");
        }
        Ok(Verdict { log_tail: Some(log), ..self.judge(Some(&Missing::DidNotStart(label)), false) })
    }

    fn judge(&self, no_baseline: Option<&Missing>, out_of_time: bool) -> Verdict {
        let side = |role, missing| {
            let (label, driver) = self.testbed.side(role);
            Side {
                label,
                revision: driver.target.revision.as_deref(),
                runs: &self.runs[role as usize],
                missing,
            }
        };
        judge(&Case {
            baseline: side(Role::Baseline, no_baseline),
            candidate: side(Role::Candidate, None),
            history: &self.history,
            config: self.config,
            patterns: &self.patterns.iter().map(|pattern| pattern.name.clone()).collect::<Vec<_>>(),
            out_of_time,
            now: self.testbed.clock().1,
        })
    }
}
