//! Why GitHub did not take something. No message holds the token.

use std::time::Duration;

use reqwest::StatusCode;

use crate::retry::{TRIES, Transient};

/// Why GitHub did not take something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The token cannot be sent.
    #[error("GITHUB_TOKEN is empty or is not one line of plain text; set it to a token for the repository")]
    Token,
    /// The HTTP client could not be made.
    #[error(transparent)]
    Client(#[from] infercanary_probe::Error),
    /// Nothing answered.
    #[error(
        "cannot reach GitHub at {url}, after {TRIES} tries: {cause}. Check GITHUB_API_URL and the network"
    )]
    Unreachable {
        /// The API's address.
        url: String,
        /// The last failure.
        cause: String,
    },
    /// A rate limit outlasted the retries.
    #[error("GitHub's rate limit refused {request}. Try again in {} s", pause.as_secs())]
    RateLimited {
        /// The method and path.
        request: String,
        /// The pause that GitHub asked for.
        pause: Duration,
    },
    /// Any other error status.
    #[error("GitHub answered {status} to {request}: {message}. {}", fix(*status))]
    Refused {
        /// The method and path.
        request: String,
        /// The reply's status.
        status: StatusCode,
        /// The reply's words.
        message: String,
        /// The pause that GitHub asked for.
        retry_after: Option<Duration>,
    },
    /// A reply that GitHub would not give.
    #[error(
        "cannot read {path} at {url}: {cause}. Check GITHUB_API_URL; on Enterprise Server it ends in /api/v3"
    )]
    Unexpected {
        /// The API's address.
        url: String,
        /// What was asked for.
        path: String,
        /// What was wrong.
        cause: String,
    },
}

fn fix(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => "If the repository was renamed, give its new name",
        401 => "Check that GITHUB_TOKEN is valid",
        403 => {
            "The token needs `pull-requests: write` and `statuses: write`; for a pull request from a fork it \
             is read-only. On Gitea, `accept` needs an admin's"
        }
        500.. => "Try again when GitHub has recovered",
        _ => "Check the repository, pull request and commit, that the token can see them, and GITHUB_API_URL",
    }
}

impl Transient for Error {
    fn pause(&self) -> Option<Duration> {
        match self {
            Self::Unreachable { .. } => Some(Duration::ZERO),
            Self::RateLimited { pause, .. } => Some(*pause),
            Self::Refused { status, retry_after, .. } => {
                status.is_server_error().then(|| retry_after.unwrap_or_default())
            }
            Self::Token | Self::Client(_) | Self::Unexpected { .. } => None,
        }
    }
}
