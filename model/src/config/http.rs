//! Where a server is, and how to reach it.

use std::{collections::BTreeMap, fmt, path::PathBuf, str::FromStr};

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

/// An `http` or `https` URL without a password. It may hold `{pr}`, which a lease fills in.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Address(String);

impl Address {
    const PULL_REQUEST: &str = "{pr}";

    /// The URL.
    pub fn url(&self) -> Url {
        Self::to_url(&self.0).expect("it was checked when it was made")
    }

    /// The URL with a path added to its own.
    pub fn join(&self, path: &str) -> Url {
        let mut url = self.url();
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), path.trim_start_matches('/')));
        url
    }

    /// Whether it holds `{pr}`.
    pub fn needs_pull_request(&self) -> bool {
        self.0.contains(Self::PULL_REQUEST)
    }

    /// The address of one pull request's preview.
    pub fn for_pull_request(&self, number: u64) -> Result<Self, String> {
        self.0.replace(Self::PULL_REQUEST, &number.to_string()).parse()
    }

    fn to_url(text: &str) -> Result<Url, url::ParseError> {
        text.replace(Self::PULL_REQUEST, "1").parse()
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |cause: &str| {
            // What stands before an `@` or after a `?` may be a secret.
            let shown = text.rsplit('@').next().and_then(|rest| rest.split('?').next()).unwrap_or_default();
            format!("`{shown}` is not a usable URL: {cause}")
        };
        if !["http://", "https://"].iter().any(|scheme| text.trim().to_lowercase().starts_with(scheme)) {
            return Err(wrong("it must begin with http:// or https://"));
        }
        let url = Self::to_url(text).map_err(|error| wrong(&error.to_string()))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(wrong("a password belongs in `http.basic_auth`, where it stays out of logs"));
        }
        Ok(Self(text.trim().into()))
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Without its query, which may hold a key.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.split('?').next().unwrap_or_default())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Where a secret is kept. It is read again for each run, so it can be rotated.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", try_from = "serde_json::Value")]
#[schemars(!try_from)]
pub enum Secret {
    /// In this file.
    File(PathBuf),
    /// In this environment variable.
    Env(String),
}

// A derived error would quote a key that someone pasted in.
impl TryFrom<serde_json::Value> for Secret {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, &'static str> {
        let only = value.as_object().filter(|map| map.len() == 1).and_then(|map| map.iter().next());
        match only.map(|(key, value)| (key.as_str(), value.as_str())) {
            Some(("file", Some(path))) => Ok(Self::File(path.into())),
            Some(("env", Some(name))) => Ok(Self::Env(name.into())),
            _ => Err("a secret is not written into the config: give {file: PATH} or {env: NAME}"),
        }
    }
}

impl Secret {
    pub(super) fn path(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Env(_) => None,
        }
    }
}

/// A user name and its password.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    /// The user.
    pub username: String,
    /// Their password.
    pub password: Secret,
}

/// Credentials, TLS and transport for one server.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    /// Sent as a bearer token.
    pub api_key: Option<Secret>,
    /// Sent as basic authentication.
    pub basic_auth: Option<BasicAuth>,
    /// Sent with every request.
    pub headers: BTreeMap<String, String>,
    /// Headers whose values are secrets, such as `api-key`.
    pub secret_headers: BTreeMap<String, Secret>,
    /// PEM certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM client certificate.
    pub cert_file: Option<PathBuf>,
    /// Its PEM key.
    pub key_file: Option<PathBuf>,
    /// A proxy, in place of those in `HTTP_PROXY` and `HTTPS_PROXY`.
    pub proxy: Option<Address>,
    /// Speak HTTP/2 in place of HTTP/1.1.
    pub http2: bool,
}

impl Http {
    /// Where its secrets are kept.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let password = self.basic_auth.as_ref().map(|auth| &auth.password);
        self.api_key.iter().chain(password).chain(self.secret_headers.values())
    }

    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let password = self.basic_auth.as_mut().map(|auth| &mut auth.password);
        let secrets = self.api_key.iter_mut().chain(password).chain(self.secret_headers.values_mut());
        let files = [&mut self.ca_file, &mut self.cert_file, &mut self.key_file];
        secrets.filter_map(Secret::path).chain(files.into_iter().flatten())
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.api_key.is_some() && self.basic_auth.is_some() {
            return Err("`http` takes `api_key` or `basic_auth`, not both".into());
        }
        if self.cert_file.is_some() != self.key_file.is_some() {
            return Err("a client certificate needs both `cert_file` and `key_file`".into());
        }
        Ok(())
    }
}
