//! The pools to plan with, and their catalogs, with no provider to ask.

use itertools::Itertools;
use serde_json::Value;

use super::notes::Notes;
use crate::cloud::kubelet::KubeletSettings;
use crate::model::{Catalog, LabelSource, Labels, Node, NodeTemplate, Pool, PoolId, Requirement, Requirements, keys};

const AWS_CATEGORY: &str = "karpenter.k8s.aws/instance-category";

/// The pools that are not being deleted, or else a default one.
pub fn usable(mut pools: Vec<Pool>, catalog: &Catalog, notes: &mut Notes) -> Vec<Pool> {
    pools.retain(|pool| !pool.deleting);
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

/// A provider would do this when it is asked for its instance types.
pub fn catalog_for(kubelet: Option<&Value>, listed: &Catalog) -> anyhow::Result<Catalog> {
    let Some(kubelet) = kubelet else { return Ok(listed.clone()) };
    let settings = KubeletSettings::read(Some(kubelet))?;
    Ok(Catalog { types: listed.types.iter().map(|it| settings.apply(it)).try_collect()?, ..Catalog::default() })
}

pub fn owns(pool: &Pool, node: &Node) -> bool {
    node.labels.get(&pool.name_label) == Some(&pool.id.name)
}
