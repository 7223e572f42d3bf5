//! The JSON of a request.

use bytes::Bytes;
use infercanary_model::{
    Message,
    config::{Api, Target},
};
use serde_json::{Map, Value, json};

use crate::protocol;

/// Which optional fields a server takes. Some refuse a request over one that they do not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Also a running token count in each chunk, which shows bundled tokens.
    #[default]
    RunningUsage,
    /// Also replies of exactly the length asked for.
    IgnoreEos,
    Usage,
    /// The same, for models that refuse `max_tokens`.
    MaxCompletionTokens,
    Bare,
}

impl Dialect {
    /// From the most exact to the most widely accepted.
    pub(crate) const ALL: [Self; 5] =
        [Self::RunningUsage, Self::IgnoreEos, Self::Usage, Self::MaxCompletionTokens, Self::Bare];

    fn fields(self) -> Value {
        match self {
            Self::RunningUsage => json!({
                "stream_options": {"include_usage": true, "continuous_usage_stats": true},
                "ignore_eos": true,
                "temperature": 0,
            }),
            Self::IgnoreEos => {
                json!({"stream_options": {"include_usage": true}, "ignore_eos": true, "temperature": 0})
            }
            Self::Usage | Self::MaxCompletionTokens => json!({"stream_options": {"include_usage": true}}),
            Self::Bare => json!({}),
        }
    }
}

/// What all requests to a target have in common.
#[derive(Clone)]
pub(crate) struct Template {
    api: Api,
    length_field: &'static str,
    /// A JSON object without its closing brace.
    start: String,
}

impl Template {
    pub(crate) fn new(target: &Target, model: Option<&str>, dialect: Dialect) -> Self {
        let mut fields = Map::from_iter([("stream".into(), true.into())]);
        fields.extend(model.map(|model| ("model".into(), model.into())));
        fields.extend(
            dialect
                .fields()
                .as_object()
                .into_iter()
                .flatten()
                .chain(&target.extra_body)
                .map(|(key, value)| (key.clone(), value.clone())),
        );
        fields.retain(|_, value| !value.is_null());
        let mut start = Value::Object(fields).to_string();
        start.pop();
        let length_field =
            if dialect == Dialect::MaxCompletionTokens { "max_completion_tokens" } else { "max_tokens" };
        Self { api: target.api, length_field, start }
    }

    /// A request with one message of the user.
    pub(crate) fn with_text(&self, content: String, output_tokens: u32) -> Bytes {
        self.with_messages(&[Message { role: "user".into(), content }], output_tokens)
    }

    pub(crate) fn with_messages(&self, messages: &[Message], output_tokens: u32) -> Bytes {
        let size: usize = messages.iter().map(|message| message.content.len() + 64).sum();
        let mut body = Vec::with_capacity(self.start.len() + size + 64);
        let (key, write) = protocol::of(self.api).prompt;
        body.extend(format!(r#"{},"{}":{output_tokens},"{key}":"#, self.start, self.length_field).bytes());
        write(&mut body, messages).expect("text can always be written to memory");
        body.push(b'}');
        body.into()
    }
}
