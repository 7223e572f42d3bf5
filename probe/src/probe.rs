//! Measures one target, one run at a time.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use infercanary_model::{
    config::{Objective, Target},
    figure::Figure,
    holdback::HoldBack,
    outcome::{Ending, Reason},
    pattern::Pattern,
    recorder::Recorder,
    run::Run,
    summary::{Identity, Invalid},
};

use crate::{
    Error,
    body::{Dialect, Template},
    engine::{Engine, Event, State},
    monitor::{Lives, Look, Monitor, ServedModel},
    pacer::Pacer,
    prompt::Writer,
    request::Sender,
    setup::{Failing, Questions, Setup},
};

/// Time for the pacer's thread to start and write the first prompt.
const HEAD_START: Duration = Duration::from_millis(10);
/// Between tries at a sleeping server that answers with an error while it starts.
const WAKE_RETRY: Duration = Duration::from_millis(250);

type Observer<'a> = &'a mut (dyn FnMut(Event<'_>) + Send);

/// Measures one target.
pub struct Probe {
    target: Target,
    objectives: Vec<Objective>,
    max_lag: Duration,
    hold_back: Option<(HoldBack, Instant)>,
    monitor: Monitor,
    /// What the server said of itself when it last answered.
    look: Look,
    setup: Setup,
    /// The look that `setup` was learnt under.
    set_up_for: Option<Look>,
    /// Why the last try at setting up failed.
    failing: Option<Failing>,
    origin: String,
    sequences: HashMap<String, u64>,
}

impl Probe {
    /// A probe that sends exactly what it is asked to. Fails if the target's secrets or certificates are unusable.
    pub fn new(target: Target, objectives: Vec<Objective>, max_lag: Duration) -> Result<Self, Error> {
        Sender::new(&target)?;
        Ok(Self {
            objectives,
            max_lag,
            hold_back: None,
            monitor: Monitor::default(),
            look: Look::default(),
            setup: Setup::default(),
            set_up_for: None,
            failing: None,
            origin: format!("{:012x}", rand::random::<u64>() >> 16),
            sequences: HashMap::new(),
            target,
        })
    }

    /// The same probe, holding back when a shared target is busy.
    pub fn yielding_to_users(mut self) -> Self {
        self.hold_back =
            (!self.target.dedicated).then(|| (HoldBack::new(self.target.busy_at), Instant::now()));
        self
    }

    /// Its target.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The origin of its runs.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Points it at another deployment of its target. Its runs go on being numbered in one sequence.
    pub fn retarget(&mut self, target: Target) {
        (self.target, self.monitor) = (target, Monitor::default());
        (self.look, self.set_up_for, self.failing) = (Look::default(), None, None);
    }

    /// The model, as of the last [`Self::prepare`].
    pub fn model(&self) -> &ServedModel {
        &self.look.model
    }

    /// The fewest tokens that a prompt can have, as of the last [`Self::prepare`].
    pub fn shortest_prompt(&self) -> u32 {
        self.setup.calibration.shortest()
    }

    /// Says what of a pattern cannot fit the model, as of the last [`Self::prepare`].
    pub fn check_fit(&self, pattern: &Pattern) -> Result<(), Error> {
        self.model().context.map_or(Ok(()), |context| pattern.fits(context)).map_err(Error::Refused)
    }

    /// What is deployed, as of the last [`Self::prepare`].
    pub fn revision(&self) -> &str {
        self.target.revision.as_deref().unwrap_or(self.look.revision())
    }

    /// Reads who the server is, and sends it no work.
    pub async fn identify(&mut self) -> Result<(), Error> {
        self.look = self.monitor.connect(&self.target).await?.or(&self.look);
        Ok(())
    }

    /// Reads who the server is and, if that is new, learns how to ask it. Call it before each run.
    pub async fn prepare(&mut self, timeout: Duration, observer: Observer<'_>) -> Result<(), Error> {
        self.identify().await?;
        if self.set_up_for.as_ref() == Some(&self.look) {
            return Ok(());
        }
        // What has answered so far may have been a placeholder for the server.
        self.monitor.forget_version_page();
        let sender = Sender::new(&self.target)?;
        let questions = Questions {
            target: &self.target,
            sender: &sender,
            model: self.look.model.name.as_deref(),
            timeout,
        };
        match questions.learn(self.look.model.context).await? {
            Ok((setup, used)) => {
                (self.setup, self.set_up_for, self.failing) = (setup, Some(self.look.clone()), None);
                used.into_iter().for_each(|usage| observer(Event::Setup(usage)));
            }
            Err(failing) => self.failing = Some(failing),
        }
        Ok(())
    }

    /// Fails if the last [`Self::prepare`] met a server that seems to be still loading.
    pub fn check_started(&self) -> Result<(), Error> {
        match self.failing.as_ref().filter(|failing| failing.starting) {
            Some(failing) => {
                Err(Error::Unreachable { url: self.target.url.to_string(), cause: failing.detail.clone() })
            }
            None => Ok(()),
        }
    }

    /// Sends one small request and nothing before it, and gives the time to its first token.
    /// A server that answers with errors while it starts is asked again, on the same clock.
    pub async fn wake(
        &mut self,
        timeout: Duration,
        observer: Observer<'_>,
    ) -> Result<Option<Duration>, Error> {
        let (sender, due) = (Sender::new(&self.target)?, Instant::now());
        let model = self.look.model.asked_of(&self.target);
        let questions = Questions { target: &self.target, sender: &sender, model, timeout };
        let dialect = if self.set_up_for.is_some() { self.setup.dialect } else { Dialect::Bare };
        while due.elapsed() < timeout {
            match questions.ask(dialect, "wake", due).await.attempt.ending {
                Ending::Ok(reply) => {
                    observer(Event::Setup(reply.usage));
                    return Ok(Some(reply.ttft));
                }
                Ending::Error(Reason::Rejected) => break,
                _ => tokio::time::sleep(WAKE_RETRY).await,
            }
        }
        Ok(None)
    }

    /// Sends a pattern and drains it. Dropping the future abandons the run and its requests.
    ///
    /// It also works after a failed [`Self::prepare`], so that an outage is measured like anything else.
    pub async fn run(&mut self, pattern: &Pattern, seed: u32, observer: Observer<'_>) -> Result<Run, Error> {
        let sender = Arc::new(Sender::new(&self.target)?);
        let model = self.look.model.asked_of(&self.target);
        let template = Template::new(&self.target, model, self.setup.dialect);
        self.warn_of_inexact_prompts(pattern);
        self.hold_back.iter_mut().for_each(|(policy, _)| policy.start_run());
        let first_reading = self.monitor.read().await;
        let (start, started) = (Instant::now() + HEAD_START, unix_seconds() + HEAD_START.as_secs_f64());
        let pacer = Pacer::start(
            pattern.clone(),
            seed,
            start,
            template,
            Writer::new(self.setup.calibration).within(self.look.model.context),
        )?;
        let mut engine = Engine {
            name: &self.target.name,
            pattern,
            sender,
            recorder: Recorder::new(pattern, &self.objectives).expecting_users(!self.target.dedicated),
            lives: Lives::new(started),
            hold_back: self.hold_back.as_mut(),
            observer,
            start,
            max_lag: self.max_lag,
            state: State::default(),
        };
        engine.take(&first_reading, Duration::ZERO);
        let (watcher, readings) = self.monitor.watch(pattern.sample_interval(), &first_reading);
        engine.drive(pacer, readings).await;
        drop(watcher);
        let (duration, ended) = (start.elapsed(), unix_seconds());
        let (last_reading, after) = tokio::join!(self.monitor.read(), self.monitor.look(&self.target));
        engine.take(&last_reading, duration);

        let Engine { mut recorder, lives, state, .. } = engine;
        let lag = |quantile| state.lags.quantile(quantile, 0, 0.0);
        for (found, reason) in [
            (
                lives.restarted() || after.as_ref().is_ok_and(|after| self.look.contradicts(after)),
                Invalid::ServerChanged,
            ),
            (
                (ended - started - duration.as_secs_f64()).abs() > 1.0 + duration.as_secs_f64() / 1e3,
                Invalid::ClockJump,
            ),
            // A client that is always a little late never trips the limit for one request.
            (
                state.lags.count() >= 20 && lag(0.5) > Some(self.max_lag.as_secs_f64() / 10.0),
                Invalid::ClientLate,
            ),
        ] {
            if found {
                recorder.invalidate(reason);
            }
        }
        let look = after.map_or_else(|_| self.look.clone(), |after| self.look.clone().or(&after));
        let mut run = recorder.finish(duration, self.target.price_per_hour);
        let summary = &mut run.summary;
        summary.figures.set(Figure::SendLag, lag(0.99));
        let sequence = self.sequences.entry(pattern.name.clone()).or_default();
        *sequence += 1;
        (summary.sequence, summary.seed, summary.ended) = (*sequence, seed, ended);
        (summary.target, summary.origin) = (self.target.name.clone(), self.origin.clone());
        summary.workload = self.target.workload(pattern);
        summary.identity = Identity {
            revision: self.target.revision.clone().unwrap_or_else(|| look.revision().into()),
            deployment: lives.deployment(),
            version: look.version,
            model: model.unwrap_or_default().into(),
            gpu: std::mem::take(&mut summary.identity.gpu),
            simulated: self.look.model.simulated,
            dedicated: self.target.dedicated,
        };
        Ok(run)
    }

    fn warn_of_inexact_prompts(&self, pattern: &Pattern) {
        if let (Some(Failing { detail, .. }), None) = (&self.failing, &self.set_up_for) {
            tracing::warn!(
                "{}: first requests failed, so prompt lengths are estimates: {detail}",
                self.target.name
            );
        }
        let shortest = self.shortest_prompt();
        let first_run = !self.sequences.contains_key(&pattern.name);
        for shape in pattern.shapes.iter().filter(|shape| first_run && shape.prompts.is_none()) {
            if shape.prompt_tokens.range().0 + 4 < shortest {
                let (target, shape) = (&self.target.name, &shape.name);
                tracing::warn!(
                    "{target}: shape `{shape}` gets at least {shortest} prompt tokens, for the chat template"
                );
            }
        }
    }
}

/// The wall clock, to the millisecond.
pub fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |since| since.as_millis() as f64 / 1e3)
}
