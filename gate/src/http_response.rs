//! One request and its whole reply, within limits of time and size.

use std::time::{Duration, SystemTime};

use infercanary_io::http;
use reqwest::{RequestBuilder, StatusCode, header::HeaderMap};

use crate::{Error, ErrorKind, retry::TRIES};

const REPLY_BYTES: usize = 256 << 20;

/// A reply of any status, read to its end.
pub(crate) struct HttpResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
    /// The request's headers, whose secrets a reply may repeat.
    sent: HeaderMap,
}

impl HttpResponse {
    /// Sends a request once. If no whole reply comes in time, the error names the `server` and the `fix`.
    pub async fn fetch(
        request: RequestBuilder,
        limit: Duration,
        server: &str,
        fix: &str,
    ) -> Result<Self, Error> {
        let exchange = async {
            let (client, request) = request.build_split();
            let request = request?;
            let sent = request.headers().clone();
            let response = client.execute(request).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            Ok(Self { status, headers, body: http::body(response, REPLY_BYTES).await?, sent })
        };
        let cause = match tokio::time::timeout(limit, exchange).await {
            Ok(Ok(response)) => return Ok(response),
            Ok(Err(error)) => http::describe(&error),
            Err(_) => format!("no reply within {}", humantime::format_duration(limit)),
        };
        let message = format!("cannot reach {server}, after {TRIES} tries: {cause}. {fix}");
        Err(Error { pause: Some(Duration::ZERO), ..Error::lasting(message) })
    }

    /// The reply as an error, which is worth another try if the server is failing or limiting us.
    pub fn refusal(&self, message: String) -> Error {
        let may_pass = self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS;
        let pause = may_pass.then(|| self.retry_after().unwrap_or_default());
        Error { kind: ErrorKind::Status(self.status.as_u16()), message, pause }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The pause that the server asks for, as seconds or as a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let value = self.header("retry-after")?;
        let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
        value.parse().ok().map(Duration::from_secs).or(httpdate::parse_http_date(value).ok().map(until))
    }

    /// The server's own words: one field of a JSON reply, or else the reply's start.
    pub fn complaint(&self, field: &str) -> String {
        let json: serde_json::Value = serde_json::from_str(&self.body).unwrap_or_default();
        http::quote(json[field].as_str().unwrap_or(&self.body), &self.sent)
    }
}

#[cfg(test)]
mod tests {
    use infercanary_model::config::Http;

    use super::*;

    #[tokio::test]
    async fn a_server_that_never_answers_is_given_up_on() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", silent.local_addr().unwrap()).parse().unwrap();
        let request = http::client(&Http::default(), &url).unwrap().get(url);
        let cause = HttpResponse::fetch(request, Duration::from_millis(50), "it", "Wait").await.err();
        assert_eq!(cause.unwrap().message, "cannot reach it, after 4 tries: no reply within 50ms. Wait");
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let asked = |value: &str| {
            let headers = HeaderMap::from_iter([("retry-after".parse().unwrap(), value.parse().unwrap())]);
            HttpResponse {
                status: StatusCode::TOO_MANY_REQUESTS,
                headers,
                body: String::new(),
                sent: HeaderMap::new(),
            }
            .retry_after()
        };
        assert_eq!(asked("7"), Some(Duration::from_secs(7)));
        assert_eq!(asked("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert!(asked("Fri, 01 Jan 2100 00:00:00 GMT") > Some(Duration::from_secs(86_400)));
        assert_eq!(asked("soon"), None);
    }
}
