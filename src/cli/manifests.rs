//! `tenon manifests`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;

use super::output::print_yaml;
use super::provider::ProviderKind;
use super::values::{base_url, two_names};
use crate::api::manifests::{self, Endpoint, SchedulerTls};
use crate::certs::Pair;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    manifest: Manifest,
}

#[derive(clap::Subcommand)]
enum Manifest {
    /// Print the custom resource definitions. Applying them overwrites Karpenter's, which `tenon install-crds` does not
    Crds {
        /// Add the node classes of this provider
        #[arg(long, env = "TENON_PROVIDER")]
        provider: Option<ProviderKind>,
    },
    /// Print the mutating and validating webhook configurations
    Webhooks {
        /// Where the API server reaches Tenon, such as https://10.0.0.5:8443
        #[arg(long, env = "TENON_URL", value_parser = base_url, required_unless_present = "service")]
        url: Option<String>,
        /// Instead of a URL, the Service that reaches Tenon on its port 443
        #[arg(long, env = "TENON_SERVICE", value_parser = two_names, value_name = "NAMESPACE/NAME", conflicts_with = "url")]
        service: Option<(String, String)>,
        #[command(flatten)]
        authority: Authority,
    },
    /// Print a kube-scheduler configuration with Tenon as its extender
    SchedulerConfig {
        /// Where kube-scheduler reaches Tenon, such as https://10.0.0.5:8443
        #[arg(long, env = "TENON_URL", value_parser = base_url)]
        url: String,
        #[command(flatten)]
        authority: Authority,
        /// The name in Tenon's certificate, if the URL has another, such as tenon.tenon.svc
        #[arg(long, env = "TENON_SERVER_NAME", value_name = "NAME")]
        server_name: Option<String>,
        /// The certificate that kube-scheduler shows to Tenon, in PEM
        #[arg(long, env = "TENON_CLIENT_CERT", value_name = "FILE", requires = "client_key")]
        client_cert: Option<PathBuf>,
        /// Its key, which the configuration then holds
        #[arg(long, env = "TENON_CLIENT_KEY", value_name = "FILE", requires = "client_cert")]
        client_key: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Authority {
    /// The certificate, in PEM, of the authority that signed Tenon's
    #[arg(long, env = "TENON_CA_FILE", value_name = "FILE")]
    ca_file: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    print_yaml(&match args.manifest {
        Manifest::Crds { provider } => crds(provider),
        Manifest::Webhooks { url, service, authority } => {
            let service = service.as_ref().map(|(namespace, name)| Endpoint::Service { namespace, name });
            let endpoint = url.as_deref().map(Endpoint::Url).or(service).context("give --url or --service")?;
            manifests::webhooks(&endpoint, authority.read()?.as_bytes())
        }
        Manifest::SchedulerConfig { url, authority, server_name, client_cert, client_key } => {
            let client = client_cert.zip(client_key).map(|(cert, key)| read_client(&cert, &key)).transpose()?;
            vec![manifests::scheduler_config(&url, &SchedulerTls { ca_pem: authority.read()?, server_name, client })]
        }
    })
}

pub fn crds(provider: Option<ProviderKind>) -> Vec<Value> {
    match provider {
        Some(ProviderKind::Aws) => [manifests::crds(), manifests::ec2_crds()].concat(),
        Some(ProviderKind::Aks) => [manifests::crds(), manifests::aks_crds()].concat(),
        Some(ProviderKind::ClusterApi) => [manifests::crds(), manifests::cluster_api_crds()].concat(),
        Some(ProviderKind::Http) | None => manifests::crds(),
    }
}

impl Authority {
    fn read(&self) -> anyhow::Result<String> {
        let (pem, path) = (read_certificate("--ca-file", &self.ca_file)?, self.ca_file.display());
        ensure!(!pem.contains("PRIVATE KEY-----"), "{path} holds a private key, which must not go into a manifest");
        Ok(pem)
    }
}

fn read(flag: &str, path: &Path) -> anyhow::Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {flag} {}", path.display()))
}

fn read_certificate(flag: &str, path: &Path) -> anyhow::Result<String> {
    let pem = read(flag, path)?;
    CertificateDer::from_pem_slice(pem.as_bytes())
        .with_context(|| format!("{} holds no PEM certificate", path.display()))?;
    Ok(pem)
}

fn read_client(cert: &Path, key: &Path) -> anyhow::Result<Pair> {
    let pair = Pair { cert: read_certificate("--client-cert", cert)?, key: read("--client-key", key)? };
    ensure!(PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).is_ok(), "{} holds no PEM private key", key.display());
    Ok(pair)
}
