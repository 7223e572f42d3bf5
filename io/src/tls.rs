//! Certificates and keys from PEM files.

use std::{
    path::Path,
    sync::{Arc, LazyLock},
};

use infercanary_model::{config::Http, limits};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

use crate::files;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> =
    LazyLock::new(|| roots(rustls_native_certs::load_native_certs().certs));

/// The cryptography of every connection.
#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but builds in seconds with only a C compiler"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// A chain of certificates with its key.
pub fn certified_key(cert_file: &Path, key_file: &Path) -> Result<CertifiedKey, String> {
    let key = PrivateKeyDer::from_pem_slice(&files::read(key_file, limits::CONFIG_BYTES)?)
        .map_err(|_| format!("{} holds no PEM private key", key_file.display()))?;
    CertifiedKey::from_der(certificates(cert_file)?, key, &provider())
        .map_err(|error| format!("cannot use the certificate {}: {error}", cert_file.display()))
}

/// A client's settings. The system's roots take a while to read, so only an `encrypted` one gets them.
pub(crate) fn client(http: &Http, encrypted: bool) -> Result<ClientConfig, String> {
    let trusted = match &http.ca_file {
        Some(path) => roots(certificates(path)?),
        None if encrypted => SYSTEM_ROOTS.clone(),
        None => roots(Vec::new()),
    };
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(trusted);
    Ok(match http.cert_file.as_ref().zip(http.key_file.as_ref()) {
        Some((cert_file, key_file)) => builder
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified_key(cert_file, key_file)?))),
        None => builder.with_no_client_auth(),
    })
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem = files::read(path, limits::CONFIG_BYTES)?;
    let found: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().collect();
    if found.is_empty() { Err(format!("{} holds no PEM certificate", path.display())) } else { Ok(found) }
}

fn roots(certificates: Vec<CertificateDer<'_>>) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Arc::new(roots)
}
