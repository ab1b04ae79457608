//! `tenon uninstall`: stops Tenon, and leaves nothing behind that only Tenon could finish. It may be repeated.

mod deletion_costs;
mod nodes;
mod objects;
mod stop;

use std::process::ExitCode;

use anyhow::{Context, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use self::objects::{ApiObject, OwnObjects};
use super::provider::ProviderKind;
use crate::api::lease;
use crate::control::may_run_karpenter;

#[derive(clap::Args)]
pub struct Args {
    /// The one that Tenon runs with. Pools and claims of another's node class are left alone
    #[arg(long, env = "TENON_PROVIDER")]
    provider: ProviderKind,

    /// What becomes of Tenon's nodes
    #[arg(long, env = "TENON_NODES")]
    nodes: Nodes,

    /// Do it. Without this, the command only says what it would do
    #[arg(long, env = "TENON_YES", value_parser = clap::builder::BoolishValueParser::new())]
    yes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Nodes {
    /// They go on running, and nothing manages them
    Release,
    /// The pools are deleted, and Tenon drains every node and ends its instance first
    Remove,
}

pub async fn run(Args { provider, nodes, yes }: Args) -> anyhow::Result<ExitCode> {
    let client = super::connect().await?;
    ensure!(
        !karpenter_runs(&client).await?,
        "Karpenter is running, so the pools and nodes are its own; delete just Tenon's chart or manifests"
    );
    let (own, is_running) = (OwnObjects::read(&client, provider).await?, is_held(&client, lease::LEADER).await?);
    ensure!(
        nodes == Nodes::Release || own.claims.is_empty() || is_running,
        "Tenon must be running to drain the nodes and end their instances; start it, or use --nodes release"
    );
    if !yes {
        describe(&own, nodes, is_running);
        return Ok(ExitCode::FAILURE);
    }

    if nodes == Nodes::Remove {
        nodes::remove(&client, provider).await?;
    } else if is_running {
        nodes::finish_drains(&client, provider).await?;
    }
    stop::everything(&client).await?;
    nodes::release(&client, provider).await?;
    deletion_costs::take_back(&client).await?;
    println!("Done. Now delete the chart or the manifests.");
    if own.foreign.is_empty() {
        println!("The CRDs can go too: no node goes with them.");
        if nodes == Nodes::Release {
            println!("But without its claims, a new Tenon with this cluster name would remove the released nodes.");
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(own: &OwnObjects, nodes: Nodes, is_running: bool) {
    let (pools, leaving) = (own.pools.iter().map(ApiObject::name).join(", "), own.leaving());
    let (all, staying) = (own.claims.len(), own.claims.iter().filter(|it| !it.is_deleted()).count());
    match nodes {
        Nodes::Remove => {
            println!("This would delete the pools ({pools}), drain and end {all} node(s), and stop Tenon.")
        }
        Nodes::Release => {
            println!("This would stop Tenon, and leave {staying} node(s) running with nothing to manage them.")
        }
    }
    if !leaving.is_empty() && !is_running {
        println!("These are being deleted, and would go at once with their pods: {}", leaving.join(", "));
    }
    if !own.foreign.is_empty() {
        println!("These are another provider's, and are left alone: {}", own.foreign.join(", "));
    }
    println!("Add --yes to do it.");
}

async fn karpenter_runs(client: &Client) -> anyhow::Result<bool> {
    for lease in held(client, lease::KARPENTER).await? {
        if may_run_karpenter(client, &lease.namespace().unwrap_or_default()).await {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether anybody holds a Lease of this name, in whichever namespace.
async fn is_held(client: &Client, name: &str) -> anyhow::Result<bool> {
    Ok(!held(client, name).await?.is_empty())
}

async fn held(client: &Client, name: &str) -> anyhow::Result<Vec<Lease>> {
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    let leases = Api::<Lease>::all(client.clone()).list(&named).await.context("cannot list Leases")?;
    Ok(leases.into_iter().filter(|it| lease::live_until(it, Timestamp::now()).is_some()).collect())
}
