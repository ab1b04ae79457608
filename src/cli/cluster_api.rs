//! What the command line has for Cluster API.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use kube::Client;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::settings::variable;
use super::values::{duration, two_names};
use crate::api::syntax;
use crate::cloud::cluster_api::{ClusterApiProvider, Config};
use crate::model::Name;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster API")]
pub struct ClusterApiArgs {
    /// The Cluster object of the cluster that Tenon scales
    #[arg(long, env = "TENON_CLUSTER_API_CLUSTER", value_name = "NAMESPACE/NAME", value_parser = two_names, required_if_eq("provider", "cluster-api"))]
    cluster_api_cluster: Option<(String, String)>,

    /// A kubeconfig for the management cluster [default: the cluster that Tenon scales manages itself]
    #[arg(long, env = variable("TENON_CLUSTER_API_KUBECONFIG"), value_name = "FILE")]
    cluster_api_kubeconfig: Option<PathBuf>,

    /// How long a Machine may take to get its provider ID, before another template is tried
    #[arg(long, env = "TENON_CLUSTER_API_PROVISION_TIMEOUT", value_name = "DURATION", default_value = "15m", value_parser = duration)]
    cluster_api_provision_timeout: Duration,
}

impl ClusterApiArgs {
    pub async fn provider(&self, cluster: Name, client: &Client) -> anyhow::Result<ClusterApiProvider> {
        let (namespace, cluster_object) = self.cluster_api_cluster.clone().unwrap_or_default();
        syntax::label_value(&namespace).and(syntax::label_value(&cluster_object)).context("--cluster-api-cluster")?;
        ensure!(!self.cluster_api_provision_timeout.is_zero(), "--cluster-api-provision-timeout must be above zero");
        let provision_timeout = self.cluster_api_provision_timeout.try_into()?;
        let management = self.management().await.context("--cluster-api-kubeconfig")?;
        let config = Config { cluster, namespace, cluster_object, provision_timeout };
        Ok(ClusterApiProvider::new(config, management.unwrap_or_else(|| client.clone()), client.clone()))
    }

    async fn management(&self) -> anyhow::Result<Option<Client>> {
        let Some(path) = &self.cluster_api_kubeconfig else { return Ok(None) };
        let mut config =
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?;
        config.default_retry = false;
        Ok(Some(config.try_into()?))
    }
}
