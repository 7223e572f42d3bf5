//! Why runs could not be read.

use std::time::Duration;

use reqwest::StatusCode;

use crate::retry::{TRIES, Transient};

/// Why runs could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The credentials or certificates are unusable.
    #[error("`prometheus.http`: {0}")]
    Settings(#[from] infercanary_probe::Error),
    /// The store answered, but has no such run.
    #[error(
        "Prometheus has no run for {selector} in the last {window}: the result was empty or NaN. Check the \
         target's name and revision, `prometheus.matchers`, and that Prometheus scrapes the exporter"
    )]
    Empty {
        /// What was asked for.
        selector: String,
        /// How far back.
        window: humantime::Duration,
    },
    /// No scrape holds the whole of a run.
    #[error(
        "Prometheus holds only part of {run} for {selector} in the last {window}: {cause}; the others are \
         absent or NaN. Check that no relabelling rule or limit drops the exporter's series"
    )]
    Incomplete {
        /// What was asked for.
        selector: String,
        /// How far back.
        window: humantime::Duration,
        /// Which run.
        run: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The store says that it may have left data out.
    #[error(
        "Prometheus gave a partial result for {selector} in the last {window}: {warnings}. Try again when all \
         of its stores are up"
    )]
    Partial {
        /// What was asked for.
        selector: String,
        /// How far back.
        window: humantime::Duration,
        /// Its warnings.
        warnings: String,
    },
    /// Nothing answered.
    #[error(
        "cannot reach Prometheus at {url}, after {TRIES} tries: {cause}. Check that it is running, the URL in \
         --prometheus, --prometheus-timeout, and `prometheus.http.ca_file` if it has a private certificate"
    )]
    Unreachable {
        /// Its address.
        url: String,
        /// The last failure.
        cause: String,
    },
    /// Something answered, but not with a result.
    #[error("Prometheus at {url} answered {status} for {selector} in the last {window}: {cause}. {}", fix(*status))]
    Refused {
        /// Its address.
        url: String,
        /// What was asked for.
        selector: String,
        /// How far back.
        window: humantime::Duration,
        /// The reply's status.
        status: StatusCode,
        /// The reply's words.
        cause: String,
        /// The pause that it asked for.
        retry_after: Duration,
    },
}

impl Error {
    /// Whether the store works but lacks data. Waiting may help, and a verdict would be inconclusive.
    pub fn is_missing_data(&self) -> bool {
        matches!(self, Self::Empty { .. } | Self::Incomplete { .. } | Self::Partial { .. })
    }
}

fn fix(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 | 403 => "Check the credentials and the tenant header under `prometheus.http` in the config",
        400 | 422 | 429 | 500.. => "Check its log and its query limits, then try again",
        _ => "Give --prometheus the address in front of /api/v1/query, with any path prefix",
    }
}

impl Transient for Error {
    fn pause(&self) -> Option<Duration> {
        match self {
            Self::Unreachable { .. } | Self::Partial { .. } => Some(Duration::ZERO),
            Self::Refused { status, retry_after, .. } => {
                (status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS).then_some(*retry_after)
            }
            Self::Settings(_) | Self::Empty { .. } | Self::Incomplete { .. } => None,
        }
    }
}
