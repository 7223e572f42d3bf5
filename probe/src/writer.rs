//! Turns what a schedule has planned into requests.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
};

use infercanary_model::{Calibration, Driver, Message, Pattern, Planned, Prefix, answers::Transcript};
use serde_json::Map;

use crate::{
    prose::{ASK_FOR_CALL, ASK_FOR_TEXT, Prose},
    protocol::Dialect,
    request::Request,
    template::Template,
};

/// The ids of the user's prompts that a server has been sent, or None where it may have seen them all.
pub(crate) type Sent = Option<Arc<Mutex<HashSet<u64>>>>;

/// A request, and its messages if a turn will follow it.
pub(crate) struct Written {
    pub request: Request,
    pub history: Vec<Message>,
}

/// Writes the requests of one run.
pub(crate) struct Writer {
    pattern: Pattern,
    /// One for each shape.
    templates: Vec<Template>,
    sizing: Calibration,
    context: Option<u32>,
    prose: Prose,
    sent: Sent,
    /// Tells this run's conversations from other runs'.
    first_session: u64,
}

impl Writer {
    pub(crate) fn new(driver: &Driver, pattern: &Pattern, dialect: Dialect, sent: Sent) -> Self {
        let (target, model) = (&driver.target, driver.server.model.asked_of(&driver.target));
        Self {
            pattern: pattern.clone(),
            templates: pattern
                .shapes
                .iter()
                .map(|shape| Template::for_shape(target, model, dialect, shape))
                .collect(),
            sizing: driver.sizing(),
            context: driver.server.model.context,
            prose: Prose::new(),
            sent,
            first_session: rand::random(),
        }
    }

    pub(crate) fn arrival(&mut self, planned: &Planned) -> Written {
        let Some((prompts, index)) = self.pattern.shapes[planned.shape].prompts.as_ref().zip(planned.prompt)
        else {
            let text = self.text(planned, self.sizing.words(planned, self.context), &planned.prefix);
            return self.generated(planned, vec![Message::new("user", text)]);
        };
        let (own, template) = (&prompts.all()[index], &self.templates[planned.shape]);
        let is_new = self
            .sent
            .as_ref()
            .is_some_and(|sent| sent.lock().unwrap_or_else(PoisonError::into_inner).insert(own.id));
        let mark = (!is_new).then(|| self.prose.mark());
        let body = template.own(&own.body(mark.as_deref()), planned.output_tokens);
        Written {
            request: Request::new(body, planned.prompt_tokens, template.limit(planned.output_tokens)),
            history: Vec::new(),
        }
    }

    /// The turn after a `reply`. Its new text is the results of the reply's calls, if it made any.
    pub(crate) fn turn(
        &mut self,
        planned: &Planned,
        mut history: Vec<Message>,
        reply: Transcript,
    ) -> Written {
        let mut calls = reply.calls;
        calls.retain(|call| !call.function.name.is_empty());
        for (number, call) in calls.iter_mut().enumerate() {
            if call.id.is_empty() {
                call.id = format!("call_{}_{number}", history.len());
            }
            // Servers refuse a history with a call that the limit has cut.
            if serde_json::from_str::<Map<_, _>>(&call.function.arguments).is_err() {
                call.function.arguments = "{}".into();
            }
        }
        // Some also refuse an empty message.
        let said = if reply.text.trim().is_empty() && calls.is_empty() { "Done.".into() } else { reply.text };
        let words = self.sizing.words(planned, None).div_ceil(calls.len().max(1));
        let mut new = |role| Message::new(role, self.text(planned, words, &Prefix::default()));
        let results = calls.iter().map(|call| Message { tool_call_id: Some(call.id.clone()), ..new("tool") });
        let results =
            Some(Vec::from_iter(results)).filter(|all| !all.is_empty()).unwrap_or_else(|| vec![new("user")]);
        history.push(Message { tool_calls: calls, ..Message::new("assistant", said) });
        history.extend(results);
        self.generated(planned, history)
    }

    fn text(&mut self, planned: &Planned, words: usize, prefix: &Prefix) -> String {
        let has_tools =
            self.pattern.shapes[planned.shape].conversation.is_some_and(|conversation| conversation.tools);
        self.prose.text(
            words,
            prefix,
            self.sizing.tokens_per_word,
            if has_tools { ASK_FOR_CALL } else { ASK_FOR_TEXT },
        )
    }

    fn generated(&self, planned: &Planned, messages: Vec<Message>) -> Written {
        let (template, goes_on) = (&self.templates[planned.shape], !planned.later.is_empty());
        let request = Request {
            body: template.generated(&messages, planned.output_tokens),
            prompt_tokens: planned.prompt_tokens,
            output_tokens: template.limit(planned.output_tokens),
            session: planned.conversation.map(|number| self.first_session.wrapping_add(number)),
            transcribe: goes_on,
        };
        Written { request, history: if goes_on { messages } else { Vec::new() } }
    }
}
