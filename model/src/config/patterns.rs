//! Patterns as a config spells them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use serde_untagged::UntaggedEnumVisitor;

use super::{check_extra_body, check_names};
use crate::{
    Arrivals, ClosedLoop, Conversation, Length, Load, Pattern, Prompts, Shape, Stage,
    builtin::{self, Size},
    limits, text,
    trace::{Replay, Trace},
};

/// Fetches a file that a config names, or says why it cannot.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Result<Vec<u8>, String>;

const DEFAULT_IN_FLIGHT: u32 = 256;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// A built-in pattern's name, or a pattern.
#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "PatternOrName")]
pub(super) enum Entry {
    Name(String),
    Pattern(Box<Spec>),
}

/// Arrivals over time and a mix of shapes. Under a built-in name, what is left out is the built-in's.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Pattern")]
pub(super) struct Spec {
    /// Its label.
    name: String,
    /// How sends are spaced within a stage.
    arrivals: Option<Arrivals>,
    /// Requests per second over time.
    stages: Option<Vec<Stage>>,
    /// A fixed concurrency, in place of stages.
    closed_loop: Option<ClosedLoop>,
    /// A recording to replay, in place of stages and shapes.
    trace: Option<Replay>,
    /// The kinds of request.
    shapes: Option<Vec<ShapeSpec>>,
    /// A request that is due while this many are in flight is dropped. The default is 256.
    max_in_flight: Option<u32>,
    /// A request is abandoned this long after it was due. The default is 2m.
    #[serde(default, deserialize_with = "crate::duration::read")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// It is meant to offer more than the server can take, so the gate expects queues and drops.
    overload: Option<bool>,
}

/// A kind of request.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Shape")]
struct ShapeSpec {
    /// Its label.
    name: String,
    /// Tokens in the prompt, chat template included.
    prompt_tokens: Option<Length>,
    /// A file of your own requests, in place of `prompt_tokens`.
    prompts: Option<PathBuf>,
    /// Tokens asked for. A request of your own that has a limit keeps it.
    output_tokens: Option<Length>,
    /// Leading prompt tokens that its requests share within a run.
    #[serde(default)]
    shared_prefix_tokens: u32,
    /// Its part of the mix. The default is 1.
    weight: Option<f64>,
    /// The model or adapter to ask for. The default is the target's.
    model: Option<String>,
    /// Fields to add to each of its requests, over the target's. A null removes one.
    #[serde(default)]
    extra_body: Map<String, Value>,
    /// Each of its requests opens a conversation.
    conversation: Option<Conversation>,
}

/// The patterns at each [`Size`].
pub(super) fn resolve(entries: &[Entry], read: ReadFile<'_>) -> Result<[Vec<Pattern>; 3], String> {
    let spec = |entry: &Entry| match entry {
        Entry::Name(name) => Spec { name: name.clone(), ..Spec::default() },
        Entry::Pattern(spec) => (**spec).clone(),
    };
    let specs: Vec<_> = entries.iter().map(spec).collect();
    check_names("pattern", specs.iter().map(|spec| &spec.name), limits::PATTERNS)?;
    let mut sized: [Vec<_>; 3] = Default::default();
    for spec in &specs {
        let patterns = spec.resolve(read).map_err(|cause| format!("pattern `{}`: {cause}", spec.name))?;
        sized.iter_mut().zip(patterns).for_each(|(all, pattern)| all.push(pattern));
    }
    Ok(sized)
}

impl Spec {
    fn resolve(&self, read: ReadFile<'_>) -> Result<[Pattern; 3], String> {
        let (load, shapes) = self.own_load_and_shapes(read)?;
        let sized = |size| {
            let base = builtin::named(&self.name, size);
            let mut load = load.clone().or(base.as_ref().map(|base| base.load.clone())).ok_or_else(|| {
                format!(
                    "it needs `stages`, `closed_loop` or `trace`; the built-in patterns are {}",
                    builtin::NAMES.join(", ")
                )
            })?;
            match (&mut load, self.arrivals) {
                (Load::Open { arrivals, .. }, Some(chosen)) => *arrivals = chosen,
                (_, Some(_)) => return Err("`arrivals` applies only to `stages`".to_owned()),
                (_, None) => {}
            }
            // A built-in cap suits the built-in rates only, and only those are known to overload.
            let same_load = base.as_ref().filter(|_| self.stages.is_none() && self.trace.is_none());
            let pattern = Pattern {
                name: self.name.clone(),
                load,
                max_in_flight: (self.closed_loop.map(|closed| closed.concurrency))
                    .or(self.max_in_flight)
                    .or(same_load.map(|base| base.max_in_flight))
                    .unwrap_or(DEFAULT_IN_FLIGHT),
                overload: self.overload.unwrap_or(same_load.is_some_and(|base| base.overload)),
                timeout: self.timeout.or(base.as_ref().map(|base| base.timeout)).unwrap_or(DEFAULT_TIMEOUT),
                shrinks: shapes.is_none() && base.as_ref().is_some_and(|base| base.shrinks),
                shapes: shapes.clone().or(base.map(|base| base.shapes)).unwrap_or_default(),
            };
            pattern.check().map(|()| pattern)
        };
        Ok([sized(Size::Gentle)?, sized(Size::Short)?, sized(Size::Demanding)?])
    }

    fn own_load_and_shapes(&self, read: ReadFile<'_>) -> Result<(Option<Load>, Option<Vec<Shape>>), String> {
        let load = match (&self.stages, self.closed_loop, &self.trace) {
            (None, None, None) => None,
            (Some(stages), None, None) => {
                Some(Load::Open { arrivals: Arrivals::default(), stages: stages.clone() })
            }
            (None, Some(closed), None) if self.max_in_flight.is_some_and(|cap| cap < closed.concurrency) => {
                return Err("`max_in_flight` is below the closed loop's `concurrency`".into());
            }
            (None, Some(closed), None) => Some(Load::Closed(closed)),
            (None, None, Some(_)) if self.shapes.is_some() => {
                return Err("a trace brings its own shapes".into());
            }
            (None, None, Some(replay)) => {
                let trace = Trace::parse(&text::decode(&read(&replay.file)?), replay);
                let trace = trace.map_err(|cause| format!("{}: {cause}", replay.file.display()))?;
                let shapes = trace.shapes();
                return Ok((Some(Load::Trace(Arc::new(trace))), Some(shapes)));
            }
            _ => return Err("it takes only one of `stages`, `closed_loop` and `trace`".into()),
        };
        let Some(specs) = &self.shapes else { return Ok((load, None)) };
        check_names("shape", specs.iter().map(|shape| &shape.name), limits::SHAPES)?;
        let shape =
            |spec: &ShapeSpec| spec.resolve(read).map_err(|cause| format!("shape `{}`: {cause}", spec.name));
        let shapes = specs.iter().map(shape).collect::<Result<Vec<_>, _>>()?;
        let shapes: Vec<_> = shapes.into_iter().flat_map(Shape::by_turn).collect();
        check_names("shape", shapes.iter().map(|shape| &shape.name), usize::MAX)?;
        Ok((load, Some(shapes)))
    }
}

impl ShapeSpec {
    fn resolve(&self, read: ReadFile<'_>) -> Result<Shape, String> {
        let (prompt_tokens, prompts) = match (self.prompt_tokens, &self.prompts) {
            (Some(tokens), None) => (tokens, None),
            (None, Some(_)) if self.shared_prefix_tokens > 0 || self.conversation.is_some() => {
                return Err(
                    "`shared_prefix_tokens` and `conversation` apply only to generated prompts".into()
                );
            }
            (None, Some(file)) => {
                let prompts = text::decode_exactly(&read(file)?).and_then(|text| Prompts::parse(&text));
                let prompts = prompts.map_err(|cause| format!("{}: {cause}", file.display()))?;
                let longest = prompts.all().iter().map(|prompt| prompt.tokens).max();
                (Length::Fixed(longest.unwrap_or(1)), Some(Arc::new(prompts)))
            }
            _ => return Err("it takes either `prompt_tokens` or `prompts`".into()),
        };
        self.output_tokens
            .map_or(Ok(()), Length::check)
            .map_err(|cause| format!("`output_tokens` {cause}"))?;
        check_extra_body(&self.extra_body)?;
        let weight = self.weight.unwrap_or(1.0);
        if !(weight > 0.0 && weight <= 1e12) {
            return Err("`weight` must be a positive number".into());
        }
        Ok(Shape {
            name: self.name.clone(),
            prompt_tokens,
            output_tokens: self.output_tokens.unwrap_or(Length::Fixed(0)),
            shared_prefix_tokens: self.shared_prefix_tokens,
            weight,
            prompts,
            model: self.model.clone(),
            extra_body: self.extra_body.clone(),
            conversation: self.conversation,
        })
    }
}

// An untagged derive would swallow the name of a mistyped key.
impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a pattern, or the name of a built-in one")
            .string(|name| Ok(Self::Name(name.into())))
            .map(|map| map.deserialize().map(Self::Pattern))
            .deserialize(deserializer)
    }
}
