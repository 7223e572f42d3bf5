//! The exporter's control endpoint for one target.

use std::time::Duration;

use anyhow::{Context, Result};
use infercanary_io::http;
use infercanary_model::{
    Summary,
    config::{Address, Http, Secret},
    lease::{self, Lease, Progress},
};
use reqwest::{Client, Method, RequestBuilder, header::HeaderMap};
use url::Url;

use crate::{Error, ErrorKind, http_response::HttpResponse, retry::retry};

const TOKEN: &str = "INFERCANARY_CONTROL_TOKEN";
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct LeaseClient {
    client: Client,
    headers: HeaderMap,
    url: Url,
    exporter: String,
}

impl LeaseClient {
    /// Reads the control token. It sends nothing yet.
    pub fn new(exporter: &Address, target: &str) -> Result<Self> {
        let settings = Http { api_key: Some(Secret::Env(TOKEN.into())), ..Http::default() };
        let mut url = exporter.join(lease::PATH);
        if let Ok(mut path) = url.path_segments_mut() {
            path.push(target);
        }
        let headers = http::headers(&settings).context("--exporter needs the control token")?;
        Ok(Self {
            client: http::client(&settings, &url)?,
            headers,
            url,
            exporter: format!("the exporter at {exporter}"),
        })
    }

    /// Takes or renews the lease. None while another gate holds it.
    pub async fn claim(&self, lease: &Lease) -> Result<Option<Progress>, Error> {
        match retry(|| self.send(Method::PUT, lease)).await {
            Ok(reply) => serde_json::from_str(&reply.body)
                .map(Some)
                .map_err(|_| self.refused(&reply, "this is no infercanary exporter")),
            Err(Error { kind: ErrorKind::Status(409), .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Ends the lease, if it is ours. One that cannot be ended lapses by itself.
    pub async fn release(&self, lease: &Lease) -> Result<(), Error> {
        retry(|| self.send(Method::DELETE, lease)).await.map(drop)
    }

    /// A target's latest check of answers. None if this exporter has none, as when another measures that target.
    pub async fn answers(&self, target: &str) -> Result<Option<Summary>, Error> {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop().extend([target, lease::ANSWERS]);
        }
        match retry(|| self.fetch(self.client.get(url.clone()))).await {
            Ok(reply) => {
                serde_json::from_str(&reply.body).map_err(|_| self.refused(&reply, "these are no answers"))
            }
            Err(Error { kind: ErrorKind::Status(404), .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn send(&self, method: Method, lease: &Lease) -> Result<HttpResponse, Error> {
        self.fetch(self.client.request(method, self.url.clone()).json(lease)).await
    }

    async fn fetch(&self, request: RequestBuilder) -> Result<HttpResponse, Error> {
        let request = request.headers(self.headers.clone());
        let fix = "Check --exporter and its --web.listen-address";
        let reply = HttpResponse::fetch(request, TIME_LIMIT, &self.exporter, fix).await?;
        if reply.status.is_success() {
            Ok(reply)
        } else {
            Err(self.refused(&reply, &reply.complaint("error")))
        }
    }

    fn refused(&self, reply: &HttpResponse, cause: &str) -> Error {
        reply.refusal(format!("{} answered {}: {cause}", self.exporter, reply.status))
    }
}
