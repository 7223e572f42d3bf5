//! What can be seen to be wrong in one reply.

use std::sync::LazyLock;

use regex::Regex;

use super::{Question, Transcript, Vector};
use crate::{Function, config::Expect, named_enum};

/// A loop has a unit of at most so many characters, repeats it so often, and is at least so long.
const LOOP: (usize, usize, usize) = (40, 5, 16);
/// The last letter of the Latin scripts, and how many letters of others are no accident.
const STRAY: (char, usize) = ('\u{24f}', 3);

static TEMPLATE_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<[|｜][^|｜>\s]{1,32}[|｜]>|\[/?INST\]|</?s>|<(start|end)_of_turn>|<</?SYS>>")
        .expect("it is valid")
});

named_enum! {
    /// The first of these that applies to a reply.
    Fault {
        /// is refused
        Refused = "refused",
        /// fails
        Failed = "failed",
        /// is turned away by a rate limit
        RateLimited = "rate_limited",
        /// is empty
        Empty = "empty",
        /// leaks tokens of the chat template
        Leaked = "leaked",
        /// has broken characters or a stray script
        Garbled = "garbled",
        /// repeats itself in a loop
        Looping = "looping",
        /// is cut short
        Cut = "cut",
        /// does not call its tool
        NoCall = "no_call",
        /// is not the JSON that was asked for
        InvalidJson = "invalid_json",
        /// lacks what was expected
        Unexpected = "unexpected",
        /// shows its reasoning
        Thinking = "thinking",
        /// does not end
        Unfinished = "unfinished",
    }
}

impl Fault {
    pub(super) fn of(question: &Question, reply: &Transcript) -> Option<Self> {
        if let Some(numbers) = &reply.numbers {
            return Vector::new(numbers).is_none().then_some(Self::Empty);
        }
        let all = format!("{}{}", reply.reasoning, reply.text);
        let at_limit = reply.finish_reason.as_deref() == Some("length");
        let has_tags = reply.text.contains("<think>") || reply.text.contains("</think>");
        let is_reasoning = at_limit
            && reply.calls.is_empty()
            && (reply.text.is_empty() || has_tags && !reply.text.contains("</think>"));
        let is_silent = reply.text.trim().is_empty() && reply.calls.is_empty();
        let is_empty = is_silent && (!at_limit || !reply.has_reasoning());
        let missed = question
            .expect
            .as_ref()
            .filter(|_| !is_reasoning)
            .and_then(|expect| miss(expect, reply, at_limit));
        [
            is_empty.then_some(Self::Empty),
            TEMPLATE_TOKEN.is_match(&reply.text).then_some(Self::Leaked),
            // Where the result is all that matters, junk must not pass for a lesser fault than a wrong result.
            missed.filter(|_| question.is_about_result()),
            is_garbled(question, &all).then_some(Self::Garbled),
            is_looping(&all).then_some(Self::Looping),
            // Without usage, chunks are counted, and one may hold several tokens.
            (at_limit && reply.prompt_tokens > 0 && reply.output_tokens < question.max_tokens / 2)
                .then_some(Self::Cut),
            missed,
            (has_tags && !at_limit).then_some(Self::Thinking),
            at_limit.then_some(Self::Unfinished),
        ]
        .into_iter()
        .find_map(|fault| fault)
    }
}

fn miss(expect: &Expect, reply: &Transcript, at_limit: bool) -> Option<Fault> {
    let text = reply.text.rsplit("</think>").next().unwrap_or_default().trim();
    let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok();
    let (is_met, fault) = match expect {
        Expect::Text(wanted) => (text.to_lowercase().contains(&wanted.to_lowercase()), Fault::Unexpected),
        Expect::Regex(pattern) => (pattern.0.is_match(text), Fault::Unexpected),
        Expect::Schema(_) if at_limit && text.starts_with(['{', '[']) => return None,
        Expect::Schema(schema) => (json(text).is_some_and(|value| schema.allows(&value)), Fault::InvalidJson),
        Expect::Tool(tool) => {
            match reply.calls.iter().map(|call| &call.function).find(|call| call.name == *tool) {
                Some(Function { arguments, .. }) => {
                    (at_limit || arguments.is_empty() || json(arguments).is_some(), Fault::InvalidJson)
                }
                None => (false, Fault::NoCall),
            }
        }
    };
    (!is_met).then_some(fault)
}

fn is_garbled(question: &Question, text: &str) -> bool {
    let others =
        |text: &str| text.chars().filter(|letter| letter.is_alphabetic() && *letter > STRAY.0).count();
    // Only our own prompts are known to ask for no other script than they have.
    let is_latin = super::builtin_text(&question.name).is_some_and(|prompt| others(prompt) == 0);
    // The limit may fall within the last character.
    let whole = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
    whole.contains(char::REPLACEMENT_CHARACTER)
        || (whole.is_empty() && !text.is_empty())
        || (is_latin && others(text) >= STRAY.1)
}

fn is_looping(text: &str) -> bool {
    let ((longest_unit, repeats, shortest), letters) = (LOOP, Vec::from_iter(text.chars().rev()));
    (1..=longest_unit).any(|unit| {
        let length = (unit * repeats).max(shortest);
        letters.len() >= length && (unit..length).all(|at| letters[at] == letters[at - unit])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fault_is_told_from_a_sound_reply() {
        let questions = crate::answers::builtin();
        for (prompt, reasoning, text, finish, fault) in [
            ("capital", "", "It is PARIS.", "stop", None),
            ("capital", "", "Lyon.", "stop", Some(Fault::Unexpected)),
            ("capital", "", " \n", "stop", Some(Fault::Empty)),
            ("capital", "Hm.", "", "stop", Some(Fault::Empty)),
            ("capital", "Let me see, the", "", "length", Some(Fault::Unfinished)),
            ("capital", "", "<think>Let me see, the", "length", Some(Fault::Unfinished)),
            ("capital", "", "<think>Hm.</think>Paris", "stop", Some(Fault::Thinking)),
            ("order tool", "", "no no no no no no no", "length", Some(Fault::NoCall)),
            ("capital", "", "Paris<|im_end|>", "stop", Some(Fault::Leaked)),
            ("capital", "", "Par\u{fffd}s", "stop", Some(Fault::Garbled)),
            ("capital", "", "Paris 巴黎巴", "stop", Some(Fault::Garbled)),
            ("chinese", "", "北京是\u{fffd}", "length", Some(Fault::Unfinished)),
            ("capital", "", "Paris is is is is is is", "length", Some(Fault::Looping)),
            ("weather tool", "", r#"{"name": "get_weather"}"#, "stop", Some(Fault::NoCall)),
            ("schema", "", r#"{"city": "Rome", "is_capital": true}"#, "stop", None),
            ("schema", "", r#"{"city": 7}"#, "stop", Some(Fault::InvalidJson)),
            ("schema", "", r#"{"city": "Ro"#, "length", Some(Fault::Unfinished)),
        ] {
            let question = questions.iter().find(|question| question.name == prompt).expect("it is built in");
            let reply = Transcript {
                text: text.into(),
                reasoning: reasoning.into(),
                finish_reason: Some(finish.into()),
                ..Transcript::default()
            };
            assert_eq!(Fault::of(question, &reply), fault, "{text}");
        }
    }
}
