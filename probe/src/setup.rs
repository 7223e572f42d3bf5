//! Learns which fields a server takes and how it counts a prompt, from two one-token requests.

use std::time::{Duration, Instant};

use infercanary_io::{Error, http};
use infercanary_model::{Attempt, Calibration, Ending, Reason, Usage, config::Target};

use crate::{
    body::Template,
    prompt::Writer,
    protocol::Dialect,
    request::{Request, Sender},
};

/// Tries of each request, for a server that fails now and then.
const TRIES: usize = 4;

/// Why nothing could be learnt.
#[derive(Clone, Debug)]
pub(crate) struct SetupFailure {
    pub detail: String,
    /// It failed as a server does that is still loading, or as the proxy in front of one.
    pub starting: bool,
}

impl SetupFailure {
    fn of(attempt: Attempt) -> Self {
        let starting = matches!(attempt.status, None | Some(502..=504));
        Self { detail: attempt.detail, starting }
    }
}

/// Sends the small requests that are not part of any run.
pub(crate) struct Negotiator<'a> {
    pub target: &'a Target,
    pub sender: &'a Sender,
    pub model: Option<&'a str>,
    pub timeout: Duration,
}

impl Negotiator<'_> {
    /// What was learnt, and the tokens that it took. A server that fails is no error, as a run will show that.
    pub(crate) async fn learn(
        &self,
        context: Option<u32>,
    ) -> Result<Result<(Dialect, Option<Calibration>, [Usage; 2]), SetupFailure>, Error> {
        let more_words = Calibration::more_words(context);
        let (mut writer, mut short) = (Writer::new(Calibration::default()), String::new());
        writer.fresh(1, &mut short);
        let mut long = short.clone();
        writer.fresh(more_words, &mut long);
        let ((dialect, short), (_, long)) =
            tokio::try_join!(self.negotiate(short.trim()), self.negotiate(long.trim()))?;
        let Some((short_reply, long_reply)) = short.ending.reply().zip(long.ending.reply()) else {
            return Ok(Err(SetupFailure::of(if short.ending.reply().is_some() { long } else { short })));
        };
        let counts = short.prompt_tokens.zip(long.prompt_tokens);
        let calibration = counts.and_then(|(short, long)| Calibration::fit(short, long, more_words));
        if calibration.is_none() {
            let target = &self.target.name;
            tracing::warn!(
                "{target}: the server does not count prompt tokens, so their lengths are estimates"
            );
        }
        Ok(Ok((dialect, calibration, [short_reply.usage, long_reply.usage])))
    }

    /// Asks for one token, timed from `due`.
    pub(crate) async fn ask(&self, dialect: Dialect, prompt: &str, due: Instant) -> Attempt {
        let body = Template::new(self.target, self.model, dialect).with_text(prompt.into(), 1);
        let request = Request { body, prompt_tokens: prompt.split(' ').count() as u32, output_tokens: 1 };
        self.sender.send(request, due, self.timeout).await
    }

    async fn negotiate(&self, prompt: &str) -> Result<(Dialect, Attempt), Error> {
        let (url, mut objection) = (http::shown(self.sender.url()), None);
        for dialect in Dialect::ALL {
            let mut attempt = self.ask(dialect, prompt, Instant::now()).await;
            for _ in 1..TRIES {
                if matches!(attempt.ending, Ending::Error(reason) if reason != Reason::Rejected) {
                    attempt = self.ask(dialect, prompt, Instant::now()).await;
                }
            }
            let fix = match attempt.status {
                Some(400 | 422) => {
                    objection = Some(attempt.detail);
                    continue;
                }
                Some(401 | 403) => KEY_FIX,
                Some(300..400 | 404 | 405) => "check the target's `url`, `model` and `api`",
                None if attempt.ending == Ending::Error(Reason::Connect) => {
                    return Err(Error::Unreachable { url, cause: attempt.detail });
                }
                _ => return Ok((dialect, attempt)),
            };
            return Err(Error::Refused(format!("{url} answered {}; {fix}", attempt.detail)));
        }
        Err(Error::Refused(format!(
            "{url} answered {}; check the target's `model` and `extra_body`, or try `api: completions`",
            objection.unwrap_or_default()
        )))
    }
}

/// What to do about a 401 or a 403.
pub(crate) const KEY_FIX: &str = "give the right key in the target's `http.api_key`, or in INFERCANARY_API_KEY for a URL on the command line";
