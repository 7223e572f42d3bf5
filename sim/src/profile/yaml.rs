//! Turns a YAML profile into flags, which is also how vLLM reads one.

use std::collections::{BTreeMap, BTreeSet};

use clap::CommandFactory;
use serde_json::Value;

use super::Profile;
use crate::Error;

pub(super) const CACHING: &str = "enable-prefix-caching";
pub(super) const NO_CACHING: &str = "no-enable-prefix-caching";

/// No flag of vLLM 0.36 is within this many edits of one that we simulate.
const TYPO_DISTANCE: usize = 2;

pub(super) fn to_flags(text: &str) -> Result<Vec<String>, Error> {
    let settings: Option<BTreeMap<String, Value>> = serde_saphyr::from_str(text)
        .map_err(|error| Error::Setting(format!("expected `key: value` lines: {error}")))?;
    let command = Profile::command();
    let known: Vec<&str> = command.get_arguments().filter_map(|argument| argument.get_long()).collect();

    let (mut flags, mut ignored, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (written, value) in settings.unwrap_or_default() {
        let (key, value) = match (written.replace('_', "-"), value) {
            (key, Value::Bool(off)) if key == NO_CACHING => (CACHING.to_owned(), Value::Bool(!off)),
            (key, _) if key == NO_CACHING => {
                return Err(Error::Setting(format!("`{written}` must be true or false")));
            }
            setting => setting,
        };
        if !known.contains(&key.as_str()) {
            refuse_typo(&written, &key, &known)?;
            ignored.push(written);
        } else if !seen.insert(key.clone()) {
            return Err(Error::Setting(format!("`{key}` is set twice; keep one")));
        } else if let Some(value) = flag_value(&key, &value)? {
            flags.push(format!("--{key}={value}"));
        }
    }
    if !ignored.is_empty() {
        tracing::warn!("not simulated, so ignored: {}", ignored.join(", "));
    }
    Ok(flags)
}

/// `None` leaves the default.
fn flag_value(key: &str, value: &Value) -> Result<Option<String>, Error> {
    match value {
        Value::Null => Ok(None),
        _ if key == "max-model-len" && (value == "auto" || value == -1) => Ok(None),
        Value::String(text) => Ok(Some(text.clone())),
        Value::Bool(_) | Value::Number(_) => Ok(Some(value.to_string())),
        // vLLM takes several of these, and the first is the main one.
        Value::Array(all) if matches!(key, "served-model-name" | "api-key") && !all.is_empty() => {
            flag_value(key, &all[0])
        }
        _ => Err(Error::Setting(format!("`{key}` takes a single value"))),
    }
}

fn refuse_typo(written: &str, key: &str, known: &[&str]) -> Result<(), Error> {
    let key = key.to_lowercase();
    let distance = |name: &str| {
        let without_prefix = strsim::osa_distance(&format!("sim-{key}"), name);
        match without_prefix {
            // vLLM has a `seed` of its own.
            0 if key != "seed" => 0,
            _ => strsim::osa_distance(&key, name),
        }
    };
    let names = known.iter().chain([&NO_CACHING]);
    match names.map(|name| (distance(name), name)).min() {
        Some((edits, name)) if edits <= TYPO_DISTANCE || key.starts_with("sim-") => {
            Err(Error::Setting(format!("unknown key `{written}`; did you mean `{name}`?")))
        }
        _ => Ok(()),
    }
}
