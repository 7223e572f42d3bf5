//! The forms in which people keep a request, and which APIs each can go to.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{Api, LIMIT_KEYS, Message, limits};

/// The top level of a request. Its values stay as they were written.
pub type Fields<'a> = BTreeMap<String, &'a RawValue>;

const FORMS: &str = r#"each request must be a body such as {"messages": [..]}, a line of a batch file, a ShareGPT conversation or {"prompt": ".."}"#;

pub(super) fn fields(body: &str) -> Result<Fields<'_>, String> {
    serde_json::from_str(body).map_err(|_| format!("it is no JSON object; {FORMS}"))
}

pub(super) fn is_message(value: &RawValue) -> bool {
    fields(value.get()).is_ok_and(|fields| fields.contains_key("role"))
}

/// The request in one item of the file, as a JSON object with the prompt under a key of some API.
pub(super) fn body(item: &RawValue) -> Result<String, String> {
    let text = match item.get() {
        text if text.starts_with('"') => Cow::Owned(format!(r#"{{"prompt":{text}}}"#)),
        text if text.starts_with('[') => Cow::Owned(format!(r#"{{"messages":{text}}}"#)),
        text => Cow::Borrowed(text),
    };
    let mut all = fields(&text)?;
    let key_of =
        |all: &Fields<'_>, name: &str| all.keys().find(|key| key.eq_ignore_ascii_case(name)).cloned();
    let known = ["messages", "prompt", "input", "query", "body", "conversations", "text"];
    let has_value = |key: &String| !matches!(all[key].get(), "null" | r#""""# | "[]");
    let (name, key) = known
        .into_iter()
        .find_map(|name| Some((name, key_of(&all, name).filter(has_value)?)))
        .ok_or_else(|| format!("it holds no prompt; {FORMS}"))?;
    let value = all[&key];
    let first =
        serde_json::from_str::<Vec<&RawValue>>(value.get()).ok().and_then(|list| list.first().copied());
    let name = match name {
        "body" if value.get().starts_with('{') => return body(value),
        "body" => return Err(format!("its `body` is no JSON object; {FORMS}")),
        "conversations" => return share_gpt(&text),
        "messages" if first.is_none() => return Err("its `messages` are no list".into()),
        "prompt" if first.is_some_and(is_message) => "messages",
        "text" => "prompt",
        name => name,
    };
    if key == name {
        return Ok(text.into_owned());
    }
    all.remove(&key);
    all.insert(name.into(), value);
    serde_json::to_string(&all).map_err(|error| error.to_string())
}

#[derive(Deserialize)]
struct ShareGpt {
    conversations: Vec<Said>,
    system: Option<String>,
    tools: Option<Value>,
}

#[derive(Deserialize)]
struct Said {
    #[serde(alias = "role")]
    from: String,
    #[serde(alias = "content")]
    value: String,
}

/// The request that drew the conversation's last reply.
fn share_gpt(text: &str) -> Result<String, String> {
    let ShareGpt { conversations, system, tools } =
        serde_json::from_str(text).map_err(|error| format!("it is no ShareGPT conversation: {error}"))?;
    if tools.is_some_and(|tools| ![json!(""), json!("[]"), json!([])].contains(&tools)) {
        return Err("ShareGPT has no one form for tools; save it as a request body".into());
    }
    let mut messages =
        Vec::from_iter(system.filter(|text| !text.is_empty()).map(|text| Message::new("system", text)));
    for Said { from, value } in conversations {
        let role = match &*from.to_lowercase() {
            "system" => "system",
            "human" | "user" => "user",
            "gpt" | "chatgpt" | "assistant" | "bard" | "bing" => "assistant",
            _ => {
                return Err(format!(
                    "a ShareGPT turn from `{from}` has no role in a request; save it as a request body"
                ));
            }
        };
        messages.push(Message::new(role, value));
    }
    let asked = messages.iter().rposition(|message| message.role == "user");
    messages.truncate(asked.ok_or("its conversation has no turn of a human")? + 1);
    Ok(json!({"messages": messages}).to_string())
}

pub(super) fn limit(fields: &Fields<'_>) -> Result<Option<u32>, String> {
    let stated = |key: &&str| fields.get(*key).is_some_and(|value| value.get() != "null");
    let read = |key: &str| {
        let tokens = fields[key].get().parse::<f64>().ok();
        let tokens = tokens.filter(|tokens| (1.0..=limits::TOKENS.into()).contains(tokens));
        tokens
            .map(|tokens| tokens as u32)
            .ok_or_else(|| format!("`{key}` must be from 1 to {}", limits::TOKENS))
    };
    LIMIT_KEYS.into_iter().find(stated).map(read).transpose()
}

/// The APIs that the request was not written for and cannot be moved to.
pub(super) fn misfits(fields: &Fields<'_>) -> impl Iterator<Item = Api> {
    let plain = conversation(fields);
    Api::ALL.iter().copied().filter(move |api| plain.is_none() && !is_written_for(*api, fields, None))
}

/// Takes the conversation out of a request that was not written for `api`, so that its protocol can spell it.
pub fn take_conversation(fields: &mut Fields<'_>, api: Api) -> Option<Vec<Message>> {
    // Only the Messages API needs to see the conversation to know its own requests from chat's.
    let plain =
        (api == Api::Messages || !is_written_for(api, fields, None)).then(|| conversation(fields))??;
    if is_written_for(api, fields, Some(&plain)) {
        return None;
    }
    fields.retain(|key, _| !["system", "messages", "prompt", "input"].contains(&&**key));
    Some(plain)
}

fn is_written_for(api: Api, fields: &Fields<'_>, plain: Option<&[Message]>) -> bool {
    let has = |key| fields.get(key).is_some_and(|value| value.get() != "null");
    let is_chat = |messages: &[Message]| {
        messages[usize::from(has("system"))..]
            .iter()
            .any(|message| message.is_system() || message.role == "tool")
            || has("response_format")
            || fields.get("tools").is_some_and(|tools| tools.get().contains(r#""function""#))
    };
    has(api.prompt_key()) && if api == Api::Messages { !plain.is_some_and(is_chat) } else { !has("system") }
}

/// Its messages, if all of them are plain text.
fn conversation(fields: &Fields<'_>) -> Option<Vec<Message>> {
    let value = |key| fields.get(key).map(|value| value.get()).filter(|value| *value != "null");
    let message = |role, text| Some(Message::new(role, serde_json::from_str::<String>(text).ok()?));
    let mut all = match value("messages") {
        Some(messages) => serde_json::from_str(messages).ok()?,
        None => vec![message("user", value("prompt").or(value("input"))?)?],
    };
    if let Some(system) = value("system") {
        all.insert(0, message("system", system)?);
    }
    Some(all)
}
