//! Which model a target serves, from its `/v1/models`.

use std::collections::BTreeSet;

use infercanary_io::{Error, http};
use infercanary_model::{Attempt, Ending, Reason, ServedModel, config::Target, limits, text};
use reqwest::StatusCode;
use serde_json::Value;

use super::page::{Fetched, Page};
use crate::{request, setup::KEY_FIX};

/// Whether the server gives its list. One whose model is named may have none, or keep it from our key.
pub(crate) async fn is_listing(target: &Target) -> Result<(), Attempt> {
    let failed = |ending, status, detail| Attempt { ending, status, detail, ..Attempt::default() };
    let page = Page::new(target, target.api_url("models"), None);
    let page = page.map_err(|error| failed(Ending::Error(Reason::Client), None, error.to_string()))?;
    match page.fetch().await {
        Err(error) if error.is_timeout() => Err(failed(Ending::Timeout, None, http::describe(&error))),
        Err(error) => {
            Err(failed(Ending::Error(request::failure(&error).reason), None, http::describe(&error)))
        }
        Ok(fetched) if fetched.status.is_success() || (target.model.is_some() && !fetched.is_transient()) => {
            Ok(())
        }
        Ok(Fetched { status, body, .. }) => {
            let ending = Ending::Error(Reason::of_status(status.as_u16()));
            Err(failed(ending, Some(status.as_u16()), format!("{status}: {}", page.quote(&body))))
        }
    }
}

pub(crate) async fn find(target: &Target) -> Result<ServedModel, Error> {
    let page = Page::new(target, target.api_url("models"), None)?;
    let unreachable = |cause| Error::Unreachable { url: page.shown(), cause };
    // A server that cannot list its models may still serve one that is named, as may a key that cannot list them.
    let unlisted = |error| match &target.model {
        Some(name) => Ok(ServedModel { name: Some(name.clone()), ..ServedModel::default() }),
        None => Err(error),
    };
    let fetched = match page.fetch().await {
        Ok(fetched) => fetched,
        Err(error) if http::ran_out(&error) => return Err(Error::Exhausted),
        Err(error) if error.is_connect() => return Err(unreachable(http::describe(&error))),
        Err(error) => return unlisted(unreachable(http::describe(&error))),
    };
    let answered = format!("{}: {}", fetched.status, page.quote(&fetched.body));
    let list = serde_json::from_str::<Value>(&fetched.body).ok().filter(|_| fetched.status.is_success());
    let Some(models) =
        list.as_ref().and_then(|list| list["data"].as_array()).filter(|models| !models.is_empty())
    else {
        return match fetched.status {
            // A balancer without a backend, or a server that is still loading.
            StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE | StatusCode::GATEWAY_TIMEOUT => {
                Err(unreachable(format!("it answered {answered}")))
            }
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                unlisted(unreachable(format!("it answered {answered}")))
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                unlisted(Error::Refused(format!("{} answered {answered}; {KEY_FIX}", page.shown())))
            }
            status => unlisted(Error::Refused(format!(
                "{} lists no models ({status}); check that this is an OpenAI-compatible server, or name the `model`",
                page.shown()
            ))),
        };
    };
    choose(target.model.as_deref(), models).map_err(|cause| Error::Refused(format!("{} {cause}", target.url)))
}

/// The `wanted` one of the models that a server lists, or else its only one.
pub fn choose(wanted: Option<&str>, models: &[Value]) -> Result<ServedModel, String> {
    let id = |model: &Value| model["id"].as_str().unwrap_or_default().to_owned();
    let listed = || text::one_line(&models.iter().map(id).collect::<Vec<_>>().join(", "), 300);
    let chosen = match wanted {
        Some(wanted) => {
            // Ollama adds a tag to names, llama.cpp has aliases, and gateways have wildcards.
            let answers_to = |model: &&Value| {
                let id = id(model);
                id == wanted
                    || id.strip_suffix(":latest") == Some(wanted)
                    || id.strip_suffix('*').is_some_and(|start| wanted.starts_with(start))
                    || model["aliases"].as_array().is_some_and(|aliases| aliases.contains(&wanted.into()))
            };
            let missing =
                || format!("does not serve the model `{wanted}`; set `model` to one of: {}", listed());
            models.iter().find(answers_to).ok_or_else(missing)?
        }
        // An adapter is listed with its base model as its parent.
        None => match models.iter().filter(|model| model["parent"].is_null()).collect::<Vec<_>>()[..] {
            [only] => only,
            _ => return Err(format!("serves several models; set `model` to one of: {}", listed())),
        },
    };
    // llama.cpp serves its one model under any name, and lists its file's.
    let named = models.iter().filter(|model| models.len() > 1 || model["owned_by"] != "llamacpp");
    let listed = BTreeSet::from_iter(named.map(|model| text::one_line(&id(model), 256)));
    let listed = listed.into_iter().filter(|name| !name.is_empty()).take(limits::LISTED_MODELS).collect();
    let contexts = [&chosen["max_model_len"], &chosen["meta"]["n_ctx"], &chosen["context_length"]];
    Ok(ServedModel {
        name: Some(wanted.map_or_else(|| text::one_line(&id(chosen), 256), String::from)),
        context: contexts
            .iter()
            .find_map(|tokens| u32::try_from(tokens.as_u64()?).ok())
            .filter(|tokens| *tokens > 0),
        simulated: chosen["owned_by"] == "infercanary-sim",
        engine: match chosen["owned_by"].as_str() {
            Some(engine @ ("vllm" | "sglang" | "llamacpp")) => engine.into(),
            // The simulator takes vLLM's settings.
            Some("vllm-frontend-rs" | "infercanary-sim") => "vllm".into(),
            _ => String::new(),
        },
        listed,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recorded_lists_give_the_model_and_its_context() {
        for (engine, list) in [
            ("vllm", include_str!("../../tests/captures/vllm/models.json")),
            ("vllm", include_str!("../../tests/captures/vllm-rust-frontend/models.json")),
            ("llamacpp", include_str!("../../tests/captures/llama.cpp/models.json")),
        ] {
            let list: Value = serde_json::from_str(list).unwrap();
            let models = list["data"].as_array().unwrap();
            let smol = ServedModel {
                name: Some("smol".into()),
                context: Some(1024),
                simulated: false,
                engine: engine.into(),
                listed: if engine == "vllm" { vec!["smol".into()] } else { Vec::new() },
            };
            assert_eq!(choose(None, models), Ok(smol));
            assert!(choose(Some("nope"), models).unwrap_err().ends_with("one of: smol"));
        }
    }
}
