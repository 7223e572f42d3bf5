//! Measures one target, one run at a time.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use infercanary_io::{Error, unix_seconds};
use infercanary_model::{
    Driver, Ending, Event, Figure, Observer, Pattern, Reason, ServerInfo, Summary,
    answers::Question,
    config::{Objective, Target},
    run::Run,
    text, tokens,
};

use crate::{
    answers::Examiner,
    monitor::Monitor,
    protocol::{Dialect, add_headers},
    request::Sender,
    setup::{Negotiator, SetupFailure, may_be_ours},
    sockets::Sockets,
    writer::{Sent, Writer},
};

/// Between tries at a sleeping server that answers with an error while it starts.
const WAKE_RETRY: Duration = Duration::from_millis(250);

pub struct Probe {
    /// Its target, and what the last [`Self::prepare`] learnt of the server.
    pub driver: Driver,
    /// A run that the client's own ways have spoilt is sent once more. A token budget leaves no room for that.
    pub repeats_runs: bool,
    monitor: Monitor,
    dialect: Dialect,
    /// The server that the dialect and the calibration were learnt from.
    set_up_for: Option<ServerInfo>,
    /// Why the last try at setting up failed.
    failing: Option<SetupFailure>,
    sent: Sent,
}

impl Probe {
    /// A probe that sends exactly what it is asked to. Fails if the target's secrets or certificates are unusable.
    pub fn new(target: Target, objectives: Vec<Objective>, max_lag: Duration) -> Result<Self, Error> {
        let target = add_headers(target);
        Sender::new(&target)?;
        let driver =
            Driver::new(target, objectives, max_lag, format!("{:012x}", rand::random::<u64>() >> 16));
        Ok(Self {
            driver,
            repeats_runs: true,
            monitor: Monitor::default(),
            dialect: Dialect::default(),
            set_up_for: None,
            failing: None,
            sent: Some(Default::default()),
        })
    }

    /// Points it at another deployment of its target. Its runs go on being numbered in one sequence.
    pub fn retarget(&mut self, target: Target) {
        (self.driver.target, self.driver.server) = (add_headers(target), ServerInfo::default());
        (self.monitor, self.set_up_for, self.failing) = (Monitor::default(), None, None);
    }

    /// Takes each of the user's requests for a repeat, as the server may have it cached from an earlier command.
    pub fn assume_warm(&mut self) {
        self.sent = None;
    }

    /// Says what of a pattern cannot fit the model, as of the last [`Self::prepare`].
    pub fn check_fit(&self, pattern: &Pattern) -> Result<(), Error> {
        let fits = |context| self.driver.fitted(pattern).fits(context);
        self.driver.server.model.context.map_or(Ok(()), fits).map_err(Error::Refused)
    }

    /// Fails if the server is dead or refuses us, or if it `must_fit` the shapes and cannot, so that no time is spent first.
    pub async fn check(&mut self, patterns: &[Pattern], must_fit: bool) -> Result<(), Error> {
        self.identify().await?;
        patterns.iter().filter(|_| must_fit).try_for_each(|pattern| self.check_fit(pattern))?;
        let timeout = patterns.iter().map(|pattern| pattern.timeout).max().unwrap_or_default();
        self.prepare(timeout, &mut |_| {}).await?;
        let Driver { target, server, .. } = &self.driver;
        let named = patterns.iter().filter(|_| must_fit).flat_map(Pattern::models);
        // Gateways serve models that they do not list, so the server is asked.
        for name in
            BTreeSet::from_iter(named.filter(|name| !server.model.listed.iter().any(|listed| listed == name)))
        {
            let negotiator = Negotiator { target, sender: &Sender::new(target)?, model: Some(name), timeout };
            let attempt = negotiator.ask(self.dialect, "text", Instant::now()).await;
            if attempt.status == Some(404) {
                return Err(Error::Refused(format!(
                    "a shape or its `prompts` ask for the model `{}`, and the server answered {}; set the shape's `model`",
                    text::one_line(name, 256),
                    attempt.detail
                )));
            }
        }
        Ok(())
    }

    /// Reads who the server is, and sends it no work.
    pub async fn identify(&mut self) -> Result<(), Error> {
        self.driver.server = self.monitor.connect(&self.driver.target).await?.or(&self.driver.server);
        Ok(())
    }

    /// Reads who the server is and, if that is new, learns how to ask it. Call it before each run.
    pub async fn prepare(&mut self, timeout: Duration, observer: Observer<'_>) -> Result<(), Error> {
        self.identify().await?;
        let Driver { target, server, .. } = &self.driver;
        if self.set_up_for.as_ref() == Some(server) {
            return Ok(());
        }
        // What has answered so far may have been a placeholder for the server.
        self.monitor.forget_version_page();
        let (sender, model) = (&Sender::new(target)?, server.model.name.as_deref());
        match (Negotiator { target, sender, model, timeout }).learn(server.model.context).await? {
            Ok((dialect, calibration, used)) => {
                (self.set_up_for, self.failing) = (Some(server.clone()), None);
                self.adopt(dialect);
                self.driver.calibration = calibration;
                used.into_iter().for_each(|usage| observer(Event::Setup(usage)));
            }
            Err(failing) => self.failing = Some(failing),
        }
        Ok(())
    }

    fn adopt(&mut self, dialect: Dialect) {
        let losses = dialect.losses(std::mem::replace(&mut self.dialect, dialect));
        if !losses.is_empty() {
            tracing::warn!("{}: to suit the server, {}", self.driver.target.name, losses.join(", and "));
        }
    }

    /// Fails if the last [`Self::prepare`] met a server that seems to be still loading.
    pub fn check_started(&self) -> Result<(), Error> {
        match self.failing.as_ref().filter(|failing| failing.starting) {
            Some(failing) => Err(Error::Unreachable {
                url: self.driver.target.url.to_string(),
                cause: failing.detail.clone(),
            }),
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
        let Driver { target, server, .. } = &self.driver;
        let (sender, model, due) = (&Sender::new(target)?, server.model.asked_of(target), Instant::now());
        let negotiator = Negotiator { target, sender, model, timeout };
        let dialect = if self.set_up_for.is_some() { self.dialect } else { Dialect::SAFEST };
        while due.elapsed() < timeout {
            match negotiator.ask(dialect, "wake", due).await.ending {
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
        let pattern = &*self.driver.fitted(pattern);
        self.warn_of_inexact_prompts(pattern);
        let (run, failed_shape) = self.run_once(pattern, seed, observer).await?;
        let was_cached = self.finds_own_prompts_cached(pattern, &run.summary);
        let is_cured = match failed_shape {
            Some(shape) => self.cure(pattern, shape, observer).await?,
            None => false,
        };
        if !(self.repeats_runs && (was_cached || is_cured)) {
            return Ok(run);
        }
        tracing::warn!("{}, {}: the run is sent again", self.driver.target.name, pattern.name);
        self.driver.discard_run(pattern);
        Ok(self.run_once(pattern, seed, observer).await?.0)
    }

    /// Whether an earlier command has sent the server the user's requests. If so, each is a repeat from now on.
    fn finds_own_prompts_cached(&mut self, pattern: &Pattern, run: &Summary) -> bool {
        let is_warm = self.sent.is_some()
            && pattern.shapes.iter().any(|shape| shape.prompts.is_some())
            && tokens::has_unmeant_hits(run);
        if is_warm {
            tracing::warn!(
                "{}: the server already has the requests of `prompts` cached, so each is marked as a repeat",
                run.target
            );
            self.assume_warm();
        }
        is_warm
    }

    /// Whether a shape's failures came from a field that the client adds. If so, it is no longer sent.
    async fn cure(&mut self, pattern: &Pattern, shape: usize, observer: Observer<'_>) -> Result<bool, Error> {
        let Driver { target, server, .. } = &self.driver;
        let (sender, model) = (&Sender::new(target)?, server.model.asked_of(target));
        let negotiator = Negotiator { target, sender, model, timeout: pattern.timeout };
        let Some(dialect) = negotiator.cure(self.dialect, &pattern.shapes[shape], observer).await else {
            return Ok(false);
        };
        tracing::warn!("{}: requests failed over a field that infercanary adds", target.name);
        self.adopt(dialect);
        Ok(true)
    }

    /// Also gives the shape of a request whose failure may be the client's doing.
    async fn run_once(
        &mut self,
        pattern: &Pattern,
        seed: u32,
        observer: Observer<'_>,
    ) -> Result<(Run, Option<usize>), Error> {
        let writer = Writer::new(&self.driver, pattern, self.dialect, self.sent.clone());
        let wire = Sockets::open(&self.driver, &self.monitor, writer, (pattern, seed)).await?;
        let mut failed_shape = None;
        let mut watch = |event: Event<'_>| {
            if let Event::Ended(shape, attempt) = event
                && may_be_ours(attempt)
            {
                failed_shape = Some(shape);
            }
            observer(event);
        };
        let mut run = self.driver.run(pattern, seed, wire, &mut watch).await;
        let is_set_up = self.set_up_for.is_some();
        run.summary.figures.set(Figure::Plainness, is_set_up.then(|| self.dialect.plainness()));
        Ok((run, failed_shape.filter(|_| is_set_up)))
    }

    /// Checks its answers. Call [`Self::prepare`] first.
    pub async fn answers(
        &mut self,
        questions: &[Question],
        observer: Observer<'_>,
    ) -> Result<Summary, Error> {
        let Driver { target, server, .. } = &self.driver;
        let (sender, model) = (&Sender::new(target)?, server.model.asked_of(target));
        let (began, before) = (unix_seconds(), self.monitor.read().await);
        let (answers, usage) =
            Examiner { target, sender, model, dialect: self.dialect }.examine(questions).await;
        observer(Event::Setup(usage));
        let (after, server) = tokio::join!(self.monitor.read(), self.monitor.info(target));
        Ok(self.driver.answered(answers, [&before, &after], server.ok(), began..unix_seconds()))
    }

    fn warn_of_inexact_prompts(&self, pattern: &Pattern) {
        let (target, shortest) = (&self.driver.target.name, self.driver.sizing().shortest());
        if let (Some(SetupFailure { detail, .. }), None) = (&self.failing, &self.set_up_for) {
            tracing::warn!("{target}: first requests failed, so prompt lengths are estimates: {detail}");
        }
        for shape in
            pattern.shapes.iter().filter(|shape| !self.driver.has_run(pattern) && shape.prompts.is_none())
        {
            if shape.prompt_tokens.range().0 + 4 < shortest {
                let shape = &shape.name;
                tracing::warn!(
                    "{target}: shape `{shape}` gets at least {shortest} prompt tokens, for the chat template"
                );
            }
        }
    }
}
