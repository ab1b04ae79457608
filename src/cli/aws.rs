//! What the command line has for AWS. The flags exist in every build, so that one without the provider can say so.

use std::sync::Arc;

use super::values::{base_url, stated};
use crate::cloud::Provider;
use crate::cloud::aws::Config;
use crate::model::Name;

#[derive(clap::Args)]
#[command(next_help_heading = "AWS")]
pub struct AwsArgs {
    /// Where nodes reach the API server, if EKS does not manage the cluster
    #[arg(long, env = "TENON_CLUSTER_ENDPOINT", value_name = "URL", value_parser = base_url)]
    cluster_endpoint: Option<String>,

    /// The name of the SQS queue that announces spot interruptions and maintenance
    #[arg(long, env = super::settings::variable("TENON_INTERRUPTION_QUEUE"), value_name = "NAME")]
    interruption_queue: Option<String>,

    /// The instance profile of node templates that name none
    #[arg(long, env = "TENON_DEFAULT_INSTANCE_PROFILE", value_name = "NAME")]
    default_instance_profile: Option<String>,

    /// How many of each instance's network interfaces give no addresses to pods, as under the CNI's custom networking
    #[arg(long, env = super::settings::variable("TENON_RESERVED_ENIS"), value_name = "COUNT", default_value = "0")]
    reserved_enis: u8,
}

impl AwsArgs {
    pub fn config(&self, cluster: Name) -> Config {
        Config {
            cluster,
            endpoint: self.cluster_endpoint.clone(),
            interruption_queue: stated(&self.interruption_queue).map(str::to_owned),
            default_instance_profile: stated(&self.default_instance_profile).map(str::to_owned),
            reserved_enis: self.reserved_enis,
        }
    }
}

#[cfg(feature = "aws")]
pub async fn provider(config: Config, client: kube::Client) -> anyhow::Result<Arc<dyn Provider>> {
    use crate::cloud::aws::{AwsProvider, Sdk};

    Ok(Arc::new(AwsProvider::new(config, Sdk::from_environment().await?, client)?))
}

#[cfg(not(feature = "aws"))]
pub async fn provider(_: Config, _: kube::Client) -> anyhow::Result<Arc<dyn Provider>> {
    anyhow::bail!(NOT_BUILT)
}

pub const NOT_BUILT: &str =
    "this build of Tenon has no AWS provider; build one with `cargo install --locked --path . --features aws`";

/// `tenon ec2-table`.
#[cfg(feature = "aws")]
pub async fn print_table() -> anyhow::Result<()> {
    use std::io::Write;

    use crate::cloud::aws::prices::Prices;
    use crate::cloud::aws::{Sdk, table};

    let sdk = Sdk::from_environment().await?;
    let (types, prices) = (sdk.machine_types().await?, sdk.on_demand_prices(false).await?);
    let prices = Prices { on_demand: Some(Arc::new(prices)), ..Prices::default() };
    let today = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date();
    Ok(std::io::stdout().write_all(table::write(&types, &prices, sdk.region(), today)?.as_bytes())?)
}
