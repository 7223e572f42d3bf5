//! The REST API of GitHub and GitHub Enterprise Server, which Gitea also serves.

use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use infercanary_model::config::{Address, Http};
use octocrab::{AuthState, FromResponse, OctoBody, Octocrab, OctocrabBuilder, Page};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::Url;

use super::{
    names::{Commit, Repository, is_name},
    seam::{Comment, Forge, NewStatus, PullRequest, Status, User},
};
use crate::{Error, ErrorKind, http_response::HttpResponse, retry::retry};

/// What GitHub asks for after a rate limit that names no time.
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(60);
const MOST_PAGES: usize = 100;
const NOT_JSON: &str = "its reply is not GitHub's JSON";

/// One repository on GitHub or Gitea.
///
/// It reads replies into our own types, because octocrab's models require fields that Gitea lacks.
pub struct GitHub {
    octocrab: Octocrab,
    api: Address,
    repository: Repository,
}

impl GitHub {
    /// How long a request may take by default. GitHub itself ends one after ten seconds.
    pub const TIMEOUT: Duration = Duration::from_secs(15);

    /// Sends nothing yet, but needs a Tokio runtime. Each request may take `timeout`.
    pub fn new(api: Address, repository: Repository, token: &str, timeout: Duration) -> Result<Self, Error> {
        let token = token.trim().to_owned();
        if token.is_empty() || HeaderValue::from_str(&token).is_err() {
            return Err(Error::lasting(
                "GITHUB_TOKEN is empty or is not one line of plain text; set it to a token for the repository",
            ));
        }
        let client = infercanary_io::http::client(&Http::default(), &api.url()).map_err(Error::lasting)?;
        let address = api.clone();
        // Octocrab's own client would follow redirects and retry a POST, which can duplicate a comment.
        let service = tower::service_fn(move |request: Request<OctoBody>| {
            let (parts, body) = request.into_parts();
            let name = format!("{} {}", parts.method, parts.uri.path());
            let request = client
                .request(parts.method, parts.uri.to_string())
                .headers(parts.headers)
                .header("accept", "application/vnd.github+json")
                .header("x-github-api-version", "2022-11-28")
                .bearer_auth(&token)
                .body(reqwest::Body::wrap(body));
            send(request, name, address.clone(), timeout)
        });
        let Ok(octocrab) =
            OctocrabBuilder::new_empty().with_service(service).with_auth(AuthState::None).build();
        Ok(Self { octocrab, api, repository })
    }

    fn url(&self, path: &str) -> Url {
        self.api.join(&format!("repos/{}/{path}", self.repository))
    }

    async fn get<T: FromResponse + Send>(&self, url: &Url) -> Result<T, Error> {
        retry(|| async { self.octocrab.get(url, None::<&()>).await.map_err(|error| self.error(url, error)) })
            .await
    }

    async fn list<T: DeserializeOwned + Send>(&self, path: &str) -> Result<Vec<T>, Error> {
        let (mut items, mut url) = (Vec::new(), self.url(path));
        url.query_pairs_mut().append_pair("per_page", "100");
        for _ in 0..MOST_PAGES {
            let page: Page<T> = self.get(&url).await?;
            items.extend(page.items);
            let Some(next) = page.next else { return Ok(items) };
            // A link may lead anywhere, and the token would go along. Only its query is taken.
            url.set_query(next.query());
        }
        Err(self.unreadable(&url, &format!("its list has more than {MOST_PAGES} pages")))
    }

    /// Writes once, and gives the reply's JSON, or null.
    async fn write(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value, Error> {
        let url = self.url(path);
        let failed = |error| self.error(&url, error);
        let request = Request::builder().method(method).uri(url.as_str());
        let request = self.octocrab.build_request(request, body.as_ref()).map_err(failed)?;
        let response = self.octocrab.execute(request).await.map_err(failed)?;
        Ok(Value::from_response(response).await.unwrap_or_default())
    }

    fn error(&self, url: &Url, error: octocrab::Error) -> Error {
        match error {
            octocrab::Error::Service { source, .. } => {
                source.downcast().map_or_else(Error::lasting, |ours| *ours)
            }
            // Octocrab's own message would quote the reply.
            _ => self.unreadable(url, NOT_JSON),
        }
    }

    fn unreadable(&self, url: &Url, cause: &str) -> Error {
        let fix = "Check GITHUB_API_URL; on Enterprise Server it ends in /api/v3";
        Error::lasting(format!("cannot read {} at {}: {cause}. {fix}", url.path(), self.api))
    }
}

#[async_trait]
impl Forge for GitHub {
    async fn user(&self) -> Result<User, Error> {
        self.get(&self.api.join("user")).await
    }

    async fn can_write(&self, login: &str) -> Result<bool, Error> {
        // An app's login has brackets, and an app is nobody's judgement.
        if !is_name(login) {
            return Ok(false);
        }
        match self.get::<Value>(&self.url(&format!("collaborators/{login}/permission"))).await {
            Ok(access) => Ok(matches!(access["permission"].as_str(), Some("write" | "admin" | "owner"))),
            Err(Error { kind: ErrorKind::Status(404), .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest, Error> {
        let url = self.url(&format!("pulls/{number}"));
        let json: Value = self.get(&url).await?;
        let head = json["head"]["sha"].as_str().and_then(|hash| hash.parse().ok());
        let head = head.ok_or_else(|| self.unreadable(&url, NOT_JSON))?;
        let labels = json["labels"].as_array().into_iter().flatten().flat_map(|label| label["name"].as_str());
        Ok(PullRequest { number, head, labels: labels.map(String::from).collect() })
    }

    async fn statuses(&self, commit: &Commit) -> Result<Vec<Status>, Error> {
        self.list(&format!("commits/{commit}/statuses")).await
    }

    async fn set_status(&self, commit: &Commit, status: &NewStatus) -> Result<Option<User>, Error> {
        let path = format!("statuses/{commit}");
        let status = retry(|| self.write(Method::POST, &path, Some(json!(status)))).await?;
        Ok(User::deserialize(&status["creator"]).ok())
    }

    async fn comments(&self, pull: u64) -> Result<Vec<Comment>, Error> {
        self.list(&format!("issues/{pull}/comments")).await
    }

    async fn write_comment(&self, pull: u64, id: Option<u64>, body: &str) -> Result<Option<u64>, Error> {
        let (method, path) = match id {
            Some(id) => (Method::PATCH, format!("issues/comments/{id}")),
            None => (Method::POST, format!("issues/{pull}/comments")),
        };
        let comment = self.write(method, &path, Some(json!({"body": body}))).await?;
        Ok(id.or(comment["id"].as_u64()))
    }

    async fn delete_comment(&self, _pull: u64, id: u64) -> Result<(), Error> {
        self.write(Method::DELETE, &format!("issues/comments/{id}"), None).await.map(drop)
    }
}

/// Sends a request once. Any reply but a success becomes an error that says what to do.
async fn send(
    request: reqwest::RequestBuilder,
    name: String,
    api: Address,
    timeout: Duration,
) -> Result<Response<String>, Error> {
    let fix = "Check GITHUB_API_URL and the network";
    let response = HttpResponse::fetch(request, timeout, &format!("GitHub at {api}"), fix).await?;
    if !response.status.is_success() {
        return Err(refusal(&name, &response));
    }
    let mut success = Response::new(response.body);
    *success.headers_mut() = response.headers;
    Ok(success)
}

fn refusal(request: &str, response: &HttpResponse) -> Error {
    let (status, said) = (response.status, response.complaint("message"));
    if let Some(pause) = rate_limit(response, &said) {
        let message = format!("GitHub's rate limit refused {request}. Try again in {} s", pause.as_secs());
        return Error { pause: Some(pause), ..Error::lasting(message) };
    }
    let fix = match status.as_u16() {
        300..=399 => "If the repository was renamed, give its new name",
        401 => "Check that GITHUB_TOKEN is valid",
        403 => {
            "The token needs `pull-requests: write` and `statuses: write`; for a pull request from a fork it \
             is read-only. On Gitea, `accept` needs an admin's"
        }
        500.. => "Try again when GitHub has recovered",
        _ => "Check the repository, pull request and commit, that the token can see them, and GITHUB_API_URL",
    };
    response.refusal(format!("GitHub answered {status} to {request}: {said}. {fix}"))
}

/// The pause that a rate limit calls for. A 403 that is none is a lack of permission.
fn rate_limit(response: &HttpResponse, said: &str) -> Option<Duration> {
    let too_many = response.status == StatusCode::TOO_MANY_REQUESTS;
    if !too_many && response.status != StatusCode::FORBIDDEN {
        return None;
    }
    let spent = response.header("x-ratelimit-remaining") == Some("0");
    let reset = response.header("x-ratelimit-reset").filter(|_| spent).and_then(|second| second.parse().ok());
    let until = |second| Duration::from_secs(second).saturating_sub(UNIX_EPOCH.elapsed().unwrap_or_default());
    let limited = too_many || spent || said.contains("rate limit");
    response.retry_after().or(reset.map(until)).or(limited.then_some(RATE_LIMIT_PAUSE))
}
