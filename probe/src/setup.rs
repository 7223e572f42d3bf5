//! Learns which fields a server takes and how it counts a prompt, from a few small requests.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use infercanary_io::{Error, http};
use infercanary_model::{
    Attempt, Calibration, Ending, Event, Message, Observer, Reason, Shape, Usage, config::Target,
};

use crate::{
    prose::Prose,
    protocol::{Dialect, Object},
    request::{Request, Sender},
    template::Template,
};

/// Tries of each request, for a server that fails now and then.
const TRIES: usize = 4;
/// A reply to this ends at once, so a forced one goes far past its end.
const BRIEF: (&str, u32) = ("Reply with only the word yes.", 128);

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
        let [short, long] = Prose::new().samples(more_words);
        let ((dialect, short), (_, long)) = tokio::try_join!(self.negotiate(&short), self.negotiate(&long))?;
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

    /// Asks for as few tokens as the dialect allows, timed from `due`.
    pub(crate) async fn ask(&self, dialect: Dialect, prompt: &str, due: Instant) -> Attempt {
        self.sender.send(self.least(dialect, prompt), due, self.timeout).await.0
    }

    fn least(&self, dialect: Dialect, prompt: &str) -> Request {
        request(&Template::new(self.target, self.model, dialect, Object::new()), prompt, 1)
    }

    /// A plainer dialect that cures the failures of a shape, if it is the `current` one that causes them.
    pub(crate) async fn cure(
        &self,
        current: Dialect,
        shape: &Shape,
        observer: Observer<'_>,
    ) -> Option<Dialect> {
        let (prompt, most) = BRIEF;
        // The shape of a trace, or of the user's requests, does not hold their lengths.
        let tokens =
            Some(shape.output_tokens.range().1).filter(|tokens| (2..most).contains(tokens)).unwrap_or(most);
        let trial =
            |dialect| request(&Template::for_shape(self.target, self.model, dialect, shape), prompt, tokens);
        let mut serves =
            async |dialect| match self.sender.send(trial(dialect), Instant::now(), self.timeout).await.0 {
                Attempt { ending: Ending::Ok(reply), .. } => {
                    observer(Event::Setup(reply.usage));
                    Some(true)
                }
                attempt => may_be_ours(&attempt).then_some(false),
            };
        (!serves(current).await?).then_some(())?;
        'dialects: for plainer in
            distinct(Dialect::all().skip_while(|dialect| *dialect != current), trial).skip(1)
        {
            // In turns, so that neither chance nor the end of an outage can pass for a cure.
            for _ in 0..TRIES {
                if !serves(plainer).await? {
                    continue 'dialects;
                }
                (!serves(current).await?).then_some(())?;
            }
            return Some(plainer);
        }
        None
    }

    async fn negotiate(&self, prompt: &str) -> Result<(Dialect, Attempt), Error> {
        let (url, mut objection) = (http::shown(self.sender.url()), None);
        for dialect in distinct(Dialect::all(), |dialect| self.least(dialect, prompt)) {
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
            "{url} answered {}; check the target's `model` and `extra_body`, or try another `api`, such as `api: completions`",
            objection.unwrap_or_default()
        )))
    }
}

fn request(template: &Template, prompt: &str, output_tokens: u32) -> Request {
    let body = template.generated(&[Message::new("user", prompt)], output_tokens);
    Request::new(body, prompt.split(' ').count() as u32, template.limit(output_tokens))
}

/// Leaves out the dialects that make the same request as an earlier one.
fn distinct(
    all: impl Iterator<Item = Dialect>,
    request: impl Fn(Dialect) -> Request,
) -> impl Iterator<Item = Dialect> {
    let mut bodies = HashSet::new();
    all.filter(move |dialect| bodies.insert(request(*dialect).body))
}

/// Whether a request failed as it would over a field that the client adds.
pub(crate) fn may_be_ours(attempt: &Attempt) -> bool {
    matches!(attempt.status, Some(400 | 422 | 500))
        || matches!(attempt.ending, Ending::Error(Reason::Stream | Reason::Incomplete))
}

/// What to do about a 401 or a 403.
pub(crate) const KEY_FIX: &str = "give the right key in the target's `http.api_key`, or in INFERCANARY_API_KEY for a URL on the command line";
