//! The exporter's control endpoint for one target.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use infercanary_model::{
    config::{Address, Http, Secret},
    lease::{self, Lease, Progress},
};
use infercanary_probe::http;
use reqwest::{Client, Method, StatusCode, header::HeaderMap};
use tokio::time::sleep;
use url::Url;

const TOKEN: &str = "INFERCANARY_CONTROL_TOKEN";
const TRIES: u32 = 5;
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Desk {
    client: Client,
    headers: HeaderMap,
    url: Url,
    exporter: String,
}

impl Desk {
    pub(super) fn new(exporter: &Address, target: &str) -> Result<Self> {
        let settings = Http { api_key: Some(Secret::Env(TOKEN.into())), ..Http::default() };
        let mut url = exporter.join(lease::PATH);
        url.path_segments_mut().map_err(|()| anyhow!("--exporter cannot have a path"))?.push(target);
        let headers = http::headers(&settings).context("--exporter needs the control token")?;
        Ok(Self { client: http::client(&settings, &url)?, headers, url, exporter: exporter.to_string() })
    }

    /// Takes or renews the lease. None while another gate holds it.
    pub(super) async fn claim(&self, lease: &Lease) -> Result<Option<Progress>> {
        let mut cause = String::new();
        for attempt in 0..TRIES {
            sleep(Duration::from_millis(250) * ((1 << attempt) - 1)).await;
            cause = match self.try_once(Method::PUT, lease).await {
                Ok((StatusCode::OK, body)) => {
                    return serde_json::from_str(&body)
                        .map(Some)
                        .with_context(|| format!("{} is no infercanary exporter", self.exporter));
                }
                Ok((StatusCode::CONFLICT, _)) => return Ok(None),
                Ok((status, _)) if status.is_server_error() => status.to_string(),
                Ok((status, body)) => bail!(
                    "the exporter at {} answered {status}: {}",
                    self.exporter,
                    http::quote(&body, &self.headers)
                ),
                Err(error) => http::describe(&error),
            };
        }
        bail!(
            "cannot reach the exporter at {}: {cause}; check --exporter and its --web.listen-address",
            self.exporter
        )
    }

    /// A lease that cannot be released lapses by itself.
    pub(super) async fn release(&self, lease: &Lease) {
        let _ = self.try_once(Method::DELETE, lease).await;
    }

    async fn try_once(&self, method: Method, lease: &Lease) -> reqwest::Result<(StatusCode, String)> {
        let request =
            self.client.request(method, self.url.clone()).headers(self.headers.clone()).timeout(TIMEOUT);
        let response = request.json(lease).send().await?;
        Ok((response.status(), http::body(response, 1 << 20).await?))
    }
}
