//! Raw samples through the query API.

use std::{collections::BTreeMap, fmt, ops::RangeInclusive, time::Duration};

use infercanary_io::http;
use infercanary_model::{
    config::{self, Address},
    series::PREFIX,
    text::one_line,
};
use serde::Deserialize;

use super::TIMEOUT;
use crate::{Error, ErrorKind, http_response::HttpResponse, retry::retry};

/// Thanos would merge the series of an HA pair one by one, and so mix their scrapes. Other stores
/// pass over the parameter.
const NO_MERGING: (&str, &str) = ("dedup", "false");

/// Unix time in milliseconds, as Prometheus stamps a scrape.
pub(super) type Millis = i64;
pub(super) type Labels = BTreeMap<String, String>;

/// Label matchers whose values stay text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Selector(Vec<String>);

impl Selector {
    pub fn and(&self, label: &str, operator: &str, value: &str) -> Self {
        // Every JSON string is a PromQL string.
        let matcher = format!("{label}{operator}{}", serde_json::Value::from(value));
        Self(self.0.iter().cloned().chain([matcher]).collect())
    }

    /// The text that selects one last-run gauge.
    pub fn gauge(&self, name: impl fmt::Display) -> String {
        format!("{PREFIX}{name}{{{}}}", self.0.join(","))
    }

    /// The text that selects all of them.
    pub fn gauges(&self) -> String {
        format!("{{{}}}", self.and("__name__", "=~", &format!("{PREFIX}.+")).0.join(","))
    }
}

/// One series with its samples, oldest first.
#[derive(Debug)]
pub(super) struct Series {
    /// Its name after [`PREFIX`].
    pub name: String,
    pub labels: Labels,
    pub samples: Vec<(Millis, f64)>,
}

impl Series {
    pub fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", String::as_str)
    }

    pub fn at(&self, time: Millis) -> Option<f64> {
        let found = self.samples.binary_search_by_key(&time, |sample| sample.0);
        found.ok().map(|index| self.samples[index].1)
    }
}

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    data: Matrix<'a>,
    warnings: Option<Vec<String>>,
    /// How a VictoriaMetrics cluster says that a node is missing.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Matrix<'a> {
    #[serde(borrow)]
    result: Vec<Row<'a>>,
}

#[derive(Deserialize)]
struct Row<'a> {
    metric: Labels,
    #[serde(borrow, default)]
    values: Vec<(f64, &'a str)>,
}

impl From<Row<'_>> for Series {
    fn from(Row { metric: mut labels, values }: Row<'_>) -> Self {
        let name = labels.remove("__name__").unwrap_or_default().replacen(PREFIX, "", 1);
        // VictoriaMetrics marks the end of a series with NaN, so NaN is absence.
        let sample = |(time, value): (f64, &str)| {
            Some(((time * 1e3).round() as Millis, value.parse().ok().filter(|value: &f64| !value.is_nan())?))
        };
        Self { name, labels, samples: values.into_iter().filter_map(sample).collect() }
    }
}

/// The query endpoint of one store.
pub(super) struct Api {
    address: Address,
    client: reqwest::Client,
    http: config::Http,
    pub timeout: Duration,
}

impl Api {
    pub fn new(address: &Address, http: &config::Http) -> Result<Self, Error> {
        http::headers(http).map_err(unusable)?;
        let client = http::client(http, &address.url()).map_err(unusable)?;
        Ok(Self { address: address.clone(), client, http: http.clone(), timeout: TIMEOUT })
    }

    /// The samples in a span, and perhaps a few just outside it. `window` is for messages.
    pub async fn samples(
        &self,
        selector: &str,
        span: RangeInclusive<Millis>,
        window: Duration,
    ) -> Result<Vec<Series>, Error> {
        // Stores differ on a range's left edge and on how they round a time.
        let (start, end) = (span.start() - 2, span.end() + 2);
        let query = format!("{selector}[{}ms]", end - start);
        let time = format!("{:.3}", end as f64 / 1e3);
        let server = format!("Prometheus at {}", self.address);
        retry(|| async {
            let request = self
                .client
                .get(self.address.join("api/v1/query"))
                // Read each time, because a token may be rotated during a long wait.
                .headers(http::headers(&self.http).map_err(unusable)?)
                .query(&[("query", query.as_str()), ("time", &time), NO_MERGING]);
            let fix = "Check that it is running, the URL in --prometheus, --prometheus-timeout, and \
                       `prometheus.http.ca_file` if it has a private certificate";
            let reply = HttpResponse::fetch(request, self.timeout, &server, fix).await?;
            read(&reply, &server, &asked(selector, window))
        })
        .await
    }
}

fn unusable(error: infercanary_io::Error) -> Error {
    Error::lasting(format!("`prometheus.http`: {error}"))
}

/// What was asked for, as messages say it.
pub(super) fn asked(selector: &str, window: Duration) -> String {
    format!("{selector} in the last {}", humantime::format_duration(window))
}

fn read(reply: &HttpResponse, server: &str, asked: &str) -> Result<Vec<Series>, Error> {
    let fix = match reply.status.as_u16() {
        401 | 403 => "Check the credentials and the tenant header under `prometheus.http` in the config",
        400 | 422 | 429 | 500.. => "Check its log and its query limits, then try again",
        _ => "Give --prometheus the address in front of /api/v1/query, with any path prefix",
    };
    let refused =
        |cause| reply.refusal(format!("{server} answered {} for {asked}: {cause}. {fix}", reply.status));
    if !reply.status.is_success() {
        return Err(refused(reply.complaint("error")));
    }
    let answer: Answer<'_> = serde_json::from_str(&reply.body)
        .map_err(|_| refused(format!("this is not a query result: {}", reply.complaint("error"))))?;
    let mut warnings = answer.warnings.unwrap_or_default();
    // Prometheus 2 puts its harmless remarks here too.
    warnings.retain(|warning| !warning.starts_with("PromQL info"));
    warnings.extend(answer.is_partial.then(|| "a storage node did not answer".into()));
    if !warnings.is_empty() {
        let warnings = one_line(&warnings.join("; "), 300);
        let message = format!(
            "Prometheus gave a partial result for {asked}: {warnings}. Try again when all of its stores are up"
        );
        return Err(Error { kind: ErrorKind::Incomplete, message, pause: Some(Duration::ZERO) });
    }
    Ok(answer.data.result.into_iter().map(Series::from).collect())
}
