//! Asks a server the prompts of the check of answers.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use infercanary_model::{
    Ending, Reason, Usage,
    answers::{self, Answer, Answers, Choices, Fault, Question, Transcript},
    config::Target,
};
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    protocol::{self, Dialect},
    request::{Request, Sender},
    template::Template,
};

const TIMEOUT: Duration = Duration::from_secs(120);
/// Errors are the load's to count, so a prompt is tried this often.
const TRIES: usize = 3;
/// The pause before another try at a server that says it is busy.
const BUSY_PAUSE: Duration = Duration::from_secs(1);
/// After this many prompts in a row without any response, the server is taken to be down.
const MOST_FAILURES: usize = 2;
/// The prompts in flight under load.
const AT_ONCE: usize = 16;

/// What a request asks for beyond a reply. Some servers refuse either.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    GreedyWithLogprobs,
    Greedy,
    Plain,
    SampledWithLogprobs,
}

type Reply = Result<Transcript, NoReply>;

struct NoReply {
    fault: Fault,
    /// The server's words, or the system's.
    said: String,
    /// It timed out, was turned away as busy, or got not even a status.
    is_silence: bool,
}

pub(crate) struct Examiner<'a> {
    pub target: &'a Target,
    pub sender: &'a Sender,
    pub model: Option<&'a str>,
    pub dialect: Dialect,
}

impl Examiner<'_> {
    /// Asks each prompt alone and, on a server that is ours to load, all together. Also gives the tokens that it took.
    pub(crate) async fn examine(&self, questions: &[Question]) -> (Answers, Usage) {
        let (manner, first) = self.find_manner(&questions[0]).await;
        let reasons = first.as_ref().is_ok_and(Transcript::has_reasoning);
        let questions: Vec<_> = questions
            .iter()
            .filter(|question| question.suits(self.target.api))
            .map(|question| if reasons { question.with_room_to_reason() } else { question.clone() })
            .collect();
        let is_silence = |reply: &Reply| reply.as_ref().is_err_and(|none| none.is_silence);
        let (mut alone, mut is_down) = (vec![first], false);
        for question in &questions[1..] {
            is_down |= alone.iter().rev().take_while(|reply| is_silence(reply)).count() >= MOST_FAILURES;
            alone.push(match is_down {
                true => Err(NoReply {
                    fault: alone
                        .last()
                        .and_then(|last| last.as_ref().err())
                        .map_or(Fault::Failed, |last| last.fault),
                    said: "it was not asked, as the prompts before it got no reply".into(),
                    is_silence: true,
                }),
                false => self.ask(question, manner).await,
            });
        }
        let greedy = choices(&alone);
        let (mut loaded, mut sampled) = (Vec::new(), Vec::new());
        if !is_down && self.target.may_be_loaded() {
            loaded = self.ask_together(&questions, manner).await;
            if greedy.tokens > 0 {
                sampled = self.ask_together(&answers::sampled(), Manner::SampledWithLogprobs).await;
            }
        }
        let stored = |replies: &[Reply], is_loaded| {
            let answer = |(question, reply): (_, &Reply)| {
                Answer::new(
                    question,
                    is_loaded,
                    reply.as_ref().map_err(|none| (none.fault, none.said.as_str())),
                )
            };
            Vec::from_iter(questions.iter().zip(replies).map(answer))
        };
        let all = || alone.iter().chain(&loaded).chain(&sampled).flatten();
        let recall = questions.iter().zip(&alone).find(|(question, _)| question.name == answers::RECALL);
        let answers = Answers {
            replies: [stored(&alone, false), stored(&loaded, true)].concat(),
            longest_prompt: recall
                .and_then(|(_, reply)| reply.as_ref().ok())
                .map_or(0, |reply| reply.prompt_tokens),
            greedy,
            sampled: choices(&sampled),
            ..Answers::default()
        };
        let sum = |count: fn(&Transcript) -> u32| all().map(count).fold(0, u32::saturating_add);
        let (prompt_tokens, output_tokens) =
            (sum(|reply| reply.prompt_tokens), sum(|reply| reply.output_tokens));
        (answers, Usage { prompt_tokens, output_tokens, cached_tokens: None })
    }

    /// The most telling manner in which the server replies, and that reply.
    async fn find_manner(&self, question: &Question) -> (Manner, Reply) {
        let (began, best) = (Instant::now(), self.ask(question, Manner::GreedyWithLogprobs).await);
        for manner in [Manner::Greedy, Manner::Plain] {
            if best.as_ref().is_err_and(|none| none.fault != Fault::RateLimited)
                && began.elapsed() < TIMEOUT
                && let Ok(reply) = self.ask(question, manner).await
            {
                return (manner, Ok(reply));
            }
        }
        (Manner::GreedyWithLogprobs, best)
    }

    async fn ask_together(&self, questions: &[Question], manner: Manner) -> Vec<Reply> {
        let asked: Vec<_> = questions.iter().map(|question| self.ask(question, manner)).collect();
        stream::iter(asked).buffered(AT_ONCE).collect().await
    }

    async fn ask(&self, question: &Question, manner: Manner) -> Reply {
        let (template, mut tries) = (self.template(question, manner), 1..TRIES);
        loop {
            let body = template.generated(&question.messages, question.max_tokens);
            let request =
                Request { transcribe: true, ..Request::new(body, 0, template.limit(question.max_tokens)) };
            let (attempt, transcript) = self.sender.send(request, Instant::now(), TIMEOUT).await;
            let transcript = *transcript.unwrap_or_default();
            let fault = match attempt.ending {
                Ending::Ok(_) | Ending::Error(Reason::Empty | Reason::Incomplete)
                    if transcript.finish_reason.is_some() =>
                {
                    let output_tokens = attempt.ending.reply().map_or(0, |reply| reply.usage.output_tokens);
                    return Ok(Transcript {
                        prompt_tokens: attempt.prompt_tokens.unwrap_or(0),
                        output_tokens,
                        ..transcript
                    });
                }
                Ending::Error(Reason::Rejected) => Fault::Refused,
                Ending::Error(_) if tries.next().is_some() => {
                    sleep(if matches!(attempt.status, Some(429 | 503)) {
                        BUSY_PAUSE
                    } else {
                        Duration::ZERO
                    })
                    .await;
                    continue;
                }
                Ending::Error(Reason::RateLimited) => Fault::RateLimited,
                _ => Fault::Failed,
            };
            let is_silence =
                matches!(attempt.status, None | Some(429 | 503)) || attempt.ending == Ending::Timeout;
            return Err(NoReply { fault, said: attempt.detail, is_silence });
        }
    }

    fn template(&self, question: &Question, manner: Manner) -> Template {
        let temperature = match manner {
            _ if !self.target.api.generates() => Value::Null,
            Manner::GreedyWithLogprobs | Manner::Greedy => 0.into(),
            Manner::Plain | Manner::SampledWithLogprobs => {
                self.target.extra_body.get("temperature").cloned().unwrap_or_default()
            }
        };
        // A reply must be free to end.
        let free = [("ignore_eos", Value::Null), ("min_tokens", Value::Null), ("temperature", temperature)];
        let mut fields = serde_json::Map::from_iter(free.map(|(key, value)| (key.into(), value)));
        // llama.cpp streams no log probabilities beside tools.
        if matches!(manner, Manner::GreedyWithLogprobs | Manner::SampledWithLogprobs)
            && !question.needs_chat()
        {
            fields.extend(protocol::of(self.target.api).logprobs().as_object().cloned().unwrap_or_default());
        }
        fields.extend(question.fields.clone());
        // What the target removes, its server does not take.
        fields.retain(|key, _| self.target.extra_body.get(key) != Some(&Value::Null));
        Template::new(self.target, self.model, self.dialect, fields)
    }
}

fn choices(replies: &[Reply]) -> Choices {
    Choices::of(replies.iter().flatten().flat_map(|reply| &reply.tokens))
}
