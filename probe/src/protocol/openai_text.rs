//! What OpenAI's chunks say. Only conversations and the check of answers read that.

use infercanary_model::answers::{Token, Transcript};
use serde_json::Value;

use super::{list, text};

/// A server may number its tool calls as it likes.
const MOST_CALLS: usize = 16;

pub(super) fn transcribe(transcript: &mut Transcript, chunk: &Value) {
    let choice = &chunk["choices"][0];
    let (delta, logprobs) = (choice.get("delta").unwrap_or(&choice["message"]), &choice["logprobs"]);
    transcript.text.extend([&delta["content"], &choice["text"]].map(text));
    // Some servers send both.
    transcript.reasoning.push_str(delta["reasoning"].as_str().unwrap_or(text(&delta["reasoning_content"])));
    for (place, part) in list(&delta["tool_calls"]).iter().enumerate() {
        let index = part["index"].as_u64().map_or(place, |index| index as usize).min(MOST_CALLS);
        transcript.calls.resize(transcript.calls.len().max(index + 1), Default::default());
        let call = &mut transcript.calls[index];
        for (known, given) in
            [(&mut call.id, &part["id"]), (&mut call.function.name, &part["function"]["name"])]
        {
            if known.is_empty() {
                known.push_str(text(given));
            }
        }
        call.function.arguments.push_str(text(&part["function"]["arguments"]));
    }
    if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
        transcript.finish_reason = Some(reason.into());
    }
    let reasoning_tokens = chunk["usage"]["completion_tokens_details"]["reasoning_tokens"].as_u64();
    transcript.reasoning_tokens = reasoning_tokens.unwrap_or(transcript.reasoning_tokens);
    transcript.tokens.extend(tokens(&logprobs["content"]));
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

/// A list of positions with their log probabilities.
pub(super) fn tokens(positions: &Value) -> impl Iterator<Item = Token> {
    list(positions).iter().map(|position| {
        let top = list(&position["top_logprobs"])
            .iter()
            .filter_map(|one| Some((bytes(one), one["logprob"].as_f64()?)));
        let top: Vec<_> = top.collect();
        Token::new(&bytes(position), top.iter().map(|(token, log)| (&token[..], *log)))
    })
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
            transcribe(&mut transcript, &format!(r#"{{"choices":[{choice}]}}"#).parse().unwrap());
        }
        assert_eq!((&*transcript.reasoning, &*transcript.text), ("a", "xx"));
        let calls = Vec::from_iter(
            transcript.calls.iter().map(|call| (&*call.function.name, &*call.function.arguments)),
        );
        assert_eq!(calls, [("f", "{}")]);
        assert_eq!(transcript.tokens, vec![Token::new(b"x", [(&b"x"[..], -0.5)]); 2]);
    }
}
