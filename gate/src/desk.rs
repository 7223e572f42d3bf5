//! The exporter's control endpoint for one target.

use std::time::Duration;

use infercanary_model::{
    config::{Address, Http, Secret},
    lease::{self, Lease, Progress},
};
use infercanary_probe::http;
use reqwest::{Client, Method, StatusCode, header::HeaderMap};
use url::Url;

use crate::{
    http_response::HttpResponse,
    retry::{TRIES, Transient, retry},
};

const TOKEN: &str = "INFERCANARY_CONTROL_TOKEN";
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Why a target could not be leased.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The control token cannot be sent.
    #[error("--exporter needs the control token: {0}")]
    Token(infercanary_probe::Error),
    /// The HTTP client could not be made.
    #[error(transparent)]
    Client(infercanary_probe::Error),
    /// Nothing answered.
    #[error(
        "cannot reach the exporter at {url}, after {TRIES} tries: {cause}; check --exporter and its \
         --web.listen-address"
    )]
    Unreachable {
        /// Its address.
        url: String,
        /// The last failure.
        cause: String,
    },
    /// Something answered, but not with a lease.
    #[error("the exporter at {url} answered {status}: {cause}")]
    Refused {
        /// Its address.
        url: String,
        /// The reply's status.
        status: StatusCode,
        /// The reply's words.
        cause: String,
    },
}

impl Transient for Error {
    fn pause(&self) -> Option<Duration> {
        match self {
            Self::Unreachable { .. } => Some(Duration::ZERO),
            Self::Refused { status, .. } => status.is_server_error().then_some(Duration::ZERO),
            Self::Token(_) | Self::Client(_) => None,
        }
    }
}

/// Where a target is leased.
pub struct Desk {
    client: Client,
    headers: HeaderMap,
    url: Url,
    exporter: String,
}

impl Desk {
    /// Reads the control token. It sends nothing yet.
    pub fn new(exporter: &Address, target: &str) -> Result<Self, Error> {
        let settings = Http { api_key: Some(Secret::Env(TOKEN.into())), ..Http::default() };
        let mut url = exporter.join(lease::PATH);
        if let Ok(mut path) = url.path_segments_mut() {
            path.push(target);
        }
        let headers = http::headers(&settings).map_err(Error::Token)?;
        let client = http::client(&settings, &url).map_err(Error::Client)?;
        Ok(Self { client, headers, url, exporter: exporter.to_string() })
    }

    /// Takes or renews the lease. None while another gate holds it.
    pub async fn claim(&self, lease: &Lease) -> Result<Option<Progress>, Error> {
        match retry(|| self.send(Method::PUT, lease)).await {
            Ok(reply) => serde_json::from_str(&reply.body)
                .map(Some)
                .map_err(|_| self.refused(&reply, "this is no infercanary exporter".into())),
            Err(Error::Refused { status: StatusCode::CONFLICT, .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Ends the lease, if it is ours. One that cannot be ended lapses by itself.
    pub async fn release(&self, lease: &Lease) -> Result<(), Error> {
        retry(|| self.send(Method::DELETE, lease)).await.map(drop)
    }

    async fn send(&self, method: Method, lease: &Lease) -> Result<HttpResponse, Error> {
        let request = self.client.request(method, self.url.clone()).headers(self.headers.clone()).json(lease);
        let unreachable = |cause| Error::Unreachable { url: self.exporter.clone(), cause };
        let reply = HttpResponse::fetch(request, TIME_LIMIT).await.map_err(unreachable)?;
        if reply.status.is_success() {
            Ok(reply)
        } else {
            Err(self.refused(&reply, reply.complaint("error")))
        }
    }

    fn refused(&self, reply: &HttpResponse, cause: String) -> Error {
        Error::Refused { url: self.exporter.clone(), status: reply.status, cause }
    }
}
