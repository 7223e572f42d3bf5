//! The JSON of a request.

use bytes::Bytes;
use infercanary_model::{
    Message,
    config::{Api, Target},
};
use serde_json::{Map, Value};

use crate::protocol::{self, Dialect};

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
        Self::with_fields(target, model, dialect, Map::new())
    }

    /// `more` wins over the target's `extra_body`, unless that removes a field. A null in it removes one too.
    pub(crate) fn with_fields(
        target: &Target,
        model: Option<&str>,
        dialect: Dialect,
        more: Map<String, Value>,
    ) -> Self {
        let (ours, length_field) = (protocol::of(target.api).fields)(dialect);
        let mut fields = ours.as_object().cloned().unwrap_or_default();
        fields.extend(model.map(|model| ("model".into(), model.into())));
        fields.extend(target.extra_body.clone());
        fields.extend(more.into_iter().filter(|(key, _)| target.extra_body.get(key) != Some(&Value::Null)));
        fields.retain(|_, value| !value.is_null());
        let mut start = Value::Object(fields).to_string();
        start.pop();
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
