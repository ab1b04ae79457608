//! From a Provisioner to the NodePool that behaves the same.

use kube::api::{DynamicObject, ObjectMeta};
use serde_json::Value;

use super::v1::{self, Budget, Disruption, NodeClassRef, NodePool, NodePoolSpec, Policy, Reason};
use super::v1alpha5::ProvisionerSpec;
use crate::api::{Error, decode, ec2, json, meta, pool};
use crate::model::{Generation, Pool};

/// The group and kind of the node class that replaced AWS's `AWSNodeTemplate`.
const AWS_CLASS: (&str, &str) = (ec2::GROUP, "EC2NodeClass");

pub struct Converted {
    pub node_pool: Value,
    /// What the NodePool does not carry over, by the Provisioner's field.
    pub warnings: Vec<Error>,
}

/// `class` is the group and kind of the node class, where they are not to be taken from `providerRef`.
pub fn to_node_pool(provisioner: &DynamicObject, class: Option<(&str, &str)>) -> Result<Converted, Error> {
    let model = pool::read_strictly(Generation::V1Alpha5, provisioner)?;
    let old: ProvisionerSpec = json::part(provisioner, "spec")?;
    let warnings = old.warnings().into_iter().chain(losses(&model)).collect();
    let has_metadata = old.labels.is_some() || old.annotations.is_some();
    let spec = NodePoolSpec {
        template: v1::Template {
            metadata: has_metadata.then_some(v1::TemplateMetadata { labels: old.labels, annotations: old.annotations }),
            spec: v1::NodeSpec {
                node_class_ref: node_class(&model, class),
                requirements: Some(old.requirements.unwrap_or_default()),
                taints: old.taints,
                startup_taints: old.startup_taints,
                expire_after: v1::format_or_never(model.disruption.replace_after),
                termination_grace_period: None,
            },
        },
        disruption: disruption(&model),
        limits: old.limits.and_then(|limits| limits.resources),
        weight: old.weight,
        replicas: None,
    };
    let annotations = Some(meta::own_annotations(&provisioner.metadata)).filter(|kept| !kept.is_empty());
    let ObjectMeta { name, labels, .. } = provisioner.metadata.clone();
    let metadata = ObjectMeta { name, labels, annotations, ..ObjectMeta::default() };
    let node_pool = json::encode(&NodePool { metadata, spec, status: None });
    // v1 has a few rules that v1alpha5 lacks.
    pool::read(Generation::V1, &decode(&node_pool)?)
        .map_err(|error| Error::invalid(format!("the NodePool would be refused: {error}")))?;
    Ok(Converted { node_pool, warnings })
}

fn node_class(pool: &Pool, chosen: Option<(&str, &str)>) -> NodeClassRef {
    let old = pool.template.settings.class.as_ref();
    let stated = old.and_then(|old| old.group.as_deref().zip(old.kind.as_deref()));
    let (group, kind) = chosen.or(stated.filter(|(_, kind)| *kind != "AWSNodeTemplate")).unwrap_or(AWS_CLASS);
    let name = old.map_or(&pool.id.name, |old| &old.name);
    NodeClassRef { group: group.to_owned(), kind: kind.to_owned(), name: name.to_string() }
}

/// A Provisioner has no budget and leaves drifted nodes alone, where a NodePool's defaults are the opposite.
fn disruption(pool: &Pool) -> Disruption {
    let consolidates = pool.disruption.consolidation.is_some();
    Disruption {
        consolidation_policy: if consolidates { Policy::WhenEmptyOrUnderutilized } else { Policy::WhenEmpty },
        consolidate_after: v1::format_or_never(pool.empty_ttl),
        budgets: Some(vec![
            Budget { nodes: "100%".to_owned(), ..Budget::default() },
            Budget { nodes: "0".to_owned(), reasons: Some(vec![Reason::Drifted]), ..Budget::default() },
        ]),
    }
}

fn losses(pool: &Pool) -> impl Iterator<Item = Error> {
    const MOVED: &str = "a NodePool has no such field; move it to the node class";
    const FORCEFUL: &str = "a NodePool begins to drain an expired node even if one of its pods may not be evicted";
    let losses = [
        (pool.template.settings.provider.is_some(), "spec.provider", MOVED),
        (pool.template.settings.kubelet.is_some(), "spec.kubeletConfiguration", MOVED),
        (pool.disruption.replace_after.is_some(), "spec.ttlSecondsUntilExpired", FORCEFUL),
    ];
    losses.into_iter().filter(|(applies, ..)| *applies).map(|(_, field, cause)| Error::new(field, cause))
}
