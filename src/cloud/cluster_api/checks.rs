//! What `tenon doctor` says of the management cluster, the Cluster and its templates.

use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::blueprint::Blueprint;
use super::deployment::MachineDeployment;
use super::machine::Machine;
use super::management::{self, Management, call};
use super::provider::{try_out, usable};
use super::{Config, keys};
use crate::api::permissions;
use crate::api::report::Check;
use crate::cloud::{Error, LaunchRequest, objects};

const RIGHTS: &str = "cluster-api rights";
const CLUSTER: &str = "cluster-api cluster";
const TEMPLATES: &str = "cluster-api templates";
/// So many of the Cluster's Machines are looked for among the nodes.
const SAMPLE: usize = 5;

pub async fn run(management: &Management, kube: &Client, config: &Config, acts: bool) -> Vec<Check> {
    let rights = match ensure_rights(management, config, acts).await {
        Ok(()) => Check::ok(RIGHTS, "Tenon has the rights that it needs in the management cluster"),
        Err(error) => Check::failed(RIGHTS, error.to_string(), "apply the role that docs/cluster-api.md describes"),
    };
    let cluster = check_cluster(management, kube).await.unwrap_or_else(|error| {
        Check::failed(CLUSTER, error.to_string(), "check --cluster-api-cluster and --cluster-api-kubeconfig")
    });
    let templates = check_templates(management, config, acts).await;
    vec![
        rights,
        cluster,
        templates.unwrap_or_else(|error| Check::failed(TEMPLATES, error.to_string(), "mend the other checks first")),
    ]
}

pub fn no_template() -> String {
    format!(
        "no MachineDeployment has the label {} or the annotation {}, or the node class selects none",
        keys::KARPENTER_MEMBER,
        keys::MAX_SIZE
    )
}

/// The rights to create are not among these. They depend on the templates, and a dry run shows them.
pub async fn ensure_rights(management: &Management, config: &Config, acts: bool) -> Result<(), Error> {
    let lack = async |wanted: ResourceAttributes| {
        let described = permissions::describe(&wanted);
        Ok::<_, Error>((!call(objects::is_allowed(&management.client, wanted)).await?).then_some(described))
    };
    let lacks = try_join_all(permissions::in_management_cluster(&config.namespace, acts).into_iter().map(lack)).await?;
    match lacks.into_iter().flatten().join(", ") {
        lacks if lacks.is_empty() => Ok(()),
        lacks => Err(Error::Refused(format!("in the management cluster Tenon may not: {lacks}"))),
    }
}

/// The Machines of a wrong Cluster would join another cluster, and look to Tenon as if they never came.
async fn check_cluster(management: &Management, kube: &Client) -> Result<Check, Error> {
    let cluster = management.cluster().await?;
    let name = cluster.name_any();
    if let Some(why) = management::pause(&cluster) {
        return Ok(Check::warning(CLUSTER, format!("{why}, so Tenon launches and removes nothing"), "unpause it"));
    }
    let machines = management.machines(&format!("{}={name}", keys::CLUSTER_NAME)).await?;
    let joined = machines.iter().filter_map(|it| Some((it, &it.status.as_ref()?.node_ref.as_ref()?.name))).take(SAMPLE);
    let found = try_join_all(joined.map(|(machine, node)| is_here(kube, machine, node))).await?;
    Ok(if found.is_empty() {
        Check::ok(CLUSTER, format!("Cluster {name} exists; it has no Machine with a node to compare with this cluster"))
    } else if found.contains(&true) {
        Check::ok(CLUSTER, format!("Cluster {name} is this cluster"))
    } else {
        Check::failed(
            CLUSTER,
            format!("the nodes of Cluster {name} are not in this cluster"),
            "correct --cluster-api-cluster",
        )
    })
}

async fn is_here(kube: &Client, machine: &Machine, node: &str) -> Result<bool, Error> {
    let (nodes, params) =
        (Api::<Node>::all(kube.clone()), ListParams::default().fields(&format!("metadata.name={node}")));
    let nodes = objects::ask(nodes.list(&params)).await?.into_iter().flatten();
    Ok(nodes.filter_map(|node| node.spec).any(|spec| spec.provider_id == machine.spec.provider_id))
}

async fn check_templates(management: &Management, config: &Config, acts: bool) -> Result<Check, Error> {
    let try_one = async |deployment: &MachineDeployment| {
        let (template, it) = usable(management, deployment).await?;
        let request = LaunchRequest { claim: "tenon-doctor".into(), ..LaunchRequest::default() };
        for offering in it.offerings.iter().filter(|_| acts) {
            let tried = try_out(management, &Blueprint::new(config, &request, &template, (&it, offering))).await;
            tried.map_err(|error| Error::Refused(format!("MachineDeployment {}: {error}", deployment.name_any())))?;
        }
        Ok::<_, Error>(deployment.name_any())
    };
    let deployments = management.deployments().await?;
    let outcomes = futures::future::join_all(deployments.iter().map(try_one)).await;
    let (names, errors): (Vec<_>, Vec<_>) = outcomes.into_iter().partition_result();
    Ok(match (&*names, &*errors) {
        ([], []) => Check::failed(TEMPLATES, no_template(), "give Tenon one, as docs/cluster-api.md describes"),
        (_, []) => Check::ok(TEMPLATES, format!("Machines can be made from {}", names.join(", "))),
        _ => Check::failed(TEMPLATES, errors.iter().join("; "), "correct the MachineDeployment, or Tenon's role"),
    })
}
