//! What the server presents and whom it trusts, replaced as a whole while it runs.

use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig, SignatureScheme};

use super::{Pair, Validity, pinned};

#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    pub server: Pair,
    /// Who signs the certificates of those that may call the extender. With `None`, anybody may.
    pub client_authorities: Option<String>,
}

pub struct Identity {
    pub config: Arc<ServerConfig>,
    pub expires_at: Timestamp,
    /// Of the server's own certificate.
    pub fingerprint: String,
    clients: Option<Arc<dyn ClientCertVerifier>>,
    source: Credentials,
}

impl Identity {
    fn new(source: Credentials) -> anyhow::Result<Self> {
        let expires_at = Validity::of(&source.server.cert)?.until;
        let key = PrivateKeyDer::from_pem_slice(source.server.key.as_bytes());
        // The parser's own message may quote the file.
        let key = key.ok().context("there is no PEM private key")?;
        let clients = source.client_authorities.as_deref().map(client_verifier).transpose();
        let clients = clients.context("the authorities for clients are unusable")?;
        let builder = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
        let builder = match &clients {
            Some(clients) => builder.with_client_cert_verifier(Arc::new(JudgedLater(clients.clone()))),
            None => builder.with_no_client_auth(),
        };
        let chain = certificates(&source.server.cert)?;
        let fingerprint = chain.first().map(pinned::fingerprint).unwrap_or_default();
        let mut config = builder.with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { config: Arc::new(config), expires_at, fingerprint, clients, source })
    }

    pub fn checks_clients(&self) -> bool {
        self.clients.is_some()
    }

    /// Whether a client that has shown this chain may call the extender, or else why not.
    pub fn admit(&self, chain: &[CertificateDer<'_>]) -> Result<(), String> {
        let Some(clients) = &self.clients else { return Ok(()) };
        let (own, intermediates) = chain.split_first().ok_or("it showed no client certificate")?;
        let verified = clients.verify_client_cert(own, intermediates, UnixTime::now());
        verified.map(drop).map_err(|error| format!("its client certificate is not trusted: {error}"))
    }
}

pub(super) fn crypto() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

pub(super) fn certificates(pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    Ok(CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>()?)
}

pub(super) fn roots(pem: &str) -> anyhow::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    certificates(pem)?.into_iter().try_for_each(|authority| roots.add(authority))?;
    Ok(Arc::new(roots))
}

pub(super) fn client_verifier(authorities: &str) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    Ok(WebPkiClientVerifier::builder_with_provider(roots(authorities)?, crypto()).build()?)
}

/// The identity in use, and what went wrong with the last attempt to renew it.
#[derive(Default)]
pub struct Current {
    identity: Mutex<Option<Arc<Identity>>>,
    pub trouble: Mutex<Option<String>>,
}

impl Current {
    pub fn get(&self) -> Option<Arc<Identity>> {
        self.identity.lock().clone()
    }

    /// Returns whether they are new. After an error the old ones stay in use.
    pub fn set(&self, credentials: Credentials) -> anyhow::Result<bool> {
        let is_new = self.get().is_none_or(|identity| identity.source != credentials);
        if is_new {
            *self.identity.lock() = Some(Arc::new(Identity::new(credentials)?));
        }
        Ok(is_new)
    }
}

/// Proves that a client holds its certificate's key, and leaves who signed that to [`Identity::admit`].
///
/// Some API servers show webhooks a certificate of their own, which must not fail the handshake.
#[derive(Debug)]
struct JudgedLater(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for JudgedLater {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, cert, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, cert, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
