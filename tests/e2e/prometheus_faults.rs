//! A real Prometheus behind a proxy that demands credentials, fails, or changes its answers.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::{RawQuery, State},
    http::{HeaderMap, StatusCode},
    routing::get,
};
use infercanary_gate::{Error, prometheus::Store};
use infercanary_model::{Summary, config::Config};
use serde_json::{Value, json};

use crate::{
    prometheus_store::{DAY, read, store},
    support::{
        gauges::{Gauges, round},
        process::free_address,
        prometheus::{Options, Prometheus},
        serve::{client, serve},
    },
};

type Change = dyn Fn(&HeaderMap, &mut Value) -> StatusCode + Send + Sync;

struct Proxy {
    upstream: String,
    change: Box<Change>,
    queries: Mutex<Vec<String>>,
}

async fn forward(
    State(proxy): State<Arc<Proxy>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> (StatusCode, String) {
    let query = query.unwrap();
    let reply = client().get(format!("{}/api/v1/query?{query}", proxy.upstream)).send().await.unwrap();
    let mut answer = reply.json().await.unwrap();
    proxy.queries.lock().unwrap().push(query);
    ((proxy.change)(&headers, &mut answer), answer.to_string())
}

/// A Prometheus that holds one round.
struct Filled {
    prometheus: Prometheus,
    runs: Vec<Summary>,
}

impl Filled {
    async fn start() -> Self {
        let (gauges, runs) = (Gauges::start().await, round("main", "v1", "origin", 1));
        gauges.show(&runs);
        let prometheus =
            Prometheus::start(Options { targets: vec![gauges.address], ..Options::default() }).await;
        read(&store(&prometheus.url, &[]), &runs[0], 4).await;
        Self { prometheus, runs }
    }

    /// The URL of a proxy under a path prefix.
    async fn behind(
        &self,
        change: impl Fn(&HeaderMap, &mut Value) -> StatusCode + Send + Sync + 'static,
    ) -> (String, Arc<Proxy>) {
        let proxy = Arc::new(Proxy {
            upstream: self.prometheus.url.clone(),
            change: Box::new(change),
            queries: Mutex::default(),
        });
        let app = Router::new().route("/tenant/prom/api/v1/query", get(forward)).with_state(proxy.clone());
        (format!("http://{}/tenant/prom/", serve(app).await), proxy)
    }

    async fn with_field(&self, key: &'static str, value: Value) -> Result<Vec<Summary>, Error> {
        let change = move |_: &HeaderMap, answer: &mut Value| {
            answer[key] = value.clone();
            StatusCode::OK
        };
        store(&self.behind(change).await.0, &[]).runs("main", None, DAY).await
    }
}

#[tokio::test]
async fn credentials_and_a_tenant_reach_a_store_under_a_prefix() {
    let filled = Filled::start().await;
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "sesame\n").unwrap();
    let file = json!({"file": secret.path()});
    for (mut http, expected) in [
        (json!({"api_key": file}), "Bearer sesame"),
        (json!({"basic_auth": {"username": "gate", "password": file}}), "Basic Z2F0ZTpzZXNhbWU="),
    ] {
        let guard = move |headers: &HeaderMap, _: &mut Value| {
            let has = |name, value| headers.get(name).is_some_and(|given| given == value);
            if has("authorization", expected) && has("x-scope-orgid", "ml") {
                StatusCode::OK
            } else {
                StatusCode::UNAUTHORIZED
            }
        };
        let (url, proxy) = filled.behind(guard).await;
        let error = store(&url, &[]).runs("main", None, DAY).await.unwrap_err();
        assert!(!error.is_missing_data() && error.to_string().contains("`prometheus.http`"), "{error}");
        assert_eq!(proxy.queries.lock().unwrap().len(), 1, "a refusal is not tried again");

        http["headers"] = json!({"X-Scope-OrgID": "ml"});
        let config = Config::from_yaml(&json!({"prometheus": {"http": http}}).to_string()).unwrap();
        let allowed = Store::new(&url.parse().unwrap(), &config.prometheus).unwrap();
        assert_eq!(allowed.runs("main", None, DAY).await.unwrap(), filled.runs);

        let error = store(&url.replace("prom/", ""), &[]).runs("main", None, DAY).await.unwrap_err();
        assert!(error.to_string().contains("path prefix"), "{error}");
    }
}

#[tokio::test]
async fn a_partial_result_is_missing_data_but_a_remark_is_not() {
    let filled = Filled::start().await;
    let remarks = json!(["PromQL info: metric might not be a counter"]);
    for key in ["infos", "warnings"] {
        assert_eq!(filled.with_field(key, remarks.clone()).await.unwrap(), filled.runs);
    }
    let (warned, flagged, empty) = tokio::join!(
        filled.with_field("warnings", json!(["no store matched"])),
        filled.with_field("isPartial", json!(true)),
        filled.with_field("data", json!({"resultType": "matrix", "result": []})),
    );
    for error in [warned, flagged, empty].map(Result::unwrap_err) {
        assert!(error.is_missing_data(), "{error}");
        assert!(
            error.to_string().contains("infercanary_last_run_info{target=\"main\"} in the last 1day"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_hiccup_is_ridden_out_and_known_runs_are_not_fetched_again() {
    let filled = Filled::start().await;
    let failures = Mutex::new(vec![StatusCode::SERVICE_UNAVAILABLE, StatusCode::TOO_MANY_REQUESTS]);
    let (url, proxy) =
        filled.behind(move |_, _| failures.lock().unwrap().pop().unwrap_or(StatusCode::OK)).await;
    let store = store(&url, &[]);
    for fetches in [1, 0] {
        assert_eq!(store.runs("main", Some("v1"), DAY).await.unwrap(), filled.runs);
        let queries = std::mem::take(&mut *proxy.queries.lock().unwrap());
        assert_eq!(queries.iter().filter(|query| query.contains("__name__")).count(), fetches);
        assert!(fetches > 0 || queries.len() <= 3, "{queries:?}");
    }
}

#[tokio::test]
async fn a_dead_or_wrong_server_is_an_error_and_not_missing_data() {
    let dead = format!("http://{}", free_address());
    let page = format!("http://{}", serve(Router::new().fallback(async || "<html>Sign in</html>")).await);
    for (url, expected) in [(dead, "Check that it is running"), (page, "not a query result")] {
        let error = store(&url, &[]).runs("main", None, DAY).await.unwrap_err();
        let message = error.to_string();
        assert!(
            !error.is_missing_data() && message.contains(&url) && message.contains(expected),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_private_certificate_is_trusted_only_when_it_is_configured() {
    let folder = tempfile::tempdir().unwrap();
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    for arguments in [
        "-subj /CN=ca -out ca.pem -keyout ca.key",
        "-subj /CN=prometheus -out server.pem -keyout server.key -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        let mut openssl = std::process::Command::new("openssl");
        let made = openssl.args(new.split(' ').chain(arguments.split(' '))).current_dir(&folder).output();
        assert!(made.as_ref().is_ok_and(|made| made.status.success()), "OpenSSL 3 must be on PATH: {made:?}");
    }
    let (gauges, runs) = (Gauges::start().await, round("main", "v1", "origin", 1));
    gauges.show(&runs);
    let tls = Some(["server.pem", "server.key"].map(|name| folder.path().join(name)));
    let prometheus =
        Prometheus::start(Options { targets: vec![gauges.address], tls, ..Options::default() }).await;

    let error = store(&prometheus.url, &[]).runs("main", None, DAY).await.unwrap_err().to_string();
    assert!(error.contains("invalid peer certificate") && error.contains("ca_file"), "{error}");
    let mut settings = Config::default().prometheus;
    settings.http.ca_file = Some(folder.path().join("ca.pem"));
    let trusting = Store::new(&prometheus.url.parse().unwrap(), &settings).unwrap();
    assert_eq!(read(&trusting, &runs[0], 4).await, runs);
}
