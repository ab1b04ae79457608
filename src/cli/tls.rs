//! Where `tenon serve` gets its certificates.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::ensure;
use jiff::Timestamp;

use crate::certs::{self, Credentials, Current, Keyring};
use crate::control::certificates::{Files, OwnSecret, Source};

#[derive(clap::Args)]
#[command(next_help_heading = "Certificates")]
pub struct TlsArgs {
    /// The server's certificate chain, in PEM. It is read again when it changes
    #[arg(long, env = "TENON_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    #[arg(required_unless_present_any = ["tls_secret", "observe"])]
    tls_cert: Option<PathBuf>,

    /// The server's private key, in PEM
    #[arg(long, env = "TENON_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Let only clients with a certificate from these authorities call the extender
    #[arg(long, env = "TENON_CLIENT_CA", value_name = "FILE", requires = "tls_cert", conflicts_with = "tls_secret")]
    client_ca: Option<PathBuf>,

    /// Instead of files, keep an authority and certificates in this Secret, and give the webhooks its bundle
    #[arg(long, env = "TENON_TLS_SECRET", value_name = "NAME", requires = "tls_host", conflicts_with = "tls_cert")]
    tls_secret: Option<String>,

    /// A DNS name or IP address for the Secret's certificate; may be repeated
    #[arg(long, env = "TENON_TLS_HOST", value_name = "HOST", value_delimiter = ',')]
    tls_host: Vec<String>,

    /// Let callers without a client certificate call the extender, unless --client-ca is given
    #[arg(long, env = "TENON_ALLOW_ANONYMOUS", value_parser = clap::builder::BoolishValueParser::new())]
    allow_anonymous: bool,
}

impl TlsArgs {
    /// Loads what can be loaded without the cluster, and returns where renewals come from.
    pub fn start(&self, current: &Current, listen: SocketAddr, observes: bool) -> anyhow::Result<Option<Source>> {
        if let Some((cert, key)) = self.tls_cert.clone().zip(self.tls_key.clone()) {
            // An observer's extender lets every pod through and reserves nothing.
            let may_be_open = self.allow_anonymous || observes || listen.ip().to_canonical().is_loopback();
            ensure!(
                self.client_ca.is_some() || may_be_open,
                "anybody who reaches {listen} could call the extender; give --client-ca, or --allow-anonymous to accept that"
            );
            let files = Files { cert, key, client_ca: self.client_ca.clone() };
            files.load(current)?;
            return Ok(Some(Source::Files(files)));
        }
        if let Some(name) = self.tls_secret.clone() {
            ensure!(!observes, "--observe writes nothing, so it cannot keep --tls-secret; it needs no certificate");
            certs::check_hosts(&self.tls_host)?;
            let checks_clients = !self.allow_anonymous;
            return Ok(Some(Source::Secret(OwnSecret { name, hosts: self.tls_host.clone(), checks_clients })));
        }
        // To clap, a variable that says `false` is as good as the flag.
        ensure!(observes, "give --tls-cert and --tls-key, or --tls-secret");
        // Only probes and scrapers call an observer, and they verify nothing.
        let server = Keyring::new(&["localhost".into()], Timestamp::now())?.server;
        current.set(Credentials { server, client_authorities: None }).map(|_| None)
    }
}
