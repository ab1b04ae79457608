//! The pools to plan with.

use itertools::Itertools;

use super::notes::Notes;
use crate::api::pool;
use crate::model::{Catalog, LabelSource, Labels, Node, NodeTemplate, Pool, PoolId, Requirement, Requirements, keys};
use crate::plan;

const AWS_CATEGORY: &str = "karpenter.k8s.aws/instance-category";
const AWS_HYPERVISOR: &str = "karpenter.k8s.aws/instance-hypervisor";
/// EKS Auto Mode puts this on each of its nodes, and pods select them by it.
const COMPUTE_TYPE: (&str, &str) = ("eks.amazonaws.com/compute-type", "auto");

/// The pools that are not being deleted, or else a default one.
pub fn usable(mut pools: Vec<Pool>, catalog: &Catalog, notes: &mut Notes) -> Vec<Pool> {
    pools.retain(|pool| !pool.deleting);
    for pool in &mut pools {
        for unknown in pool::unknown_labels(pool) {
            notes.about(&pool.id, &format!("{}, and these pools name it", unknown.to_error()));
        }
        if plan::is_for_auto_mode(&pool.template) {
            notes.leave_out(&pool.id, "the fee of EKS Auto Mode and its NodeClass, for which nodes get a 20 GiB disk");
            pool.template.labels.entry(COMPUTE_TYPE.0.into()).or_insert(COMPUTE_TYPE.1.into());
        }
    }
    if pools.is_empty() {
        pools.push(default_pool(catalog, notes));
    }
    pools
}

/// Keeps to the usual choices, as far as the catalog leaves a choice.
fn default_pool(catalog: &Catalog, notes: &mut Notes) -> Pool {
    let usual = [
        ("on-demand", keys::CAPACITY_TYPE, Requirement::one_of([keys::ON_DEMAND])),
        ("amd64", keys::ARCH, Requirement::one_of(["amd64"])),
        ("Linux", keys::OS, Requirement::one_of(["linux"])),
        ("non-burstable", AWS_CATEGORY, Requirement::none_of(["t"])),
        // Every EC2 family since 2017 runs on Nitro or on bare metal.
        ("Nitro", AWS_HYPERVISOR, Requirement::none_of(["xen"])),
    ];
    let mut offered =
        catalog.types.iter().flat_map(|it| it.offerings.iter().map(|offering| it.node_labels(offering))).collect_vec();
    let (mut requirements, mut described) = (Requirements::default(), Vec::new());
    for (adjective, key, requirement) in usual {
        let meets = |labels: &Labels| requirement.admits(labels.label(key));
        if offered.iter().any(meets) && !offered.iter().all(meets) {
            offered.retain(meets);
            requirements.add(key, requirement);
            described.push(adjective);
        }
    }
    let nodes = described.into_iter().chain(["instance type"]).join(" ");
    notes.say(&format!("the input has no pool, so a default one is used, which may launch any {nodes}"));
    let labels = Labels::from([(keys::PROVISIONER_NAME.into(), "default".into())]);
    Pool {
        id: PoolId { name: "default".into(), ..PoolId::default() },
        name_label: keys::PROVISIONER_NAME.into(),
        template: NodeTemplate { labels, requirements, ..NodeTemplate::default() },
        ..Pool::default()
    }
}

pub fn owns(pool: &Pool, node: &Node) -> bool {
    node.labels.get(&pool.name_label) == Some(&pool.id.name)
}
