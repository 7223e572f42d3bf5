//! The one YAML file that serves every command.

mod answers;
mod gate;
mod http;
mod objective;
mod patterns;
mod target;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use smart_default::SmartDefault;

pub use self::{
    answers::{AnswerSettings, Check, Expect, Schema},
    gate::{Gate, Prometheus, Tolerance},
    http::{Address, BasicAuth, Http, Secret},
    objective::{Objective, Share},
    patterns::ReadFile,
    target::{GpuSource, Replicas, Sleeps, Target},
};
use crate::{
    Api, LIMIT_KEYS, Length, Pattern, Shape,
    builtin::{self, Size},
    limits, named_enum,
};

named_enum! {
    /// One half of a comparison.
    Only {
        /// The check of answers.
        Answers = "answers",
        /// The patterns.
        Speed = "speed",
    }
}

/// What is wrong with a config, and where.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// The settings of infercanary. Unknown keys are errors.
#[derive(Clone, Debug, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How often Prometheus scrapes the exporter. A run's summary stays up for two intervals.
    #[serde(deserialize_with = "crate::duration::read")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(15))]
    pub scrape_interval: Duration,
    /// How late the client may be before a request's timings are not the server's.
    #[serde(deserialize_with = "crate::duration::read")]
    #[schemars(with = "String")]
    #[default(Duration::from_millis(100))]
    pub max_lag: Duration,
    /// Between the tiny requests with which the exporter watches each target. 0s sends none.
    #[serde(deserialize_with = "crate::duration::read")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(3))]
    pub heartbeat: Duration,
    /// The servers to measure.
    pub targets: Vec<Target>,
    /// The traffic to send. The default is the built-in patterns.
    patterns: Vec<patterns::Entry>,
    /// Absolute limits, for goodput, alerts and the gate.
    pub objectives: Vec<Objective>,
    /// The check of answers: true, false or settings.
    answers: answers::Switch,
    /// What a command is told to keep to.
    #[serde(skip)]
    pub only: Option<Only>,
    /// How the gate judges.
    pub gate: Gate,
    /// How the gate reaches Prometheus.
    pub prometheus: Prometheus,
    /// The token that lets a gate lease on-demand targets. Without one, the control endpoint is off.
    pub control_token: Option<Secret>,
    #[serde(skip)]
    #[default([Size::Gentle, Size::Short, Size::Demanding].map(builtin::every))]
    sized: [Vec<Pattern>; 3],
}

impl Config {
    /// Parses and checks a config. Paths in it count from `folder`, and `read` fetches traces and prompts.
    pub fn parse(yaml: &str, folder: &Path, read: ReadFile<'_>) -> Result<Self, Error> {
        let mut config: Self = from_yaml(yaml)?;
        if !config.patterns.is_empty() {
            let read = |path: &Path| read(&folder.join(path));
            config.sized = patterns::resolve(&config.patterns, &read).map_err(Error)?;
        }
        for path in config.paths() {
            *path = folder.join(&*path);
        }
        config.check()?;
        config.check_objectives_targets().map_err(Error)?;
        Ok(config)
    }

    /// A config that needs no other file.
    pub fn from_yaml(yaml: &str) -> Result<Self, Error> {
        Self::parse(yaml, Path::new(""), &|path| Err(format!("cannot read {} here", path.display())))
    }

    /// The JSON Schema of the file.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(Self).to_value()
    }

    /// How answers are checked, unless they are not.
    pub fn answers(&self) -> Option<&AnswerSettings> {
        match &self.answers {
            answers::Switch::Set(settings) if self.only != Some(Only::Speed) => Some(settings),
            _ => None,
        }
    }

    /// The patterns of a target's round, at its size and scale.
    pub fn patterns_for(&self, target: &Target) -> Vec<Pattern> {
        let is_default = |pattern: &Pattern| {
            (!self.patterns.is_empty() || builtin::is_default(&pattern.name, target.size()))
                && (target.api.generates() || !pattern.shrinks)
        };
        let wanted = |pattern: &&Pattern| match &target.patterns[..] {
            [] => is_default(pattern),
            names => names.contains(&pattern.name),
        };
        let sized = |pattern: &Pattern| {
            let mut pattern = pattern.clone().scaled(target.scale);
            for shape in pattern.shapes.iter_mut().filter(|_| !target.api.generates()) {
                shape.output_tokens = Length::Fixed(0);
            }
            pattern
        };
        self.sized[target.size() as usize].iter().filter(wanted).map(sized).collect()
    }

    /// The objectives that hold for a target.
    pub fn objectives_for(&self, target: &Target) -> Vec<Objective> {
        self.objectives.iter().filter(|objective| objective.holds_for(target)).cloned().collect()
    }

    /// A config without targets may name those of an exporter.
    fn check_objectives_targets(&self) -> Result<(), String> {
        let is_unknown = |name: &&String| self.targets.iter().all(|target| target.name != **name);
        match self.objectives.iter().filter_map(|objective| objective.target.as_ref()).find(is_unknown) {
            Some(name) if !self.targets.is_empty() => {
                Err(format!("an objective names `{name}`, which is no target"))
            }
            _ => Ok(()),
        }
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let blocks =
            self.targets.iter_mut().map(|target| &mut target.http).chain([&mut self.prometheus.http]);
        blocks.flat_map(Http::paths).chain(self.control_token.as_mut().and_then(Secret::path))
    }

    /// Says what is wrong, also after a command has added or changed targets.
    pub fn check(&self) -> Result<(), Error> {
        self.first_fault().map_err(Error)
    }

    fn first_fault(&self) -> Result<(), String> {
        check_wait("scrape_interval", self.scrape_interval)?;
        check_wait("max_lag", self.max_lag)?;
        if !self.heartbeat.is_zero()
            && !(Duration::from_millis(10)..=limits::TIMEOUT).contains(&self.heartbeat)
        {
            return Err("`heartbeat` must be from 10ms to 1h, or 0s for none".into());
        }
        check_names("target", self.targets.iter().map(|target| &target.name), limits::TARGETS)?;
        let mut shapes = 0;
        for target in &self.targets {
            shapes +=
                self.check_target(target).map_err(|cause| format!("target `{}`: {cause}", target.name))?;
        }
        if shapes > limits::TOTAL_SHAPES {
            return Err(format!(
                "the targets have {shapes} shapes in all; the limit is {}",
                limits::TOTAL_SHAPES
            ));
        }
        if self.objectives.len() > limits::OBJECTIVES {
            return Err(format!("there are more than {} objectives", limits::OBJECTIVES));
        }
        for objective in &self.objectives {
            let checked = objective
                .check(&self.targets)
                .and_then(|()| self.check_scope(&objective.pattern, &objective.shape));
            checked.map_err(|cause| format!("objective for `{}`: {cause}", objective.measure))?;
        }
        for tolerance in &self.gate.tolerances {
            self.check_scope(&tolerance.pattern, &tolerance.shape)
                .map_err(|cause| format!("gate.tolerances: {cause}"))?;
        }
        match self.answers() {
            Some(_) if self.sized[0].iter().any(|pattern| pattern.name == crate::answers::PATTERN) => {
                return Err("the check of answers has the name `answers`; give the pattern another".into());
            }
            Some(settings) => settings.check().map_err(|cause| format!("answers: {cause}"))?,
            None if self.only == Some(Only::Answers) => {
                return Err("`answers: false` leaves --only answers nothing to do".into());
            }
            None => {}
        }
        self.gate.check().map_err(|cause| format!("gate: {cause}"))?;
        self.prometheus.check().map_err(|cause| format!("prometheus: {cause}"))
    }

    /// Returns the target's number of shapes.
    fn check_target(&self, target: &Target) -> Result<usize, String> {
        target.check()?;
        target.patterns.iter().try_for_each(|name| self.check_scope(&Some(name.clone()), &None))?;
        let patterns = self.patterns_for(target);
        if patterns.is_empty() {
            return Err(format!("no pattern suits `api: {}`", target.api));
        }
        for pattern in &patterns {
            for shape in &pattern.shapes {
                let wrong = |cause| format!("pattern `{}`: shape `{}`: {cause}", pattern.name, shape.name);
                target.check_shape(shape).map_err(wrong)?;
            }
            pattern
                .check()
                .map_err(|cause| format!("pattern `{}` at scale {}: {cause}", pattern.name, target.scale))?;
        }
        Ok(patterns.iter().map(|pattern| pattern.shapes.len()).sum())
    }

    /// A rule for a pattern or shape that does not exist would silently check nothing.
    fn check_scope(&self, pattern: &Option<String>, shape: &Option<String>) -> Result<(), String> {
        let mut patterns = self.sized[Size::Short as usize]
            .iter()
            .filter(|known| pattern.as_ref().is_none_or(|name| *name == known.name))
            .peekable();
        if let (Some(name), None) = (pattern, patterns.peek()) {
            let known: Vec<_> = self.sized[0].iter().map(|known| known.name.as_str()).collect();
            return Err(format!("there is no pattern `{name}`; the patterns are {}", known.join(", ")));
        }
        match shape {
            Some(name)
                if !patterns
                    .flat_map(|known| &known.shapes)
                    .any(|known| Shape::is_named(&known.name, name)) =>
            {
                Err(format!("there is no shape `{name}`"))
            }
            _ => Ok(()),
        }
    }
}

/// Any settings in YAML. An empty file is their default.
pub fn from_yaml<T: DeserializeOwned + Default>(yaml: &str) -> Result<T, Error> {
    // A snippet of the file could hold a secret.
    let options = serde_saphyr::options! { with_snippet: false };
    let parsed: Result<Option<T>, _> = serde_saphyr::from_str_with_options(yaml, options);
    // Each level of a value that may be text or a map adds its position, and the first is the nearest.
    let nearest =
        |error: String| Error(error.split(" at line ").take(2).collect::<Vec<_>>().join(" at line "));
    parsed.map(Option::unwrap_or_default).map_err(|error| nearest(error.to_string()))
}

fn check_extra_body(fields: &serde_json::Map<String, serde_json::Value>) -> Result<(), String> {
    let prompts = Api::ALL.iter().map(|api| api.prompt_key());
    match prompts.chain(LIMIT_KEYS).chain(["model", "stream", "n"]).find(|key| fields.contains_key(*key)) {
        Some(key) => Err(format!("`extra_body` cannot set `{key}`, which the target and its shapes decide")),
        None => Ok(()),
    }
}

fn check_wait(key: &str, wait: Duration) -> Result<(), String> {
    if wait.is_zero() || wait > limits::DURATION {
        return Err(format!("`{key}` must be above 0 and at most a year"));
    }
    Ok(())
}

fn check_names<'a>(kind: &str, names: impl Iterator<Item = &'a String>, most: usize) -> Result<(), String> {
    let mut seen = HashSet::new();
    for name in names {
        if name.trim().is_empty()
            || name.chars().count() > limits::NAME_CHARS
            || name.contains(char::is_control)
        {
            return Err(format!(
                "the {kind} name {name:?} must be 1 to {} printable characters",
                limits::NAME_CHARS
            ));
        }
        if !seen.insert(name) {
            return Err(format!("two {kind}s are named `{name}`; give each its own name"));
        }
        if seen.len() > most {
            return Err(format!("there are more than {most} {kind}s"));
        }
    }
    Ok(())
}
