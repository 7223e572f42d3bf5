//! The forms in which people keep a request, and which APIs each can go to.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{Api, LIMIT_KEYS, Message, limits};

/// The top level of a request. Its values stay as they were written.
pub type Fields<'a> = BTreeMap<String, &'a RawValue>;

const PROMPT_KEYS: [&str; 3] = ["messages", "prompt", "input"];
const SYSTEM_KEYS: [&str; 2] = ["system", "instructions"];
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
    let has_value = |key: &String| get(&all, key).is_some();
    if get(&all, "instruction").is_some() {
        return Err("join its `instruction` and `input` into one `prompt`".into());
    }
    if get(&all, "n").is_some_and(|replies| replies.parse() != Ok(1.0)) {
        return Err(
            "it asks for several replies at once, which have no one time per token; remove its `n`".into()
        );
    }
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
            .ok_or_else(|| format!("`{key}` must be a number from 1 to {}", limits::TOKENS))
    };
    LIMIT_KEYS.into_iter().find(stated).map(read).transpose()
}

/// What a server may treat differently in two requests, apart from their words.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    pub model: Option<String>,
    pub keys: Vec<String>,
    has_tool_turns: bool,
    has_parts: bool,
}

impl Kind {
    pub(super) fn of(fields: &Fields<'_>) -> Self {
        let messages = objects(fields, "messages");
        Self {
            model: get(fields, "model").and_then(|json| serde_json::from_str(json).ok()),
            keys: fields.keys().filter(|key| get(fields, key).is_some()).cloned().collect(),
            has_tool_turns: messages.iter().any(|message| get(message, "tool_calls").is_some()),
            has_parts: messages
                .iter()
                .any(|message| get(message, "content").is_some_and(|json| json.starts_with('['))),
        }
    }
}

/// The APIs that the request was not written for and cannot be moved to.
pub(super) fn misfits(fields: &Fields<'_>) -> impl Iterator<Item = Api> {
    let plain = conversation(fields);
    let has_tools = get(fields, "tools").is_some()
        || plain.iter().flatten().any(|message| !message.tool_calls.is_empty());
    let can_move = move |api: Api| plain.is_some() && (api.has_tools() || !has_tools);
    Api::ALL.iter().copied().filter(move |api| !can_move(*api) && !is_written_for(*api, fields))
}

/// Takes the conversation out of a request that was not written for `api`, so that its protocol can spell it.
pub fn take_conversation(fields: &mut Fields<'_>, api: Api) -> Option<Vec<Message>> {
    let plain = (!is_written_for(api, fields)).then(|| conversation(fields))??;
    fields.retain(|key, _| !SYSTEM_KEYS.contains(&&**key) && !PROMPT_KEYS.contains(&&**key));
    Some(plain)
}

/// The JSON of a field, unless it holds nothing.
fn get<'a>(fields: &Fields<'a>, key: &str) -> Option<&'a str> {
    fields.get(key).map(|value| value.get()).filter(|json| !matches!(*json, "null" | r#""""# | "[]"))
}

/// The keys of each of a list's objects.
fn objects<'a>(fields: &Fields<'a>, key: &str) -> Vec<Fields<'a>> {
    get(fields, key).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

fn is_written_for(api: Api, fields: &Fields<'_>) -> bool {
    let has = |key| get(fields, key).is_some();
    let has_tool_with = |key| objects(fields, "tools").iter().any(|tool| tool.contains_key(key));
    let is_of_chat =
        |message: &Fields<'_>| !matches!(get(message, "role"), Some(r#""user""# | r#""assistant""#));
    // Chat and Messages have the same key for their prompts, and differ in these.
    has(api.prompt_key())
        && match api {
            Api::Messages => {
                !(has("response_format")
                    || has_tool_with("function")
                    || objects(fields, "messages").iter().any(is_of_chat))
            }
            _ => !has("system") && !has_tool_with("input_schema"),
        }
}

/// Its messages, if they are plain text and the rest of it is spelt as for chat.
fn conversation(fields: &Fields<'_>) -> Option<Vec<Message>> {
    let message = |role, json| Some(Message::new(role, serde_json::from_str::<String>(json).ok()?));
    let is_foreign = ["text", "output_config"]
        .iter()
        .any(|key| get(fields, key).is_some_and(|json| json.starts_with('{')))
        || get(fields, "stop_sequences").is_some()
        || objects(fields, "tools").iter().any(|tool| !tool.contains_key("function"));
    let mut all = match PROMPT_KEYS.map(|key| get(fields, key)) {
        _ if is_foreign => return None,
        [Some(messages), None, None] => serde_json::from_str(messages).ok()?,
        [None, Some(text), None] | [None, None, Some(text)] => vec![message("user", text)?],
        _ => return None,
    };
    for system in SYSTEM_KEYS.into_iter().filter_map(|key| get(fields, key)) {
        all.insert(0, message("system", system)?);
    }
    Some(all)
}
