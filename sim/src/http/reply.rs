//! Writes replies as vLLM's Python front end does.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{VERSION, prompt::StreamOptions};
use crate::{Event, Finish, Refusal};

/// A reply's text, one word a token, over and over. It is too long to read as a loop.
const WORDS: [&str; 12] = [
    " this",
    " is",
    " a",
    " simulated",
    " reply",
    " whose",
    " words",
    " mean",
    " nothing",
    " at",
    " all",
    ",",
];

/// The endpoints that the simulator has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Api {
    Chat,
    Completions,
}

/// An HTTP status and its message.
pub(super) struct Failure(pub u16, pub String);

impl Failure {
    pub fn in_generation() -> Self {
        Self(500, "Simulated failure during generation.".into())
    }

    fn body(&self) -> Value {
        let kind = match self.0 {
            401 => "AuthenticationError",
            404 => "NotFoundError",
            429 => "RateLimitError",
            500.. => "InternalServerError",
            _ => "BadRequestError",
        };
        json!({"error": {"message": self.1, "type": kind, "param": null, "code": self.0}})
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal.status(), refusal.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, Json(self.body())).into_response()
    }
}

/// Turns one request's events into text. It formats strings, as this runs for every token.
pub(super) struct Writer {
    pub api: Api,
    pub id: u64,
    pub created: u64,
    /// The model's name as JSON.
    pub model: String,
    pub prompt_tokens: u32,
    pub options: StreamOptions,
    pub logprobs: bool,
    pub is_junk: bool,
}

impl Writer {
    /// The server-sent events for one engine event.
    pub fn stream(&self, event: &Event) -> String {
        const DONE: &str = "data: [DONE]\n\n";
        if event.finish == Some(Finish::Error) {
            return format!("data: {}\n\n{DONE}", Failure::in_generation().body());
        }
        let mut text = String::new();
        let mut send = |choice: &str, extra: &str| {
            text += "data: ";
            text += &self.envelope("chat.completion.chunk", choice, extra);
            text += "\n\n";
        };
        let include_usage = self.options.include_usage;
        let so_far = |tokens| match include_usage && self.options.continuous_usage_stats {
            true => self.usage(tokens, ""),
            false => String::new(),
        };
        if self.api == Api::Chat && event.tokens == 1 {
            let role = choice(r#""delta":{"role":"assistant","content":""}"#, None);
            send(&role, &so_far(0));
        }
        let word = self.word(event.tokens - 1);
        let content = match self.api {
            Api::Chat => format!(r#""delta":{{"content":"{word}"}}"#),
            Api::Completions => format!(r#""text":"{word}""#),
        };
        let mut token = choice(&content, event.finish);
        if self.logprobs {
            let top = json!([{"token": word, "logprob": -0.1}, {"token": " or", "logprob": -2.5}]);
            let logprobs = json!({"content": [{"token": word, "logprob": -0.1, "top_logprobs": top}]});
            token = token.replace(r#""logprobs":null"#, &format!(r#""logprobs":{logprobs}"#));
        }
        match (event.finish, include_usage) {
            (None, _) => send(&token, &so_far(event.tokens)),
            (Some(_), false) => send(&token, &fingerprint()),
            (Some(_), true) => {
                send(&token, &so_far(event.tokens));
                send("", &self.totals(event));
            }
        }
        if event.finish.is_some() {
            text += DONE;
        }
        text
    }

    /// The whole reply as one JSON object, from its last event.
    pub fn whole(&self, last: &Event) -> String {
        let text: String = (0..last.tokens).map(|index| self.word(index)).collect();
        let content = match self.api {
            Api::Chat => format!(r#""message":{{"role":"assistant","content":"{text}"}}"#),
            Api::Completions => format!(r#""text":"{text}""#),
        };
        let choice = choice(&content, last.finish);
        self.envelope("chat.completion", &choice, &self.totals(last))
    }

    fn envelope(&self, chat_object: &str, choice: &str, extra: &str) -> String {
        let (kind, object) = match self.api {
            Api::Chat => ("chatcmpl", chat_object),
            Api::Completions => ("cmpl", "text_completion"),
        };
        format!(
            r#"{{"id":"{kind}-{:016x}","object":"{object}","created":{},"model":{},"choices":[{choice}]{extra}}}"#,
            self.id, self.created, self.model
        )
    }

    fn usage(&self, tokens: u32, details: &str) -> String {
        let (prompt, total) = (self.prompt_tokens, self.prompt_tokens + tokens);
        format!(
            r#","usage":{{"prompt_tokens":{prompt},"total_tokens":{total},"completion_tokens":{tokens}{details}}}"#
        )
    }

    fn totals(&self, last: &Event) -> String {
        let cached = last.cached_tokens;
        let details = format!(r#","prompt_tokens_details":{{"cached_tokens":{cached}}}"#);
        self.usage(last.tokens, &details) + &fingerprint()
    }

    fn word(&self, index: u32) -> &'static str {
        if self.is_junk { "!" } else { WORDS[index as usize % WORDS.len()] }
    }
}

fn fingerprint() -> String {
    format!(r#","system_fingerprint":"{VERSION}""#)
}

fn choice(content: &str, finish: Option<Finish>) -> String {
    let reason = match finish {
        None => "null",
        Some(Finish::Length) => r#""length","stop_reason":null"#,
        Some(_) => r#""stop","stop_reason":null"#,
    };
    format!(r#"{{"index":0,{content},"logprobs":null,"finish_reason":{reason}}}"#)
}
