//! The check of answers, and the prompts that a user adds to it.

use std::{collections::BTreeSet, time::Duration};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};
use serde_untagged::UntaggedEnumVisitor;
use smart_default::SmartDefault;

use super::{check_names, check_wait};
use crate::{
    Message, Pattern,
    answers::{self, Question},
    limits, named_enum,
};

named_enum! {
    /// A part of the check of answers.
    Check {
        /// Replies that only the candidate breaks or refuses.
        Broken = "broken",
        /// Other probabilities.
        Drift = "drift",
        /// Other choices at the same probabilities.
        Sampling = "sampling",
        /// A smaller context.
        Context = "context",
        /// A model or adapter that is no longer listed.
        Models = "models",
        /// Log probabilities that are no longer given.
        Logprobs = "logprobs",
        /// A slower start or first reply.
        Start = "start",
    }
}

/// `true`, `false` or settings.
#[derive(Clone, Debug, JsonSchema, SmartDefault)]
#[serde(untagged)]
#[schemars(rename = "AnswersOrSwitch")]
pub(super) enum Switch {
    #[schemars(with = "bool")]
    Off,
    #[default]
    Set(AnswerSettings),
}

impl<'de> Deserialize<'de> for Switch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("true, false or settings")
            .bool(|on| Ok(if on { Self::default() } else { Self::Off }))
            .map(|map| map.deserialize().map(Self::Set))
            .deserialize(deserializer)
    }
}

/// How answers are checked.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct AnswerSettings {
    /// Your own prompts, which are asked beside the built-in ones.
    prompts: Vec<OwnPrompt>,
    /// Store and post the replies to your own prompts.
    show_text: bool,
    /// The median divergence from the baseline, in nats, over which answers have drifted.
    #[default(0.02)]
    pub drift: f64,
    /// The parts that do not block a merge.
    pub ignore: Vec<Check>,
    /// The least time between the exporter's checks of one revision.
    #[serde(deserialize_with = "crate::duration::read")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(600))]
    pub interval: Duration,
}

/// A prompt of your own.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OwnPrompt {
    /// What verdicts and metrics call it. The default is its number.
    name: Option<String>,
    /// One message of the user.
    prompt: Option<String>,
    /// Or a whole conversation.
    #[serde(default)]
    #[schemars(with = "Vec<Map<String, Value>>")]
    messages: Vec<Message>,
    /// A text that the reply must hold, or one of `regex`, `schema` and `tool`.
    #[schemars(with = "Option<Value>")]
    expect: Option<Expect>,
    /// The default is 128.
    max_tokens: Option<u32>,
    /// More fields of its request, such as `tools`.
    #[serde(default)]
    extra_body: Map<String, Value>,
}

/// What a right reply is.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Expect {
    /// It holds this, in any letter case.
    Text(String),
    Regex(Expression),
    Schema(Schema),
    /// It calls the tool of this name.
    Tool(String),
}

impl<'de> Deserialize<'de> for Expect {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self::Text(text)),
            // YAML has already read `007` or `1.50` as a number, so its spelling is lost.
            Value::Number(_) | Value::Bool(_) => Err(Error::custom("put the expected text in quotes")),
            other => Self::deserialize(other).map_err(Error::custom),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Expression(pub(crate) Regex);

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let last_line = |error: regex::Error| error.to_string().lines().last().unwrap_or_default().to_owned();
        Regex::new(&text).map(Self).map_err(|error| format!("`regex` has an {}", last_line(error)))
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

/// A JSON Schema.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Schema(pub(crate) Value);

impl Schema {
    /// Whether a value fits, unless this is no schema. It may refer only to its own parts.
    fn validate(&self, value: &Value) -> Result<bool, String> {
        const NAME: &str = "urn:expect";
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
        compiler.add_resource(NAME, self.0.clone()).map_err(|error| format!("{error:#}"))?;
        let index = compiler.compile(NAME, &mut schemas).map_err(|error| format!("{error:#}"))?;
        Ok(schemas.validate(value, index).is_ok())
    }

    pub(crate) fn allows(&self, value: &Value) -> bool {
        self.validate(value) == Ok(true)
    }
}

impl AnswerSettings {
    /// The built-in prompts, the user's, and a few for each model that these patterns name.
    pub fn questions(&self, patterns: &[Pattern]) -> Vec<Question> {
        let own = |(number, own): (usize, &OwnPrompt)| {
            let prompt = own.prompt.iter().map(|text| Message::new("user", text));
            let question = Question {
                name: own.name.clone().unwrap_or(format!("prompt {number}")),
                messages: own.messages.iter().cloned().chain(prompt).collect(),
                max_tokens: own.max_tokens.unwrap_or(128),
                fields: own.extra_body.clone(),
                expect: own.expect.clone(),
                is_public: self.show_text,
            };
            question.with_format()
        };
        let models = BTreeSet::from_iter(patterns.iter().flat_map(Pattern::models));
        let of_models = models.into_iter().take(limits::ASKED_MODELS).flat_map(answers::for_model);
        answers::builtin().into_iter().chain((1..).zip(&self.prompts).map(own)).chain(of_models).collect()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        check_wait("interval", self.interval)?;
        if !(self.drift > 0.0 && self.drift.is_finite()) {
            return Err("`drift` must be a positive number of nats, such as 0.1".into());
        }
        if self.prompts.len() > limits::OWN_PROMPTS {
            return Err(format!("there are more than {} prompts", limits::OWN_PROMPTS));
        }
        let questions = self.questions(&[]);
        check_names("prompt", questions.iter().map(|question| &question.name), usize::MAX)?;
        questions
            .iter()
            .try_for_each(|question| check(question).map_err(|cause| format!("`{}`: {cause}", question.name)))
    }
}

fn check(question: &Question) -> Result<(), String> {
    let offers = |name: &String| {
        let mut tools = question.fields.get("tools").and_then(Value::as_array).into_iter().flatten();
        tools.any(|tool| tool["function"]["name"] == **name)
    };
    match &question.expect {
        _ if question.messages.iter().all(|message| message.content.trim().is_empty()) => {
            Err("give it a `prompt` or `messages`".into())
        }
        _ if !(1..=limits::ANSWER_TOKENS).contains(&question.max_tokens) => {
            Err(format!("`max_tokens` must be from 1 to {}", limits::ANSWER_TOKENS))
        }
        Some(Expect::Text(text)) if text.is_empty() => Err("every reply holds an empty `expect`".into()),
        Some(Expect::Tool(name)) if !offers(name) => {
            Err(format!("`extra_body.tools` must offer the tool `{name}`"))
        }
        Some(Expect::Schema(schema)) if answers::builtin_text(&question.name).is_none() => schema
            .validate(&Value::Null)
            .map(drop)
            .map_err(|cause| format!("`schema` is no JSON Schema: {cause}")),
        _ => Ok(()),
    }
}
