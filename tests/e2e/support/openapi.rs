//! Checks a request against GitHub's own description of its API.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::process::installed;

/// Only the few parts that are used get parsed, because the whole has 13 MB.
type Parts = BTreeMap<String, Box<RawValue>>;

#[derive(Deserialize)]
struct Description {
    paths: Parts,
    components: BTreeMap<String, Parts>,
}

static GITHUB: LazyLock<Description> = LazyLock::new(|| {
    serde_json::from_str(&std::fs::read_to_string(installed("share/github-openapi.json")).unwrap()).unwrap()
});

fn resolve(value: &Value) -> Value {
    let Some(reference) = value["$ref"].as_str() else { return value.clone() };
    let (kind, name) = reference.strip_prefix("#/components/").unwrap().split_once('/').unwrap();
    serde_json::from_str(GITHUB.components[kind][name].get()).unwrap()
}

/// The values of a template's parameters in a path that fits it.
fn fit<'a>(template: &'a str, path: &'a str) -> Option<BTreeMap<&'a str, &'a str>> {
    let mut values = BTreeMap::new();
    for (expected, given) in template.split('/').zip(path.split('/')) {
        match expected.strip_prefix('{') {
            Some(name) => drop(values.insert(name.trim_end_matches('}'), given)),
            None if expected == given => {}
            None => return None,
        }
    }
    (template.split('/').count() == path.split('/').count()).then_some(values)
}

/// Stricter than the description in one way: a property that it does not name is an error.
fn conforms(value: &Value, schema: &Value) -> Result<(), String> {
    let schema = resolve(schema);
    let right_type = match schema["type"].as_str() {
        _ if value.is_null() => schema["nullable"] == true,
        Some("string") => value.is_string(),
        Some("integer") => value.is_u64(),
        Some("object") => value.is_object(),
        other => return Err(format!("this check does not know the type {other:?}")),
    };
    let allowed = schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value));
    let mut required = schema["required"].as_array().into_iter().flatten();
    if !right_type || !allowed || required.any(|key| value.get(key.as_str().unwrap()).is_none()) {
        return Err(format!("{value} does not fit its schema"));
    }
    value.as_object().into_iter().flatten().try_for_each(|(key, value)| {
        conforms(value, schema["properties"].get(key).ok_or(format!("`{key}` is no property"))?)
    })
}

/// The id of the request's operation, such as `issues/create-comment`, or what is wrong with it.
pub fn operation(
    method: &str,
    path: &str,
    query: &BTreeMap<String, String>,
    body: &Value,
) -> Result<String, String> {
    let fitting = GITHUB.paths.iter().filter_map(|(template, item)| Some((fit(template, path)?, item)));
    let (in_path, item) = fitting.min_by_key(|(values, _)| values.len()).ok_or("no such path")?;
    let item: Value = serde_json::from_str(item.get()).unwrap();
    let operation = item.get(method.to_lowercase()).ok_or("no such method")?;
    let parameters: Vec<_> = operation["parameters"].as_array().into_iter().flatten().map(resolve).collect();
    let in_query = query.iter().map(|(name, text)| ("query", name.as_str(), text.as_str()));
    for (place, name, text) in in_path.into_iter().map(|(name, text)| ("path", name, text)).chain(in_query) {
        let parameter =
            parameters.iter().find(|parameter| parameter["name"] == name && parameter["in"] == place);
        let schema = &parameter.ok_or(format!("`{name}` is no parameter"))?["schema"];
        let number = text.parse::<u64>().ok().filter(|_| schema["type"] == "integer");
        conforms(&number.map_or(text.into(), Value::from), schema)?;
    }
    match operation.pointer("/requestBody/content/application~1json/schema") {
        Some(schema) => conforms(body, schema)?,
        None if body.is_null() => {}
        None => return Err("it takes no body".into()),
    }
    Ok(operation["operationId"].as_str().unwrap().into())
}

#[test]
fn requests_that_github_does_not_describe_are_refused() {
    use serde_json::json;
    let check = |method, path: &str, query: &[(&str, &str)], body| {
        let query = query.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        operation(method, &format!("/repos/o/r/{path}"), &query, &body)
    };
    assert_eq!(
        check("PATCH", "issues/comments/1", &[], json!({"body": ""})).unwrap(),
        "issues/update-comment"
    );
    for wrong in [
        check("POST", "issues/comments/1", &[], json!({"body": ""})),
        check("POST", "issues/one/comments", &[], json!({"body": ""})),
        check("POST", "issues/1/comments", &[], json!({})),
        check("POST", "issues/1/comments", &[], json!({"body": 1})),
        check("POST", "statuses/abc", &[], json!({"state": "neutral"})),
        check("POST", "statuses/abc", &[], json!({"state": "error", "url": ""})),
        check("GET", "issues/1/comments", &[("limit", "5")], Value::Null),
        check("GET", "verdicts", &[], Value::Null),
    ] {
        assert!(wrong.is_err(), "{wrong:?}");
    }
}
