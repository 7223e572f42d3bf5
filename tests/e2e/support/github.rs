//! A fake GitHub with one pull request. A request that GitHub would not accept fails the test.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Query, State},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{openapi, serve::serve};

pub const TOKEN: &str = "ghs_not-a-real-token";
pub const REPOSITORY: &str = "owner/serving";
pub const PULL: u64 = 7;
/// The head of the pull request at first.
pub const HEAD: &str = "1111111111111111111111111111111111111111";
/// Whose token it is at first.
pub const ACTIONS: &str = "github-actions[bot]";
/// As on Enterprise Server.
const PREFIX: &str = "/api/v3";

#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    pub id: u64,
    pub author: String,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub sha: String,
    pub state: String,
    pub context: String,
    pub description: String,
    pub target_url: String,
}

pub struct Request {
    /// Its id in the OpenAPI description, such as `issues/create-comment`.
    pub operation: String,
    pub at: Instant,
}

/// An error for the next `times` requests of an operation, or of all if that is empty.
#[derive(Clone, Default)]
pub struct Fault {
    pub operation: &'static str,
    pub status: u16,
    pub times: usize,
    pub headers: Vec<(&'static str, String)>,
    /// The request is carried out all the same.
    pub applied: bool,
    /// It gets no reply at all.
    pub hangs: bool,
}

/// All that the fake holds. Tests read and change it.
#[derive(Default)]
pub struct Forge {
    pub comments: Vec<Comment>,
    /// Oldest first.
    pub statuses: Vec<Status>,
    pub requests: Vec<Request>,
    /// Whose token it is. As on GitHub, a login that ends in `[bot]` cannot call `/user`.
    pub author: String,
    pub head: String,
    pub labels: Vec<String>,
    /// Who has write access.
    pub writers: Vec<String>,
    pub faults: Vec<Fault>,
    /// Only comments and statuses exist, and a status does not name its creator.
    pub minimal: bool,
    /// Lists come whole, as Gitea's comments do.
    pub unpaged: bool,
    /// What links to the next page begin with.
    pub link_base: String,
    violations: Vec<String>,
}

fn user(login: &str) -> Value {
    json!({"login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" }})
}

fn error(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({"message": message}))).into_response()
}

impl Comment {
    fn json(&self) -> Value {
        json!({"id": self.id, "user": user(&self.author), "body": self.body})
    }
}

impl Forge {
    pub fn comment(&mut self, author: &str, body: &str) -> Comment {
        let id = self.comments.last().map_or(1001, |last| last.id + 1);
        self.comments.push(Comment { id, author: author.into(), body: body.into() });
        self.comments.last().unwrap().clone()
    }

    /// How many requests of an operation came.
    pub fn count(&self, operation: &str) -> usize {
        self.times(operation).len()
    }

    /// When they came.
    pub fn times(&self, operation: &str) -> Vec<Instant> {
        self.requests
            .iter()
            .filter(|request| request.operation == operation)
            .map(|request| request.at)
            .collect()
    }

    fn page(&self, items: Vec<Value>, path: &str, query: &BTreeMap<String, String>) -> Response {
        let number = |name, default| query.get(name).map_or(default, |text: &String| text.parse().unwrap());
        let (size, page) = (number("per_page", 30).min(100), number("page", 1));
        if self.unpaged {
            return Json(items).into_response();
        }
        let mut response = Json(items.chunks(size).nth(page - 1).unwrap_or_default()).into_response();
        let link =
            |page, rel| format!("<{}{path}?per_page={size}&page={page}>; rel=\"{rel}\"", self.link_base);
        let next = (items.len() > page * size).then(|| link(page + 1, "next"));
        let links: Vec<_> = [link(1, "first")].into_iter().chain(next).collect();
        response.headers_mut().insert("link", links.join(", ").parse().unwrap());
        response
    }

    fn status_json(&self, id: usize) -> Value {
        let Status { state, context, description, .. } = &self.statuses[id];
        let creator = (!self.minimal).then(|| user(&self.author));
        json!({"id": id, "state": state, "context": context, "description": description, "creator": creator})
    }

    fn answer(
        &mut self,
        operation: &str,
        path: &str,
        query: &BTreeMap<String, String>,
        body: &Value,
    ) -> Response {
        let text = |key: &str| body[key].as_str().unwrap_or_default().to_owned();
        let plain = !text("description").chars().any(|c| c.len_utf8() == 4);
        if text("body").chars().count() >= 65_536 || text("description").chars().count() > 140 || !plain {
            return error(422, "Validation Failed");
        }
        let inside = path.strip_prefix(&format!("/repos/{REPOSITORY}/")).unwrap_or_default();
        let parts: Vec<_> = inside.split('/').collect();
        let ours = parts.get(1) == Some(&PULL.to_string().as_str());
        let comment =
            self.comments.iter().position(|comment| inside == format!("issues/comments/{}", comment.id));
        match (operation, comment) {
            ("issues/list-comments", _) if ours => {
                self.page(self.comments.iter().map(Comment::json).collect(), path, query)
            }
            ("issues/create-comment", _) if ours => {
                (StatusCode::CREATED, Json(self.comment(&self.author.clone(), &text("body")).json()))
                    .into_response()
            }
            // Write access lets a token edit anybody's comment.
            ("issues/update-comment", Some(index)) => {
                self.comments[index].body = text("body");
                Json(self.comments[index].json()).into_response()
            }
            ("repos/create-commit-status", _) if !inside.is_empty() => {
                let [state, context, description, target_url] =
                    ["state", "context", "description", "target_url"].map(text);
                self.statuses.push(Status { sha: parts[1].into(), state, context, description, target_url });
                (StatusCode::CREATED, Json(self.status_json(self.statuses.len() - 1))).into_response()
            }
            _ if self.minimal => error(404, "Not Found"),
            ("issues/delete-comment", Some(index)) => {
                self.comments.remove(index);
                StatusCode::NO_CONTENT.into_response()
            }
            ("users/get-authenticated", _) if self.author.ends_with("[bot]") => {
                error(403, "Resource not accessible by integration")
            }
            ("users/get-authenticated", _) => Json(user(&self.author)).into_response(),
            ("pulls/get", _) if ours => {
                let labels: Vec<_> = self.labels.iter().map(|name| json!({"name": name})).collect();
                Json(json!({"head": {"sha": self.head}, "labels": labels})).into_response()
            }
            ("repos/list-commit-statuses-for-ref", _) if !inside.is_empty() => {
                let ids = (0..self.statuses.len()).rev().filter(|id| self.statuses[*id].sha == parts[1]);
                self.page(ids.map(|id| self.status_json(id)).collect(), path, query)
            }
            ("repos/get-collaborator-permission-level", _) if !inside.is_empty() => {
                let writes = self.writers.iter().any(|login| login == parts[1]);
                Json(json!({"permission": if writes { "write" } else { "read" }})).into_response()
            }
            _ => error(404, "Not Found"),
        }
    }
}

async fn handle(
    State(forge): State<Arc<Mutex<Forge>>>,
    Query(query): Query<BTreeMap<String, String>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (path, body) = (
        uri.path().strip_prefix(PREFIX).unwrap_or_default(),
        serde_json::from_slice(&body).unwrap_or_default(),
    );
    let operation = openapi::operation(method.as_str(), path, &query, &body);
    let operation = operation.and_then(|operation| {
        if headers.contains_key("user-agent") { Ok(operation) } else { Err("no User-Agent".into()) }
    });
    let fault = {
        let forge = &mut *forge.lock().unwrap();
        let operation = match operation {
            Ok(operation) => operation,
            Err(wrong) => {
                forge.violations.push(format!("{method} {uri}: {wrong}"));
                return error(400, "not in the OpenAPI description");
            }
        };
        forge.requests.push(Request { operation: operation.clone(), at: Instant::now() });
        if headers.get("authorization").is_none_or(|given| given != &format!("Bearer {TOKEN}")) {
            return error(401, "Bad credentials");
        }
        let is_due = |fault: &&mut Fault| [&*operation, ""].contains(&fault.operation) && fault.times > 0;
        let Some(fault) = forge.faults.iter_mut().find(is_due) else {
            return forge.answer(&operation, path, &query, &body);
        };
        fault.times -= 1;
        let fault = fault.clone();
        if fault.applied {
            forge.answer(&operation, path, &query, &body);
        }
        fault
    };
    if fault.hangs {
        return std::future::pending().await;
    }
    // Like a careless proxy, it repeats the token.
    let mut response = error(fault.status, &format!("##[error]Refused for Bearer {TOKEN}"));
    for (name, value) in fault.headers {
        response.headers_mut().insert(name, value.parse().unwrap());
    }
    response
}

pub struct GitHub {
    /// The value for `GITHUB_API_URL`.
    pub url: String,
    forge: Arc<Mutex<Forge>>,
}

impl GitHub {
    pub async fn start() -> Self {
        let forge =
            Arc::new(Mutex::new(Forge { author: ACTIONS.into(), head: HEAD.into(), ..Forge::default() }));
        let url = format!(
            "http://{}{PREFIX}",
            serve(Router::new().fallback(handle).with_state(forge.clone())).await
        );
        forge.lock().unwrap().link_base.clone_from(&url);
        Self { url, forge }
    }

    /// Its comments, statuses, requests and settings.
    pub fn forge(&self) -> MutexGuard<'_, Forge> {
        self.forge.lock().unwrap()
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.forge().violations, [""; 0], "requests that GitHub would refuse");
        }
    }
}
