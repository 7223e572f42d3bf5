//! TLS and basic authentication, from a file in the format of Prometheus's exporter toolkit.
//!
//! As there, the files are read again for each connection and request, so they can be rotated.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use headers::{Authorization, HeaderMapExt, authorization::Basic};
use infercanary_io::{files, tls};
use infercanary_model::{config, limits, text};
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use tokio_rustls::TlsAcceptor;

use crate::Error;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    tls_server_config: Option<Tls>,
    /// A bcrypt hash for each name.
    basic_auth_users: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tls {
    cert_file: PathBuf,
    key_file: PathBuf,
}

/// Who may reach the exporter, and how.
#[derive(Debug)]
pub struct Access {
    file: PathBuf,
    uses_tls: bool,
    has_users: bool,
    /// Digests of the hashes and passwords that have matched, as bcrypt is too slow for every scrape.
    matched: Mutex<HashSet<[u8; 32]>>,
}

impl Access {
    /// Checks the file, and the certificate that it names.
    pub fn open(file: &Path) -> Result<Self, Error> {
        let mut access =
            Self { file: file.into(), uses_tls: false, has_users: false, matched: Mutex::default() };
        let settings = access.settings().map_err(Error::Config)?;
        access.has_users = !settings.basic_auth_users.is_empty();
        access.uses_tls = access.certificate(settings).map_err(Error::Config)?.is_some();
        Ok(access)
    }

    /// Whether the exporter speaks HTTPS. That is settled at the start.
    pub fn uses_tls(&self) -> bool {
        self.uses_tls
    }

    fn settings(&self) -> Result<Settings, String> {
        let yaml = files::read(&self.file, limits::CONFIG_BYTES)?;
        let wrong = |cause: String| format!("{}: {cause}", self.file.display());
        let settings: Settings = config::from_yaml(&text::decode(&yaml)).map_err(|error| wrong(error.0))?;
        match settings.basic_auth_users.iter().find(|(_, hash)| hash.parse::<bcrypt::HashParts>().is_err()) {
            Some((name, _)) => {
                Err(wrong(format!("the password of `{name}` is no bcrypt hash; `htpasswd -nB` makes one")))
            }
            None => Ok(settings),
        }
    }

    fn certificate(&self, settings: Settings) -> Result<Option<CertifiedKey>, String> {
        let folder = self.file.parent().unwrap_or(Path::new(""));
        let read = |tls: Tls| tls::certified_key(&folder.join(tls.cert_file), &folder.join(tls.key_file));
        settings.tls_server_config.map(read).transpose()
    }

    /// What turns a connection into an encrypted one, if it uses TLS.
    pub(super) fn acceptor(self: Arc<Self>) -> Result<Option<TlsAcceptor>, rustls::Error> {
        let builder =
            ServerConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions()?;
        Ok(self.uses_tls.then(|| Arc::new(builder.with_no_client_auth().with_cert_resolver(self)).into()))
    }

    async fn admits(&self, headers: &HeaderMap) -> Result<bool, String> {
        let users = self.settings()?.basic_auth_users;
        let any_hash = match users.values().next() {
            Some(hash) => hash,
            // A file that is being rewritten is empty for a moment.
            None if self.has_users => {
                return Err(format!(
                    "{} has lost its users; restart to serve without any",
                    self.file.display()
                ));
            }
            None => return Ok(true),
        };
        let Some((name, password)) = credentials(headers) else { return Ok(false) };
        // An unknown name takes as long as a wrong password.
        let (is_known, hash) = (users.contains_key(&name), users.get(&name).unwrap_or(any_hash).clone());
        let digest = Sha256::new().chain_update(&hash).chain_update(&password).finalize().into();
        if self.matched.lock().await.contains(&digest) {
            return Ok(is_known);
        }
        let matches = verify(password, hash).await && is_known;
        if matches {
            self.matched.lock().await.insert(digest);
        }
        Ok(matches)
    }
}

impl ResolvesServerCert for Access {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let certificate = self.settings().and_then(|settings| self.certificate(settings));
        certificate.inspect_err(|cause| tracing::error!("{cause}")).ok()?.map(Arc::new)
    }
}

fn credentials(headers: &HeaderMap) -> Option<(String, String)> {
    headers.typed_get().map(|basic: Authorization<Basic>| (basic.username().into(), basic.password().into()))
}

/// One at a time, so that wrong passwords cannot take the cores that traffic needs.
async fn verify(password: String, hash: String) -> bool {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    let verified = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        bcrypt::verify(password, &hash)
    });
    matches!(verified.await, Ok(Ok(true)))
}

/// Lets a request through if it has a user's password. While the file is broken, none has.
pub(super) async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    match access.admits(request.headers()).await {
        Ok(true) => next.run(request).await,
        Ok(false) => (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic")]).into_response(),
        Err(cause) => {
            tracing::error!("{cause}");
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_STANDARD};

    use super::*;

    #[test]
    fn no_cut_or_damaged_header_gives_the_same_credentials() {
        let read = |value: &[u8]| {
            credentials(&HeaderMap::from_iter([(header::AUTHORIZATION, value.try_into().ok()?)]))
        };
        let whole = format!("Basic {}", BASE64_STANDARD.encode("é:a:b")).into_bytes();
        assert_eq!(read(&whole), Some(("é".into(), "a:b".into())));
        for (index, byte) in (0..whole.len()).flat_map(|index| (0..=255).map(move |byte| (index, byte))) {
            let damaged = [&whole[..index], &[byte], &whole[index + 1..]].concat();
            let is_same = damaged[..5].eq_ignore_ascii_case(b"basic") && damaged[5..] == whole[5..];
            assert_eq!(read(&damaged) == read(&whole), is_same, "{damaged:?}");
            assert_ne!(read(&whole[..index]), read(&whole));
        }
    }
}
