//! The JSON of a request.

use std::{borrow::Cow, collections::BTreeMap};

use bytes::Bytes;
use infercanary_model::{Api, Fields, LIMIT_KEYS, Message, Shape, config::Target, take_conversation};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use crate::protocol::{self, Added, Dialect, Object};

/// With one of these fields a reply has an end of its own, past which it cannot be forced.
const STRUCTURE: [&str; 7] =
    ["tools", "response_format", "structured_outputs", "text", "output_config", "json_schema", "grammar"];
/// The fields of a chat request that other APIs spell in their own ways.
const RESPELT: [&str; 3] = ["tools", "tool_choice", "response_format"];

/// What some requests to a target have in common.
#[derive(Clone)]
pub(crate) struct Template {
    api: Api,
    streams: bool,
    dialect: Dialect,
    model: Option<String>,
    /// The config's fields, which win over all others. A null removes one.
    given: Object,
    is_structured: bool,
}

impl Template {
    /// `more` wins over the target's `extra_body`.
    pub(crate) fn new(target: &Target, model: Option<&str>, dialect: Dialect, more: Object) -> Self {
        let is_structured = STRUCTURE.iter().any(|key| more.get(*key).is_some_and(|value| !value.is_null()));
        let mut given = target.extra_body.clone();
        given.extend(more);
        protocol::of(target.api).respell(&mut given);
        Self {
            api: target.api,
            streams: target.streams(),
            dialect,
            model: model.map(Into::into),
            given,
            is_structured,
        }
    }

    pub(crate) fn for_shape(target: &Target, model: Option<&str>, dialect: Dialect, shape: &Shape) -> Self {
        let mut more = shape.extra_body.clone();
        more.extend(shape.model.iter().map(|model| ("model".into(), model.as_str().into())));
        if shape.conversation.is_some_and(|conversation| conversation.tools) {
            let parameters =
                json!({"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]});
            let function = json!({"name": "look_up", "description": "Gives the notes on a word", "parameters": parameters});
            more.entry("tools").or_insert(json!([{"type": "function", "function": function}]));
        }
        Self::new(target, model, dialect, more)
    }

    /// The limit that a request for so many tokens has.
    pub(crate) fn limit(&self, output_tokens: u32) -> u32 {
        if self.api.generates() { output_tokens.max(self.dialect.fewest_tokens) } else { 0 }
    }

    /// A request of our own making.
    pub(crate) fn generated(&self, messages: &[Message], output_tokens: u32) -> Bytes {
        let (Added { settings, forcing, .. }, mut body) = (self.added(output_tokens), Body::default());
        body.set(settings);
        body.set(if self.is_structured { Value::Null } else { forcing });
        body.set(protocol::of(self.api).prompt(messages));
        self.complete(body, output_tokens)
    }

    /// A user's request, which is a JSON object.
    pub(crate) fn own(&self, request: &str, output_tokens: u32) -> Bytes {
        let mut fields: Fields<'_> = serde_json::from_str(request).expect("the config has read it");
        let (mut body, protocol) = (Body::default(), protocol::of(self.api));
        if let Some(messages) = take_conversation(&mut fields, self.api) {
            body.set(protocol.prompt(&messages));
            let read =
                |key: &str| Some((key.to_owned(), serde_json::from_str(fields.remove(key)?.get()).ok()?));
            let mut moved =
                Object::from_iter(RESPELT.into_iter().filter(|_| self.api != Api::Chat).filter_map(read));
            protocol.respell(&mut moved);
            body.set(moved.into());
        }
        // Another API's name for the limit would leave the reply without one.
        fields.retain(|key, _| !LIMIT_KEYS.contains(&&**key) || self.api.limit_keys().contains(&&**key));
        body.0.extend(fields.into_iter().map(|(key, value)| (key, Cow::Borrowed(value))));
        self.complete(body, output_tokens)
    }

    fn added(&self, output_tokens: u32) -> Added {
        protocol::of(self.api).added(self.dialect.level, self.limit(output_tokens))
    }

    /// Adds a model and a limit where it has none, then streaming, then the config's fields.
    fn complete(&self, mut body: Body<'_>, output_tokens: u32) -> Bytes {
        let Added { mut streaming, limit, .. } = self.added(output_tokens);
        if let Some(model) = self.model.as_ref().filter(|_| !body.has("model")) {
            body.set(json!({"model": model}));
        }
        if let Some(key) = limit.filter(|_| !LIMIT_KEYS.iter().any(|key| body.has(key))) {
            body.set(json!({key: self.limit(output_tokens)}));
        }
        let own_options =
            body.0.remove("stream_options").and_then(|json| serde_json::from_str::<Object>(json.get()).ok());
        if let (Some(own), Some(Value::Object(ours))) = (own_options, streaming.get_mut("stream_options")) {
            *ours = own.into_iter().chain(std::mem::take(ours)).collect();
        }
        body.set(if self.streams { streaming } else { json!({"stream": null}) });
        body.set(self.given.clone().into());
        serde_json::to_vec(&body.0).expect("JSON can always be written to memory").into()
    }
}

/// A request's fields. Those that a user wrote are never parsed, and so never changed.
#[derive(Default)]
struct Body<'a>(BTreeMap<String, Cow<'a, RawValue>>);

impl Body<'_> {
    fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| value.get() != "null")
    }

    /// Takes over the fields of an object. A null removes one.
    fn set(&mut self, fields: Value) {
        let Value::Object(fields) = fields else { return };
        for (key, value) in fields {
            match value {
                Value::Null => self.0.remove(&key),
                value => self.0.insert(key, Cow::Owned(to_raw_value(&value).expect("a value is JSON"))),
            };
        }
    }
}
