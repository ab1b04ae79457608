//! Keeps the server's certificate current, from files or from Tenon's own Secret. Every replica does.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::time::timeout;
use tracing::info;

use super::kube_calls::has_code;
use super::retry::{Retry, describe};
use crate::api::{keys, manifests};
use crate::certs::{Credentials, Current, Keyring, Pair};

const EVERY: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(20);

pub enum Source {
    Files(Files),
    Secret(OwnSecret),
}

pub struct Files {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
}

pub struct OwnSecret {
    pub name: String,
    pub hosts: Vec<String>,
    pub checks_clients: bool,
}

/// Never ends.
pub async fn keep(source: Source, current: &Current, client: Client) {
    let (mut retry, mut has_checked_hosts) = (Retry::default(), false);
    loop {
        let outcome = match &source {
            Source::Files(files) => files.load(current),
            Source::Secret(secret) => timeout(TIMEOUT, secret.load(current, &client, &mut has_checked_hosts))
                .await
                .unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into()).into())),
        };
        *current.trouble.lock() = outcome.as_ref().err().map(describe);
        // Calls may be failing meanwhile, so a failure never slows the checks down.
        let pause = retry.after("keep the certificates current", outcome).err().unwrap_or(EVERY);
        tokio::time::sleep(pause.min(EVERY)).await;
    }
}

fn put_in_use(current: &Current, credentials: Credentials) -> anyhow::Result<()> {
    let is_renewal = current.get().is_some();
    if current.set(credentials)? && is_renewal {
        info!("serving with renewed certificates");
    }
    Ok(())
}

impl Files {
    pub fn load(&self, current: &Current) -> anyhow::Result<()> {
        let read =
            |path: &Path| std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
        let load = || {
            let server = Pair { cert: read(&self.cert)?, key: read(&self.key)? };
            let client_authorities = self.client_ca.as_deref().map(read).transpose()?;
            put_in_use(current, Credentials { server, client_authorities })
        };
        load().with_context(|| {
            format!("cannot use --tls-cert {} with --tls-key {}", self.cert.display(), self.key.display())
        })
    }
}

impl OwnSecret {
    async fn load(&self, current: &Current, client: &Client, has_checked_hosts: &mut bool) -> anyhow::Result<()> {
        let secrets = Api::default_namespaced(client.clone());
        let keyring = loop {
            match self.renew(&secrets, !*has_checked_hosts).await {
                // Another replica was quicker.
                Err(error) if error.downcast_ref().is_some_and(|error| has_code(error, &[409])) => {}
                outcome => break outcome?,
            }
        };
        *has_checked_hosts = true;
        let authorities = keyring.authorities.cert;
        let client_authorities = self.checks_clients.then(|| authorities.clone());
        put_in_use(current, Credentials { server: keyring.server, client_authorities })?;
        inject(client, &ApiResource::erase::<MutatingWebhookConfiguration>(&()), &authorities).await?;
        inject(client, &ApiResource::erase::<ValidatingWebhookConfiguration>(&()), &authorities).await
    }

    /// Hosts are checked only at the start, or the old and new replicas of an upgrade would undo each other's work.
    async fn renew(&self, secrets: &Api<Secret>, checks_hosts: bool) -> anyhow::Result<Keyring> {
        let mut secret = match secrets.get_opt(&self.name).await? {
            Some(secret) => secret,
            // Unlike a create, this can be allowed for one name.
            None => {
                let empty = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self.name}});
                secrets.patch(&self.name, &PatchParams::apply("tenon"), &Patch::Apply(empty)).await?
            }
        };
        let is_asked = secret.annotations_mut().remove(keys::ROTATE).is_some();
        let data = secret.data.get_or_insert_default();
        let (hosts, now) = (&self.hosts, Timestamp::now());
        let foreign = || format!("Secret {} was not filled by Tenon; name another, or delete it", self.name);
        let stored = (!data.is_empty())
            .then(|| Keyring::read(&data.iter().map(|(key, bytes)| (key.clone(), bytes.0.clone())).collect()))
            .transpose()
            .with_context(foreign)?;
        let keyring = match &stored {
            None => Keyring::new(hosts, now),
            Some(stored) if is_asked => stored.with_new_authority(hosts, now),
            Some(stored) if checks_hosts && !stored.is_valid_for(hosts)? => stored.with_new_server(hosts, now),
            Some(stored) => stored.refreshed(hosts, now),
        };
        let keyring = keyring.with_context(|| format!("cannot renew the certificates in Secret {}", self.name))?;
        if stored.as_ref() != Some(&keyring) {
            data.extend(keyring.data().into_iter().map(|(key, bytes)| (key, ByteString(bytes))));
            secrets.replace(&self.name, &PostParams::default(), &secret).await?;
            info!(secret = self.name, "issued certificates");
        }
        Ok(keyring)
    }
}

/// A configuration that is not installed needs no bundle.
async fn inject(client: &Client, kind: &ApiResource, authorities: &str) -> anyhow::Result<()> {
    let configurations = Api::<DynamicObject>::all_with(client.clone(), kind);
    let Some(stored) = configurations.get_opt(manifests::WEBHOOK_CONFIGURATION).await? else { return Ok(()) };
    if let Some(patch) = manifests::bundle_patch(&stored.data, authorities.as_bytes()) {
        configurations.patch(&stored.name_any(), &PatchParams::default(), &Patch::Strategic(patch)).await?;
    }
    Ok(())
}
