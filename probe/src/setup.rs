//! Learns which fields a server takes and how it counts a prompt, from two one-token requests.

use std::time::{Duration, Instant};

use infercanary_model::{
    config::Target,
    outcome::{Ending, Reason},
    reply::Usage,
};

use crate::{
    Error,
    body::{Dialect, Template},
    http,
    prompt::{Calibration, VOCABULARY, Writer},
    request::{Answer, Order, Sender},
};

/// Tries of each request, for a server that fails now and then.
const TRIES: usize = 4;

/// What has been learnt of one deployment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Setup {
    pub dialect: Dialect,
    pub calibration: Calibration,
}

/// Why nothing could be learnt.
#[derive(Clone, Debug)]
pub(crate) struct Failing {
    pub detail: String,
    /// It failed as a server does that is still loading, or as the proxy in front of one.
    pub starting: bool,
}

impl Failing {
    fn of(answer: Answer) -> Self {
        let starting = matches!(answer.status.map(|status| status.as_u16()), None | Some(502..=504));
        Self { detail: answer.detail, starting }
    }
}

/// Asks a server. Setting up is not part of any run.
pub(crate) struct Questions<'a> {
    pub target: &'a Target,
    pub sender: &'a Sender,
    pub model: Option<&'a str>,
    pub timeout: Duration,
}

impl Questions<'_> {
    /// The setup and the tokens that finding it took. A server that fails is no error, as a run will show that.
    pub(crate) async fn learn(
        &self,
        context: Option<u32>,
    ) -> Result<Result<(Setup, [Usage; 2]), Failing>, Error> {
        // Even at a token a letter, the longer prompt fits the context.
        let more_words = context.map_or(VOCABULARY, |context| (context as usize / 8).clamp(8, VOCABULARY));
        let (mut writer, mut short) = (Writer::new(Calibration::default()), String::new());
        writer.fresh(1, &mut short);
        let mut long = short.clone();
        writer.fresh(more_words, &mut long);
        let ((dialect, short), (_, long)) =
            tokio::try_join!(self.negotiate(short.trim()), self.negotiate(long.trim()))?;
        let Some((short_reply, long_reply)) = short.attempt.ending.reply().zip(long.attempt.ending.reply())
        else {
            return Ok(Err(Failing::of(if short.attempt.ending.reply().is_some() { long } else { short })));
        };
        let counts = short.prompt_tokens.zip(long.prompt_tokens);
        let calibration =
            counts.and_then(|(short, long)| Calibration::fit(short, long, more_words)).unwrap_or_else(|| {
                tracing::warn!(
                    "{}: the server does not count prompt tokens, so their lengths are estimates",
                    self.target.name
                );
                Calibration::default()
            });
        Ok(Ok((Setup { dialect, calibration }, [short_reply.usage, long_reply.usage])))
    }

    /// Asks for one token, timed from `due`.
    pub(crate) async fn ask(&self, dialect: Dialect, prompt: &str, due: Instant) -> Answer {
        let body = Template::new(self.target, self.model, dialect).with_text(prompt.into(), 1);
        let order = Order { body, prompt_tokens: prompt.split(' ').count() as u32, output_tokens: 1 };
        self.sender.send(order, due, self.timeout).await
    }

    async fn negotiate(&self, prompt: &str) -> Result<(Dialect, Answer), Error> {
        let (url, mut objection) = (http::shown(self.sender.url()), None);
        for dialect in Dialect::ALL {
            let mut answer = self.ask(dialect, prompt, Instant::now()).await;
            for _ in 1..TRIES {
                if matches!(answer.attempt.ending, Ending::Error(reason) if reason != Reason::Rejected) {
                    answer = self.ask(dialect, prompt, Instant::now()).await;
                }
            }
            let fix = match answer.status.map(|status| status.as_u16()) {
                Some(400 | 422) => {
                    objection = Some(answer.detail);
                    continue;
                }
                Some(401 | 403) => KEY_FIX,
                Some(300..400 | 404 | 405) => "check the target's `url`, `model` and `api`",
                None if answer.attempt.ending == Ending::Error(Reason::Connect) => {
                    return Err(Error::Unreachable { url, cause: answer.detail });
                }
                _ => return Ok((dialect, answer)),
            };
            return Err(Error::Refused(format!("{url} answered {}; {fix}", answer.detail)));
        }
        Err(Error::Refused(format!(
            "{url} answered {}; check the target's `model` and `extra_body`, or try `api: completions`",
            objection.unwrap_or_default()
        )))
    }
}

/// What to do about a 401 or a 403.
pub(crate) const KEY_FIX: &str = "give the right key in the target's `http.api_key`, or in INFERCANARY_API_KEY for a URL on the command line";
