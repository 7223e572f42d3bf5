//! What OpenAI's chunks say. Only the check of answers reads that.

use infercanary_model::answers::{TOP_TOKENS, Token, Transcript};
use serde_json::{Value, json};

/// A server may number its tool calls as it likes.
const MOST_CALLS: u64 = 16;

pub(super) fn chat_logprobs() -> Value {
    json!({"logprobs": true, "top_logprobs": TOP_TOKENS})
}

pub(super) fn completion_logprobs() -> Value {
    json!({"logprobs": TOP_TOKENS})
}

pub(super) fn transcribe(transcript: &mut Transcript, data: &str) {
    let chunk: Value = serde_json::from_str(data).unwrap_or_default();
    let choice = &chunk["choices"][0];
    let (delta, logprobs) = (&choice["delta"], &choice["logprobs"]);
    transcript.text.extend([&delta["content"], &choice["text"]].map(text));
    // Some servers send both.
    transcript.reasoning.push_str(delta["reasoning"].as_str().unwrap_or(text(&delta["reasoning_content"])));
    for call in list(&delta["tool_calls"]) {
        let index = call["index"].as_u64().unwrap_or(0).min(MOST_CALLS) as usize;
        transcript.calls.resize(transcript.calls.len().max(index + 1), Default::default());
        let (name, arguments) = &mut transcript.calls[index];
        if name.is_empty() {
            name.push_str(text(&call["function"]["name"]));
        }
        arguments.push_str(text(&call["function"]["arguments"]));
    }
    if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
        transcript.finish_reason = Some(reason.into());
    }
    let reasoning_tokens = chunk["usage"]["completion_tokens_details"]["reasoning_tokens"].as_u64();
    transcript.reasoning_tokens = reasoning_tokens.unwrap_or(transcript.reasoning_tokens);
    for position in list(&logprobs["content"]) {
        let top = list(&position["top_logprobs"])
            .iter()
            .filter_map(|one| Some((bytes(one), one["logprob"].as_f64()?)));
        let top: Vec<_> = top.collect();
        transcript
            .tokens
            .push(Token::new(&bytes(position), top.iter().map(|(token, log)| (&token[..], *log))));
    }
    // Text completions have the older form.
    for (token, top) in list(&logprobs["tokens"]).iter().zip(list(&logprobs["top_logprobs"])) {
        let top = top
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(token, log)| Some((token.as_bytes(), log.as_f64()?)));
        transcript.tokens.push(Token::new(text(token).as_bytes(), top));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A token may be half a character, which its text cannot show.
fn bytes(token: &Value) -> Vec<u8> {
    serde_json::from_value(token["bytes"].clone()).unwrap_or_else(|_| text(&token["token"]).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_joined_and_both_forms_of_log_probabilities_are_one() {
        let mut transcript = Transcript::default();
        for choice in [
            r#"{"delta":{"reasoning":"a","reasoning_content":"a"}}"#,
            r#"{"delta":{"tool_calls":[{"index":0,"function":{"name":"f","arguments":"{"}}]}}"#,
            r#"{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"}"}}]}}"#,
            r#"{"delta":{"content":"x"},"logprobs":{"content":[{"token":"x","bytes":[120],"top_logprobs":[{"token":"x","logprob":-0.5}]}]}}"#,
            r#"{"text":"x","logprobs":{"tokens":["x"],"top_logprobs":[{"x":-0.5}]},"finish_reason":"stop"}"#,
        ] {
            transcribe(&mut transcript, &format!(r#"{{"choices":[{choice}]}}"#));
        }
        assert_eq!((&*transcript.reasoning, &*transcript.text), ("a", "xx"));
        assert_eq!(transcript.calls, [("f".into(), "{}".into())]);
        assert_eq!(transcript.tokens, vec![Token::new(b"x", [(&b"x"[..], -0.5)]); 2]);
    }
}
