//! A page beside the API, such as `/metrics`.

use std::{net::SocketAddr, time::Duration};

use infercanary_io::{
    Error,
    http::{self, Transport},
};
use infercanary_model::{
    config::{Http, Target},
    limits,
};
use reqwest::{Client, StatusCode, header::HeaderMap};
use url::Url;

/// Pages are small, but a saturated server is slow to get to them.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Page {
    url: Url,
    client: Client,
    headers: HeaderMap,
}

pub(super) struct Fetched {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

impl Fetched {
    /// Asking again may give the page. llama.cpp answers 501 for one that is switched off.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self.status.as_u16(), 429 | 500 | 502..)
    }
}

impl Page {
    /// The page at `url`, on one `address` of its host if that is given.
    pub(super) fn new(target: &Target, url: Url, address: Option<SocketAddr>) -> Result<Self, Error> {
        // The target's key and client certificate go only to the target.
        let elsewhere = Http { ca_file: target.http.ca_file.clone(), ..Http::default() };
        let http = if url.origin() == target.url.url().origin() { &target.http } else { &elsewhere };
        // A kept connection would stay with one replica of a balancer, and hide that there are several.
        let mut builder = Transport::new(http, &url)?.builder().pool_max_idle_per_host(0).timeout(TIMEOUT);
        if let Some((host, address)) = url.domain().zip(address) {
            builder = builder.resolve(host, address);
        }
        Ok(Self { client: http::build(builder)?, headers: http::headers(http)?, url })
    }

    pub(super) fn shown(&self) -> String {
        http::shown(&self.url)
    }

    /// Its own words, fit for a message or a label.
    pub(super) fn quote(&self, said: &str) -> String {
        http::quote(said, &self.headers)
    }

    pub(super) async fn fetch(&self) -> reqwest::Result<Fetched> {
        self.fetch_up_to(limits::PAGE_BYTES).await
    }

    /// A page of metrics. One that is over the limit comes empty, as sums over a part would be wrong.
    pub(super) async fn metrics(&self) -> Option<Fetched> {
        let mut fetched = self.fetch_up_to(limits::METRICS_BYTES).await.ok()?;
        if fetched.body.len() >= limits::METRICS_BYTES {
            fetched.body = String::new();
        }
        Some(fetched)
    }

    async fn fetch_up_to(&self, limit: usize) -> reqwest::Result<Fetched> {
        let response = self.client.get(self.url.clone()).headers(self.headers.clone()).send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        Ok(Fetched { status, headers, body: http::body(response, limit).await? })
    }

    /// The page, if the server has it.
    pub(super) async fn found(&self) -> Option<Fetched> {
        self.fetch().await.ok().filter(|fetched| fetched.status.is_success())
    }
}
