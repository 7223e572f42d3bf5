//! Files of a user's own requests.
#![allow(clippy::unwrap_used)]

use std::path::Path;

use infercanary_model::{Pattern, config::Config, schedule::Schedule};
use serde_json::{Value, json};

fn pattern(file: impl AsRef<[u8]>, api: &str, keys: &str) -> Result<Pattern, String> {
    let yaml = format!(
        "targets: [{{name: t, url: 'http://h', api: {api}}}]
patterns: [{{name: p, closed_loop: {{concurrency: 1, requests: 20}}, shapes: [{{name: s, prompts: f, {keys}}}]}}]"
    );
    let config = Config::parse(&yaml, Path::new(""), &|_| Ok(file.as_ref().to_vec()))
        .map_err(|error| error.to_string())?;
    Ok(config.patterns_for(&config.targets[0]).remove(0))
}

/// Each request as a repeat, with `*` for the mark.
fn marked(lines: &[Value]) -> Vec<Value> {
    let pattern = pattern(json!(lines).to_string(), "chat", "output_tokens: 2").unwrap();
    pattern.shapes[0]
        .prompts
        .as_ref()
        .unwrap()
        .all()
        .iter()
        .map(|own| own.body(Some("*")).parse().unwrap())
        .collect()
}

fn chat(texts: &[&str]) -> Value {
    json!({"messages": Vec::from_iter(texts.iter().map(|text| json!({"role": "user", "content": text})))})
}

#[test]
fn what_cannot_be_sent_as_it_is_is_refused_with_its_cause() {
    let parts = r#"{"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}]}"#;
    for (file, api, keys, said) in [
        (
            &b"{\"prompt\": \"a\"}\n{\"prompt\": \"Gr\xf6\xdfe\"}"[..],
            "chat",
            "output_tokens: 2",
            "line 2 is not UTF-8",
        ),
        (
            b"{\"prompt\": \"a\"}\n\n{\"question\": \"b\"}",
            "chat",
            "output_tokens: 2",
            "line 3: it holds no prompt",
        ),
        (b"{\"prompt\": \"a\"}\n{\"prompt\": ", "chat", "output_tokens: 2", "at line 2"),
        (b"[]", "chat", "output_tokens: 2", "it holds no prompts"),
        (
            br#"{"prompt": "a", "max_tokens": 2} {"prompt": "b"}"#,
            "chat",
            "",
            "request 2 of `prompts` has no limit",
        ),
        (br#"{"prompt": "a", "max_tokens": -1}"#, "chat", "", "`max_tokens` must be a number from 1"),
        (
            br#"{"conversations": [{"from": "observation", "value": "a"}]}"#,
            "chat",
            "output_tokens: 2",
            "from `observation`",
        ),
        (br#"{"prompt": "a", "n": 4}"#, "chat", "output_tokens: 2", "remove its `n`"),
        (
            br#"{"instruction": "Translate", "input": "a"}"#,
            "chat",
            "output_tokens: 2",
            "join its `instruction`",
        ),
        (br#"{"prompt": "Translate", "input": "a"}"#, "chat", "output_tokens: 2", "is not for `api: chat`"),
        (
            br#"{"input": "a", "tools": [{"type": "function", "name": "f"}]}"#,
            "chat",
            "output_tokens: 2",
            "is not for",
        ),
        (
            br#"{"prompt": "a", "system": "b", "tools": [{"function": {}}]}"#,
            "completions",
            "output_tokens: 2",
            "is not for",
        ),
        (
            br#"{"messages": [{"role": "system", "content": [{"text": "a"}]}]}"#,
            "messages",
            "output_tokens: 2",
            "is not for",
        ),
        (
            parts.as_bytes(),
            "responses",
            "output_tokens: 2",
            "request 1 of `prompts` is not for `api: responses`",
        ),
        (
            br#"{"prompt": "a"}"#,
            "chat",
            "output_tokens: 2, conversation: {turns: 2, new_tokens: 5}",
            "only to generated prompts",
        ),
    ] {
        let error = pattern(file, api, keys).unwrap_err();
        assert!(error.contains(said), "{said:?} is not in {error:?}");
    }
}

#[test]
fn a_repeat_is_marked_where_its_own_text_begins() {
    assert_eq!(marked(&[chat(&["rules", "a"])]), [chat(&["rules", "*a"])]);
    assert_eq!(
        marked(&[chat(&["rules", "a", "b"]), chat(&["rules", "c"])]),
        [chat(&["rules", "*a", "b"]), chat(&["rules", "*c"])]
    );
    assert_eq!(
        marked(&[chat(&["one", "a"]), chat(&["two", "a"])]),
        [chat(&["*one", "a"]), chat(&["*two", "a"])]
    );
    // The later turn of a logged conversation holds all of the earlier one.
    assert_eq!(
        marked(&[chat(&["a", "b"]), chat(&["a", "b", "c"])]),
        [chat(&["a", "*b"]), chat(&["a", "b", "*c"])]
    );
    let shared = "é\\\"\n".repeat(300);
    for text in marked(&[chat(&[&format!("{shared}a")]), chat(&[&format!("{shared}b")])]) {
        let text = text["messages"][0]["content"].as_str().unwrap();
        assert!(text.find('*') > Some(shared.len() - 256) && text.replace('*', "").starts_with(&shared));
    }
}

#[test]
fn lines_go_out_in_order_and_say_what_they_share() {
    let rules = "A rule. ".repeat(128);
    let file = json!(Vec::from_iter((0..20).map(|number| chat(&[&rules, &number.to_string()])))).to_string();
    let pattern = pattern(file, "chat", "output_tokens: 2").unwrap();
    let order = |seed| Vec::from_iter(Schedule::new(&pattern, seed).map(|planned| planned.prompt.unwrap()));
    assert_eq!((order(0), order(9)[..3].to_vec()), (Vec::from_iter(0..20), vec![0, 1, 2]));
    let prefixes = Vec::from_iter(Schedule::new(&pattern, 0).map(|planned| planned.prefix));
    assert!(prefixes.iter().all(|prefix| *prefix == prefixes[0]));
    assert_eq!(prefixes[0].blocks.len() as u32 * prefixes[0].block_tokens, 256);
}

#[test]
fn a_short_run_samples_all_of_a_long_file_and_each_kind_of_request() {
    let mut lines = Vec::from_iter((0..1000).map(|number| chat(&[&number.to_string()])));
    (lines[333]["model"], lines[777]["response_format"]) = ("lora".into(), json!({"type": "json_object"}));
    let pattern = pattern(json!(lines).to_string(), "chat", "output_tokens: 2").unwrap();
    let order = |seed| Vec::from_iter(Schedule::new(&pattern, seed).map(|planned| planned.prompt.unwrap()));
    for sent in [order(0), order(1)] {
        assert!(
            sent.contains(&333) && sent.contains(&777) && sent[2..].is_sorted() && sent[19] > 900,
            "{sent:?}"
        );
    }
    assert!(order(0)[2..].iter().zip(&order(1)[2..]).all(|(one, other)| one != other));
}
