//! One request, from its intended send time to its one outcome.

use std::{
    sync::{PoisonError, RwLock},
    time::{Duration, Instant},
};

use bytes::Bytes;
use infercanary_io::{
    Error,
    http::{self, Transport},
};
use infercanary_model::{
    Api, Attempt, Ending, Reason, ToolCall,
    answers::Transcript,
    config::{Http, Target},
};
use reqwest::{
    Client, Method, Response, StatusCode,
    header::{ACCEPT, CONNECTION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use serde::de::IgnoredAny;
use tokio::time::{timeout, timeout_at};
use url::Url;

use crate::{
    pool::Pool,
    stream::{Failure, Stream},
};

/// Lets a server or gateway tell canary requests from its users'.
const CANARY_HEADER: &str = "x-infercanary";
/// A connection that was closed while idle fails within a round trip. A later failure is the server's.
const RESEND_WITHIN: Duration = Duration::from_millis(500);
/// How long to wait for the end of the body after `[DONE]`, to keep the connection.
const LINGER: Duration = Duration::from_millis(20);

/// A request that is ready to send.
pub(crate) struct Request {
    pub body: Bytes,
    pub prompt_tokens: u32,
    pub output_tokens: u32,
    /// The id of its conversation.
    pub session: Option<u64>,
    /// What its reply says is wanted too.
    pub transcribe: bool,
}

impl Request {
    /// One that is part of no conversation.
    pub(crate) fn new(body: Bytes, prompt_tokens: u32, output_tokens: u32) -> Self {
        Self { body, prompt_tokens, output_tokens, session: None, transcribe: false }
    }
}

pub(crate) struct Sender {
    api: Api,
    streams: bool,
    session_header: Option<HeaderName>,
    url: Url,
    http: Http,
    headers: RwLock<HeaderMap>,
    pool: Pool,
}

/// What is known of a request so far. It outlives the timeout.
struct Progress {
    stream: Stream,
    status: Option<StatusCode>,
    resent: bool,
}

impl Sender {
    pub(crate) fn new(target: &Target) -> Result<Self, Error> {
        let url = target.api_url(target.api.path());
        let pool = Pool::new(Transport::new(&target.http, &url)?);
        let sender = Self {
            api: target.api,
            streams: target.streams(),
            session_header: target.session_header.as_ref().and_then(|name| name.parse().ok()),
            url,
            http: target.http.clone(),
            headers: RwLock::default(),
            pool,
        };
        sender.read_secrets()?;
        Ok(sender)
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    /// Takes up a rotated key.
    pub(crate) fn read_secrets(&self) -> Result<(), Error> {
        let mut headers = http::headers(&self.http)?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let accepted = if self.streams { "text/event-stream, application/json" } else { "application/json" };
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static(accepted));
        headers.insert(CANARY_HEADER, HeaderValue::from_static("1"));
        *self.headers.write().unwrap_or_else(PoisonError::into_inner) = headers;
        Ok(())
    }

    fn headers(&self) -> HeaderMap {
        self.headers.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Sends a request that was `due`. Giving up closes its connection, which cancels it on the server.
    pub(crate) async fn send(
        &self,
        request: Request,
        due: Instant,
        limit: Duration,
    ) -> (Attempt, Option<Box<Transcript>>) {
        let stream = Stream::new(self.api, request.output_tokens);
        let stream = if self.streams { stream } else { stream.whole() };
        let has_tools = memchr::memmem::find(&request.body, br#""tools":"#).is_some();
        let stream = if request.transcribe || has_tools { stream.transcribed() } else { stream };
        let lag = due.elapsed();
        let mut progress = Progress { stream, status: None, resent: false };
        let exchanged = timeout_at(
            (due + limit).into(),
            self.exchange(request.body.clone(), request.session, due, &mut progress),
        )
        .await;
        let Progress { mut stream, status, resent } = progress;
        let transcript = stream.transcript();
        let (received_tokens, prompt_tokens) = (stream.tokens(), stream.prompt_tokens());
        let result = match exchanged {
            // With every token in, what becomes of the connection does not unserve the request.
            _ if stream.is_finished() => Some(stream.finish(request.prompt_tokens)),
            Ok(exchanged) => Some(exchanged.and_then(|()| stream.finish(request.prompt_tokens))),
            Err(_) => None,
        };
        let (ending, detail) = match result {
            Some(Ok(mut reply)) if reply.e2e < limit => {
                reply.calls_tool &=
                    transcript.as_ref().is_none_or(|said| has_sound_calls(said, &request.body));
                (Ending::Ok(reply), String::new())
            }
            Some(Err(failure)) => {
                (Ending::Error(failure.reason), http::quote(&failure.detail, &self.headers()))
            }
            Some(Ok(_)) | None => (Ending::Timeout, "no full reply within the timeout".into()),
        };
        let status = status.map(|status| status.as_u16());
        (
            Attempt { ending, lag, status, detail, prompt_tokens, received_tokens, resent, distorted: false },
            transcript,
        )
    }

    async fn exchange(
        &self,
        body: Bytes,
        session: Option<u64>,
        due: Instant,
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        // Boxed, so that a long stream does not hold the memory that connecting needs.
        let (client, mut response) =
            Box::pin(self.open(body, session, progress)).await.map_err(|error| failure(&error))?;
        let status = response.status();
        progress.status = Some(status);
        let closes = response
            .headers()
            .get(CONNECTION)
            .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"close"));
        if !status.is_success() {
            let said = timeout(RESEND_WITHIN, Box::pin(http::body(response, 2048))).await;
            let said = said.ok().and_then(Result::ok).unwrap_or_default();
            return Err(Failure::new(Reason::of_status(status.as_u16()), format!("{status}: {said}")));
        }
        let ended = loop {
            match response.chunk().await.map_err(|error| failure(&error))? {
                None => break true,
                Some(bytes) => progress.stream.feed(due.elapsed(), &bytes),
            }
            if progress.stream.is_over() {
                break matches!(timeout(LINGER, response.chunk()).await, Ok(Ok(None)));
            }
        };
        progress.stream.end();
        if ended && !closes {
            self.pool.put_back(client);
        }
        Ok(())
    }

    async fn open(
        &self,
        body: Bytes,
        session: Option<u64>,
        progress: &mut Progress,
    ) -> reqwest::Result<(Client, Response)> {
        let request = || {
            let mut request = reqwest::Request::new(Method::POST, self.url.clone());
            (*request.headers_mut(), *request.body_mut()) = (self.headers(), Some(body.clone().into()));
            if let Some((name, id)) = self.session_header.clone().zip(session) {
                request.headers_mut().insert(name, id.into());
            }
            request
        };
        if let Some(client) = self.pool.take_idle() {
            let sent = Instant::now();
            match client.execute(request()).await {
                Err(error) if !error.is_connect() && sent.elapsed() < RESEND_WITHIN => progress.resent = true,
                result => return Ok((client, result?)),
            }
        }
        let client = self.pool.open()?;
        let response = client.execute(request()).await?;
        Ok((client, response))
    }
}

/// Whether each call is of a tool that the request names, with JSON for arguments unless the limit has cut them.
fn has_sound_calls(reply: &Transcript, request: &[u8]) -> bool {
    reply.calls.iter().filter(|call| **call != ToolCall::default()).all(|ToolCall { function, .. }| {
        let is_whole =
            function.arguments.is_empty() || serde_json::from_str::<IgnoredAny>(&function.arguments).is_ok();
        memchr::memmem::find(request, format!("\"{}\"", function.name).as_bytes()).is_some()
            && (is_whole || reply.finish_reason.as_deref() == Some("length"))
    })
}

pub(crate) fn failure(error: &reqwest::Error) -> Failure {
    let reason = if http::ran_out(error) {
        Reason::Client
    } else if error.is_connect() {
        Reason::Connect
    } else {
        Reason::Reset
    };
    Failure::new(reason, http::describe(error))
}
