//! Arrivals over time and a weighted mix of shapes.

use std::{borrow::Cow, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::{Shape, limits, named_enum, text, trace::Trace};

/// A pattern that shrinks is at least a sixteenth of its size.
const MOST_HALVINGS: u32 = 4;

named_enum! {
    /// How sends are spaced within a stage.
    #[derive(Default)]
    Arrivals {
        /// At random, as independent users arrive.
        #[default] Poisson = "poisson",
        /// Evenly.
        Uniform = "uniform",
    }
}

named_enum! {
    /// What decides when a request is sent.
    #[derive(Default)]
    Kind {
        /// A seed, before the run.
        #[default] OpenLoop = "open_loop",
        /// The end of an earlier request, so a slow server receives less.
        ClosedLoop = "closed_loop",
        /// A recorded trace, in an open loop.
        Trace = "trace",
        /// No schedule: the run is a check of answers.
        Answers = "answers",
    }
}

/// A stretch of time with a constant or linearly changing rate.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// How long it lasts, such as `30s` or `2m`.
    #[serde(deserialize_with = "crate::duration::read")]
    #[schemars(with = "String")]
    pub duration: Duration,
    /// Requests per second at its start.
    pub rate: f64,
    /// Requests per second at its end, if the rate ramps.
    pub to: Option<f64>,
}

impl Stage {
    /// A stage of `seconds` that goes from `rate` to `to`.
    pub fn new(seconds: f64, rate: f64, to: f64) -> Self {
        Self { duration: Duration::from_secs_f64(seconds), rate, to: Some(to) }
    }

    /// Requests per second at its end.
    pub fn end_rate(&self) -> f64 {
        self.to.unwrap_or(self.rate)
    }

    /// The requests that it sends on average.
    pub fn requests(&self) -> f64 {
        (self.rate + self.end_rate()) / 2.0 * self.duration.as_secs_f64()
    }
}

/// A fixed number of clients that each send again when their reply ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClosedLoop {
    /// Requests in flight.
    pub concurrency: u32,
    /// Requests in all.
    pub requests: u32,
}

/// When a pattern's requests are due.
#[derive(Clone, Debug, PartialEq)]
pub enum Load {
    Open { arrivals: Arrivals, stages: Vec<Stage> },
    Closed(ClosedLoop),
    Trace(Arc<Trace>),
}

/// Everything that decides what a run sends, but for its seed.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub name: String,
    pub load: Load,
    pub shapes: Vec<Shape>,
    /// A request that is due while this many are in flight is dropped.
    pub max_in_flight: u32,
    /// A request is abandoned this long after it was due.
    pub timeout: Duration,
    /// It is meant to offer more than the server can take, so the gate expects queues and drops.
    pub overload: bool,
    /// Its lengths are halved until they fit the model's context.
    pub shrinks: bool,
}

impl Pattern {
    /// What decides when its requests are sent.
    pub fn kind(&self) -> Kind {
        match self.load {
            Load::Open { .. } => Kind::OpenLoop,
            Load::Closed(_) => Kind::ClosedLoop,
            Load::Trace(_) => Kind::Trace,
        }
    }

    /// How long it offers requests. A closed loop's length depends on the server.
    pub fn duration(&self) -> Option<Duration> {
        match &self.load {
            Load::Open { stages, .. } => Some(stages.iter().map(|stage| stage.duration).sum()),
            Load::Closed(_) => None,
            Load::Trace(trace) => Some(trace.duration()),
        }
    }

    /// The requests that it offers on average. Each turn of a conversation is one.
    pub fn requests(&self) -> f64 {
        match &self.load {
            Load::Open { stages, .. } => {
                stages.iter().map(Stage::requests).sum::<f64>() * self.mean(|shape| shape.turns().into())
            }
            Load::Closed(closed) => closed.requests.into(),
            Load::Trace(trace) => trace.account().replayed as f64,
        }
    }

    /// The requests or conversations of one shape that arrive on average.
    pub fn arrivals_of(&self, shape: &Shape) -> f64 {
        let weights: f64 = self.shapes.iter().map(|shape| shape.weight).sum();
        self.requests() / self.mean(|shape| shape.turns().into()) * shape.weight / weights
    }

    /// The models that its shapes or its requests ask for by name.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.shapes.iter().flat_map(|shape| {
            let own =
                shape.prompts.iter().filter(|_| shape.model.is_none()).flat_map(|prompts| prompts.models());
            shape.model.as_deref().into_iter().chain(own)
        })
    }

    /// What it takes from a user's files, in a sentence for each.
    pub fn sources(&self) -> Vec<String> {
        let own = |shape: &Shape| {
            let (prompts, sent) = (shape.prompts.as_ref()?, self.arrivals_of(shape));
            Some(format!("shape `{}` has {prompts}; a run sends about {sent:.0}", shape.name))
        };
        match &self.load {
            Load::Trace(trace) => vec![format!("its trace has {trace}")],
            _ => self.shapes.iter().filter_map(own).collect(),
        }
    }

    /// The mean of a figure over the mix.
    pub(crate) fn mean(&self, figure: impl Fn(&Shape) -> f64) -> f64 {
        let sum = |of: &dyn Fn(&Shape) -> f64| {
            self.shapes.iter().map(|shape| shape.weight * of(shape)).sum::<f64>()
        };
        sum(&figure) / sum(&|_| 1.0)
    }

    /// Whether a server may shed its requests without that being an incident.
    pub fn is_burst(&self) -> bool {
        self.overload || crate::builtin::BURSTS.contains(&&*self.name)
    }

    pub fn has_conversations(&self) -> bool {
        self.shapes.iter().any(Shape::is_later)
    }

    /// The pattern as it is sent to a model with this context.
    pub fn fitted(&self, context: u32) -> Cow<'_, Self> {
        let shrunk = |halvings: u32| {
            let shapes = self.shapes.iter().map(|shape| shape.shrunk(1 << halvings, 1)).collect();
            Self { shapes, ..self.clone() }
        };
        let mut sizes = (0..=MOST_HALVINGS).filter(|_| self.shrinks).map(shrunk);
        sizes.find(|pattern| pattern.fits(context).is_ok()).map_or(Cow::Borrowed(self), Cow::Owned)
    }

    /// How often the server and its GPUs are read during a run.
    pub fn sample_interval(&self) -> Duration {
        let second = Duration::from_secs(1);
        self.duration().map_or(second / 2, |duration| (duration / 20).clamp(second / 5, second))
    }

    /// When its last silence after traffic begins: the moment from which a server must recover.
    pub fn silence(&self) -> Option<Duration> {
        let Load::Open { stages, .. } = &self.load else { return None };
        let falls_silent = |pair: &[Stage]| pair[0].requests() > 0.0 && pair[1].requests() == 0.0;
        let last_busy = stages.windows(2).rposition(falls_silent)?;
        Some(stages[..=last_busy].iter().map(|stage| stage.duration).sum())
    }

    /// The same pattern with its rates and its cap multiplied. Traces and closed loops stay as they are.
    pub fn scaled(mut self, scale: f64) -> Self {
        if let Load::Open { stages, .. } = &mut self.load {
            for stage in stages {
                (stage.rate, stage.to) = (stage.rate * scale, stage.to.map(|to| to * scale));
            }
            self.max_in_flight = (f64::from(self.max_in_flight) * scale).ceil() as u32;
        }
        self
    }

    /// A hash that is equal for runs that can be compared. `request` holds what else shapes a request.
    ///
    /// Stored baselines are matched by it, so it must not change between releases.
    pub fn fingerprint(&self, request: &str) -> String {
        let load = match &self.load {
            Load::Open { arrivals, stages } => {
                let row = |stage: &Stage| [stage.duration.as_secs_f64(), stage.rate, stage.end_rate()];
                json!([arrivals, stages.iter().map(row).collect::<Vec<_>>()])
            }
            Load::Closed(closed) => json!([closed.concurrency, closed.requests]),
            Load::Trace(trace) => json!(trace.digest()),
        };
        let shapes: Vec<_> = self.shapes.iter().map(Shape::fingerprint).collect();
        let timeout = self.timeout.as_secs_f64();
        text::digest(json!([load, shapes, self.max_in_flight, timeout, request]).to_string())
    }

    /// Says which shape cannot fit a context of this many tokens, and what to do.
    pub fn fits(&self, context: u32) -> Result<(), String> {
        let name = &self.name;
        if let Load::Trace(trace) = &self.load {
            return match trace.rows_over(context) {
                0 => Ok(()),
                rows => Err(format!(
                    "pattern `{name}`: {rows} of the trace's {} requests exceed the model's context of \
                     {context} tokens; set `skip_over: {context}` in `trace` to leave them out",
                    trace.account().replayed
                )),
            };
        }
        // A conversation is longest in its later turns, whose shape comes last.
        for shape in self.shapes.iter().filter(|shape| shape.conversation.is_none() || shape.is_later()) {
            let needed = shape.needed_tokens();
            if needed > context.into() {
                return Err(format!(
                    "pattern `{name}`, shape `{}` needs {needed} tokens but the model's context holds \
                     {context}; give the pattern smaller `shapes` (`infercanary init` does), or leave it out",
                    shape.name
                ));
            }
        }
        Ok(())
    }

    /// Says what makes the pattern impossible to run.
    pub fn check(&self) -> Result<(), String> {
        match &self.load {
            Load::Open { stages, .. } => stages.iter().try_for_each(check_stage)?,
            Load::Closed(closed) if closed.concurrency == 0 => {
                return Err("`concurrency` must be at least 1".into());
            }
            Load::Closed(_) | Load::Trace(_) => {}
        }
        if !(1..=limits::SHAPES).contains(&self.shapes.iter().filter(|shape| !shape.is_later()).count()) {
            return Err(format!("it needs from 1 to {} `shapes`", limits::SHAPES));
        }
        let check = |shape: &Shape| shape.check().map_err(|cause| format!("shape `{}`: {cause}", shape.name));
        self.shapes.iter().try_for_each(check)?;
        if self.requests() <= 0.0 {
            return Err("it offers no request; give it a rate or a count above 0".into());
        }
        if self.requests() > limits::REQUESTS || self.duration() > Some(limits::DURATION) {
            return Err(format!("a run is limited to {} requests and a year", limits::REQUESTS));
        }
        if !(1..=limits::IN_FLIGHT).contains(&self.max_in_flight) {
            return Err(format!("requests in flight must be from 1 to {}", limits::IN_FLIGHT));
        }
        if self.timeout.is_zero() || self.timeout > limits::TIMEOUT {
            return Err("`timeout` must be above 0 and at most 1h".into());
        }
        self.check_conversations()
    }

    fn check_conversations(&self) -> Result<(), String> {
        let stages = match &self.load {
            Load::Open { stages, .. } => stages,
            Load::Closed(_) if self.has_conversations() => {
                return Err("conversations arrive in an open loop; give it `stages`".into());
            }
            Load::Closed(_) | Load::Trace(_) => return Ok(()),
        };
        // The in-flight cap does not bound the conversations that are between two turns.
        let paused = |shape: &Shape| {
            let seconds =
                shape.conversation.map_or(0.0, |all| all.pause.as_secs_f64() * f64::from(all.turns - 1));
            let most =
                stages.iter().map(|stage| stage.rate.max(stage.end_rate()) * seconds).fold(0.0, f64::max);
            most.min(stages.iter().map(Stage::requests).sum()) * shape.needed_tokens() as f64
        };
        match self.mean(paused) {
            tokens if tokens > limits::PAUSED_TOKENS => Err(format!(
                "its conversations would hold {tokens:.0} tokens between their turns, and the limit is {}; lower the \
                 rate or the `pause`",
                limits::PAUSED_TOKENS
            )),
            _ => Ok(()),
        }
    }
}

fn check_stage(stage: &Stage) -> Result<(), String> {
    if stage.duration.is_zero() || stage.duration > limits::DURATION {
        return Err("a stage's `duration` must be above 0 and at most a year".into());
    }
    match [stage.rate, stage.end_rate()].iter().find(|rate| !(0.0..=limits::RATE).contains(*rate)) {
        Some(rate) => {
            Err(format!("a stage's rate must be from 0 to {} requests a second, not {rate}", limits::RATE))
        }
        None => Ok(()),
    }
}
