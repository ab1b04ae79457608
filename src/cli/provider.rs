//! The choice of provider.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use kube::Client;

use super::aks::AksArgs;
use super::aws::{self, AwsArgs};
use super::cluster_api::ClusterApiArgs;
use crate::api::{cluster_api, ec2};
use crate::cloud::Provider;
use crate::cloud::aks::{self, AksProvider};
use crate::cloud::http::{self, HttpProvider};
use crate::model::{ClassRef, Name};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ProviderKind {
    /// Agent pools of Azure Kubernetes Service
    Aks,
    /// Amazon EC2
    Aws,
    /// Stand-alone Machines of Cluster API, on any infrastructure that it supports
    ClusterApi,
    /// Any service that speaks Tenon's five calls
    Http,
}

impl ProviderKind {
    /// As [`Provider::serves`], for commands that have no credentials.
    pub fn serves(self, class: &ClassRef) -> bool {
        match self {
            Self::Aks => aks::serves(class),
            Self::Aws => ec2::Kind::of(class).is_some(),
            Self::ClusterApi => cluster_api::serves(class),
            Self::Http => true,
        }
    }
}

#[derive(clap::Args)]
pub struct ProviderArgs {
    /// Where machines come from
    #[arg(long, env = "TENON_PROVIDER")]
    provider: ProviderKind,

    /// The base URL of the HTTP provider, or of Azure Resource Manager outside the public cloud
    #[arg(long, env = "TENON_PROVIDER_URL", value_name = "URL", required_if_eq("provider", "http"))]
    provider_url: Option<String>,

    /// A file that holds a bearer token for the HTTP provider
    #[arg(long, env = "TENON_PROVIDER_TOKEN_FILE", value_name = "FILE")]
    provider_token_file: Option<PathBuf>,

    /// A PEM file of the authorities to trust for the HTTP provider or for Azure
    #[arg(long, env = "TENON_PROVIDER_CA_FILE", value_name = "FILE")]
    provider_ca_file: Option<PathBuf>,

    #[command(flatten)]
    aws: AwsArgs,

    #[command(flatten)]
    aks: AksArgs,

    #[command(flatten)]
    cluster_api: ClusterApiArgs,
}

impl ProviderArgs {
    pub fn check_is_built(&self) -> anyhow::Result<()> {
        ensure!(cfg!(feature = "aws") || self.provider != ProviderKind::Aws, aws::NOT_BUILT);
        Ok(())
    }

    pub async fn build(&self, cluster: Name, client: &Client) -> anyhow::Result<Arc<dyn Provider>> {
        match self.provider {
            ProviderKind::Aks => {
                let config = self.aks.config(cluster, &self.provider_url, self.provider_ca_file.clone())?;
                Ok(Arc::new(AksProvider::new(config, client.clone())?))
            }
            ProviderKind::Aws => aws::provider(self.aws.config(cluster), client.clone()).await,
            ProviderKind::ClusterApi => Ok(Arc::new(self.cluster_api.provider(cluster, client).await?)),
            ProviderKind::Http => Ok(Arc::new(HttpProvider::new(http::Config {
                url: self.provider_url.clone().unwrap_or_default(),
                cluster,
                token_file: self.provider_token_file.clone(),
                ca_file: self.provider_ca_file.clone(),
            })?)),
        }
    }
}
