//! HTTP clients with a config's credentials, TLS and transport.

use std::{error::Error as _, io};

use headers::{Authorization, HeaderMapExt};
use infercanary_model::{
    config::{Http, Secret},
    limits, text,
};
use reqwest::{
    Client, ClientBuilder, Proxy, Response,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
};
use rustix::io::Errno;
use rustls::ClientConfig;
use url::Url;

use crate::{
    Error, files,
    resources::{self, has_no_descriptor, is_want},
    tls,
};

/// Makes clients for one server. Certificates are read once, so each further client is cheap.
#[derive(Clone)]
pub struct Transport {
    tls: ClientConfig,
    proxy: Option<Proxy>,
    http2: bool,
}

impl Transport {
    pub fn new(http: &Http, url: &Url) -> Result<Self, Error> {
        let proxy = http.proxy.as_ref().map(|proxy| Proxy::all(proxy.url())).transpose();
        let proxy = proxy.map_err(|error| Error::Settings(format!("`http.proxy`: {}", describe(&error))))?;
        let encrypted = url.scheme() == "https"
            || http.proxy.as_ref().is_some_and(|proxy| proxy.url().scheme() == "https");
        let mut tls = tls::client(http, encrypted).map_err(resources::unreadable)?;
        tls.alpn_protocols = vec![if http.http2 { "h2" } else { "http/1.1" }.into()];
        Ok(Self { tls, proxy, http2: http.http2 })
    }

    /// A builder with this transport. It follows no redirect, which could take a key elsewhere.
    pub fn builder(&self) -> ClientBuilder {
        let builder = Client::builder()
            .user_agent(concat!("infercanary/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(self.tls.clone())
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never());
        let builder = self.proxy.iter().cloned().fold(builder, ClientBuilder::proxy);
        if self.http2 { builder.http2_prior_knowledge() } else { builder.http1_only() }
    }
}

pub fn client(http: &Http, url: &Url) -> Result<Client, Error> {
    build(Transport::new(http, url)?.builder())
}

/// The client of a builder from [`Transport::builder`].
pub fn build(builder: ClientBuilder) -> Result<Client, Error> {
    builder.build().map_err(|error| Error::Settings(format!("cannot set up HTTP: {}", describe(&error))))
}

pub fn secret(secret: &Secret) -> Result<String, Error> {
    let (value, place) = match secret {
        Secret::File(path) => {
            let bytes = files::read(path, limits::CONFIG_BYTES).map_err(resources::unreadable)?;
            (text::decode(&bytes).into_owned(), path.display().to_string())
        }
        Secret::Env(name) => {
            (std::env::var(name).unwrap_or_default(), format!("the environment variable {name}"))
        }
    };
    match value.trim() {
        "" => Err(Error::Settings(format!("{place} should hold a secret but is empty or unset"))),
        value => Ok(value.into()),
    }
}

/// The configured headers, with the secrets as they are now.
pub fn headers(http: &Http) -> Result<HeaderMap, Error> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, value: &str, sensitive| {
        let wrong =
            || Error::Settings(format!("the header `{name}` has a character that HTTP does not allow"));
        let mut value = HeaderValue::from_str(value).map_err(|_| wrong())?;
        value.set_sensitive(sensitive);
        headers.insert(HeaderName::try_from(name).map_err(|_| wrong())?, value);
        Ok::<_, Error>(())
    };
    for (name, value) in &http.headers {
        add(name, value, name.eq_ignore_ascii_case(AUTHORIZATION.as_str()))?;
    }
    for (name, value) in &http.secret_headers {
        add(name, &secret(value)?, true)?;
    }
    if let Some(key) = &http.api_key {
        add(AUTHORIZATION.as_str(), &format!("Bearer {}", secret(key)?), true)?;
    }
    if let Some(auth) = &http.basic_auth {
        headers.typed_insert(Authorization::basic(&auth.username, &secret(&auth.password)?));
    }
    Ok(headers)
}

/// A server's words as one short line, without the secrets that were `sent`. Some servers quote a wrong key.
pub fn quote(said: &str, sent: &HeaderMap) -> String {
    let secrets = sent.values().filter(|value| value.is_sensitive());
    let secrets = secrets.filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
    text::one_line(&secrets.fold(said.to_owned(), |said, secret| said.replace(secret, "<secret>")), 300)
}

/// The errors under a client error, outermost first.
fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(error.source(), |cause| (*cause).source())
}

/// Whether a request failed for want of our own sockets, ports or memory.
pub fn ran_out(error: &reqwest::Error) -> bool {
    // For `localhost`, no local port can also mean a machine without IPv6.
    let has_ports = error.url().is_some_and(|url| url.host_str() == Some("localhost"));
    let mut causes = causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| is_want(cause) || (!has_ports && Errno::from_io_error(cause) == Some(Errno::ADDRNOTAVAIL)))
        || error.is_builder()
        // A name lookup that finds no descriptor gives some other cause.
        || (error.is_connect() && has_no_descriptor())
}

/// The root cause of a client error, without the URL.
pub fn describe(error: &reqwest::Error) -> String {
    match causes(error).last() {
        _ if error.is_timeout() => "no answer in time".into(),
        Some(cause) if cause.to_string().ends_with("InvalidContentType") => {
            "it does not speak TLS, so try http://".into()
        }
        Some(cause) => cause.to_string(),
        None => error.status().map_or("the request failed".into(), |status| status.to_string()),
    }
}

/// A URL without its query, which may hold a key.
pub fn shown(url: &Url) -> String {
    url[..url::Position::AfterPath].into()
}

/// The start of a body, up to about `limit` bytes.
pub async fn body(mut response: Response, limit: usize) -> reqwest::Result<String> {
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
