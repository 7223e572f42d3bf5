//! Requests to one repository on GitHub, GitHub Enterprise or Gitea.

use std::time::Duration;

use infercanary_model::config::{Address, Http};
use reqwest::{
    Method, StatusCode,
    header::{ACCEPT, AUTHORIZATION, HeaderValue},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::{Error, Repository, TIMEOUT};
use crate::{
    reply::{self, Reply},
    retry::retry,
};

/// What GitHub asks for after a rate limit that names no time.
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(60);
const MOST_PAGES: usize = 100;

pub(super) struct Api {
    address: Address,
    repository: Repository,
    authorization: HeaderValue,
    client: reqwest::Client,
    pub timeout: Duration,
}

impl Api {
    pub fn new(address: &Address, repository: &Repository, token: &str) -> Result<Self, Error> {
        let token = token.trim();
        let header = HeaderValue::from_str(&format!("Bearer {token}")).ok().filter(|_| !token.is_empty());
        let mut authorization = header.ok_or(Error::Token)?;
        authorization.set_sensitive(true);
        let client = infercanary_probe::http::client(&Http::default(), &address.url())?;
        Ok(Self {
            address: address.clone(),
            repository: repository.clone(),
            authorization,
            client,
            timeout: TIMEOUT,
        })
    }

    /// The URL of the token's user.
    pub fn user(&self) -> Url {
        self.address.join("user")
    }

    /// A URL under the repository's.
    pub fn url(&self, path: &str) -> Url {
        self.address.join(&format!("repos/{}/{path}", self.repository))
    }

    /// Reads one object, with retries.
    pub async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, Error> {
        self.parse(&url, &retry(|| self.send(Method::GET, &url, None)).await?)
    }

    /// Reads all pages of a list, each with retries.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Error> {
        let (mut items, mut url) = (Vec::new(), self.url(path));
        url.query_pairs_mut().append_pair("per_page", "100");
        for _ in 0..MOST_PAGES {
            let reply = retry(|| self.send(Method::GET, &url, None)).await?;
            items.extend(self.parse::<Vec<T>>(&url, &reply)?);
            let Some(next) = reply.header("link").and_then(|links| next_page(&url, links)) else {
                return Ok(items);
            };
            // A link may lead anywhere, and the token would go along. Only its page is taken.
            if next.origin() == url.origin() {
                url = next;
            } else {
                url.set_query(next.query());
            }
        }
        Err(self.unexpected(&url, &format!("its list has more than {MOST_PAGES} pages")))
    }

    /// Writes once, and gives the reply's JSON, or null. Only the caller knows if a retry is safe.
    pub async fn write(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Error> {
        let reply = self.send(method, &self.url(path), body).await?;
        Ok(serde_json::from_str(&reply.body).unwrap_or_default())
    }

    async fn send(&self, method: Method, url: &Url, body: Option<&Value>) -> Result<Reply, Error> {
        let mut request = self
            .client
            .request(method.clone(), url.clone())
            .header(AUTHORIZATION, &self.authorization)
            .header(ACCEPT, "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        if let Some(body) = body {
            request = request.json(body);
        }
        let unreachable = |cause| Error::Unreachable { url: self.address.to_string(), cause };
        let reply = Reply::to(request, self.timeout).await.map_err(unreachable)?;
        if reply.status.is_success() {
            return Ok(reply);
        }
        let (request, message) = (format!("{method} {}", url.path()), reply.complaint("message"));
        Err(match rate_limit(&reply, &message) {
            Some(pause) => Error::RateLimited { request, pause },
            None => {
                Error::Refused { request, status: reply.status, message, retry_after: reply.retry_after() }
            }
        })
    }

    fn parse<T: DeserializeOwned>(&self, url: &Url, reply: &Reply) -> Result<T, Error> {
        // Serde's own message would quote the reply.
        serde_json::from_str(&reply.body).map_err(|_| self.unexpected(url, "its reply is not GitHub's JSON"))
    }

    fn unexpected(&self, url: &Url, cause: &str) -> Error {
        Error::Unexpected { url: self.address.to_string(), path: url.path().into(), cause: cause.into() }
    }
}

/// The pause that a rate limit calls for. A 403 that is none is a lack of permission.
fn rate_limit(reply: &Reply, message: &str) -> Option<Duration> {
    let too_many = reply.status == StatusCode::TOO_MANY_REQUESTS;
    if !too_many && reply.status != StatusCode::FORBIDDEN {
        return None;
    }
    let spent = reply.header("x-ratelimit-remaining") == Some("0");
    let reset = reply.header("x-ratelimit-reset").filter(|_| spent).and_then(|second| second.parse().ok());
    let limited = too_many || spent || message.contains("rate limit");
    reply.retry_after().or(reset.map(reply::until)).or(limited.then_some(RATE_LIMIT_PAUSE))
}

fn next_page(current: &Url, links: &str) -> Option<Url> {
    let next =
        links.split('<').filter_map(|link| link.split_once('>')).find(|link| link.1.contains("\"next\""));
    current.join(next?.0).ok()
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::SmallRng, seq::IndexedRandom};

    use super::*;

    #[test]
    fn the_next_page_is_found_after_any_jumble() {
        let (current, mut random) = (Url::parse("http://h/a").unwrap(), SmallRng::seed_from_u64(1));
        let pieces = ["<", ">", "http://h/a?page=1", "; rel=", "\"prev\"", "\"", ",", "é", " "];
        for _ in 0..10_000 {
            let jumble: String = (0..9).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            assert_eq!(next_page(&current, &jumble), None);
            let next = next_page(&current, &format!("{jumble}, <?page=2>; rel=\"next\""));
            assert_eq!(next.unwrap().as_str(), "http://h/a?page=2", "{jumble}");
        }
    }
}
