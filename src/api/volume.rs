//! Volume claims, volumes, storage classes and CSI nodes, and what they ask of a node between them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, TopologySelectorTerm, VolumeNodeAffinity};
use k8s_openapi::api::storage::v1::{CSINode, CSINodeDriver, StorageClass};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::meta::{self, nullable};
use super::{Error, Within, selector};
use crate::model::{Access, Name, NodeTerm, Requirement, Requirements, Volume, keys, local_driver};

const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const DEFAULT_CLASS_ANNOTATIONS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
const EBS: &str = "ebs.csi.aws.com";
const PERSISTENT_DISK: &str = "pd.csi.storage.gke.io";
const AZURE_DISK: &str = "disk.csi.azure.com";
/// In-tree provisioners, with the CSI drivers that now serve them.
const MIGRATED: [(&str, &str); 3] = [
    ("kubernetes.io/aws-ebs", EBS),
    ("kubernetes.io/gce-pd", PERSISTENT_DISK),
    ("kubernetes.io/azure-disk", AZURE_DISK),
];
/// The volume controller sets this once it has bound a claim, and the scheduler waits for it.
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// Drivers of network file systems attach nothing, so their volumes work on many nodes whatever the access mode says.
const FILE_DRIVERS: [&str; 8] = [
    "efs.csi.aws.com",
    "fsx.csi.aws.com",
    "s3.csi.aws.com",
    "file.csi.azure.com",
    "blob.csi.azure.com",
    "filestore.csi.storage.gke.io",
    "nfs.csi.k8s.io",
    "smb.csi.k8s.io",
];
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = PersistentVolumeClaim)]
pub struct ClaimObject {
    #[serde(default, deserialize_with = "meta::slim")]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "nullable")]
    spec: ClaimSpec,
    #[serde(default, deserialize_with = "nullable")]
    status: ClaimStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct ClaimStatus {
    phase: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSpec {
    volume_name: Option<String>,
    storage_class_name: Option<String>,
    access_modes: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClaimSummary {
    /// The claim's namespace and name.
    pub id: (Name, Name),
    /// The PersistentVolume that it is bound to, or asks to be.
    pub volume: Option<Name>,
    /// Whether it names a volume, and the volume controller has not bound it.
    pub awaits_binding: bool,
    /// Whether the volume that it was bound to is gone, or has gone to another claim.
    pub is_lost: bool,
    pub class: Option<Name>,
    pub deleting: bool,
    /// Whether two nodes can mount it at once.
    pub multi_attach: bool,
    /// Whether only one pod can.
    pub exclusive: bool,
    /// Whether it is deleted with its pod, as that of a generic ephemeral volume is.
    pub ephemeral: bool,
    /// The node for which the scheduler has asked that its volume be made.
    pub selected_node: Option<Name>,
}

impl ClaimObject {
    /// Whether the API server gives it the default class. An empty name asks for no class.
    pub fn takes_default_class(&self) -> bool {
        self.spec.storage_class_name.is_none() && meta::annotation(&self.metadata, CLASS_ANNOTATION).is_none()
    }

    pub fn to_summary(&self) -> ClaimSummary {
        let class = meta::annotation(&self.metadata, CLASS_ANNOTATION).or(self.spec.storage_class_name.as_deref());
        let volume = meta::non_empty(self.spec.volume_name.as_deref());
        ClaimSummary {
            id: (meta::namespace(&self.metadata), meta::name(&self.metadata)),
            awaits_binding: volume.is_some() && meta::annotation(&self.metadata, BIND_COMPLETED).is_none(),
            is_lost: self.status.phase.as_deref() == Some("Lost"),
            multi_attach: is_for_many(&self.spec.access_modes),
            exclusive: self.spec.access_modes.iter().flatten().any(|mode| mode == "ReadWriteOncePod"),
            volume,
            class: meta::non_empty(class),
            ephemeral: self.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "Pod"),
            deleting: self.metadata.deletion_timestamp.is_some(),
            selected_node: meta::non_empty(meta::annotation(&self.metadata, SELECTED_NODE)),
        }
    }
}

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = PersistentVolume)]
pub struct VolumeObject {
    #[serde(default, deserialize_with = "meta::slim")]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "nullable")]
    spec: VolumeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct VolumeSpec {
    node_affinity: Option<VolumeNodeAffinity>,
    storage_class_name: Option<String>,
    access_modes: Option<Vec<String>>,
    claim_ref: Option<ClaimRef>,
    csi: Option<CsiSource>,
    aws_elastic_block_store: Option<IgnoredAny>,
    gce_persistent_disk: Option<IgnoredAny>,
    azure_disk: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct ClaimRef {
    #[serde(default, deserialize_with = "nullable")]
    namespace: Name,
    #[serde(default, deserialize_with = "nullable")]
    name: Name,
}

#[derive(Clone, Debug, Deserialize)]
struct CsiSource {
    driver: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumeSummary {
    pub node_terms: Vec<NodeTerm>,
    pub driver: Option<Name>,
    pub class: Option<Name>,
    /// Whether no claim has taken it.
    pub is_free: bool,
    /// The namespace and name of the claim that has taken it, or that it is kept for.
    pub claim: Option<(Name, Name)>,
    /// Whether two nodes can mount it at once.
    pub multi_attach: bool,
}

impl VolumeObject {
    pub fn to_summary(&self) -> Result<VolumeSummary, Error> {
        let required = self.spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref());
        let node_terms = match required {
            Some(required) => selector::node_selector(required).within("spec.nodeAffinity.required")?,
            None => self.labelled_topology().into_iter().collect(),
        };
        let in_tree = [
            (self.spec.aws_elastic_block_store, EBS),
            (self.spec.gce_persistent_disk, PERSISTENT_DISK),
            (self.spec.azure_disk, AZURE_DISK),
        ];
        let migrated = in_tree.into_iter().find_map(|(source, driver)| source.map(|_| driver.into()));
        Ok(VolumeSummary {
            node_terms,
            driver: self.spec.csi.as_ref().map(|csi| csi.driver.clone()).or(migrated),
            class: meta::non_empty(
                meta::annotation(&self.metadata, CLASS_ANNOTATION).or(self.spec.storage_class_name.as_deref()),
            ),
            claim: self.spec.claim_ref.clone().map(|claim| (claim.namespace, claim.name)),
            multi_attach: is_for_many(&self.spec.access_modes),
            is_free: self.spec.claim_ref.is_none() && self.metadata.deletion_timestamp.is_none(),
        })
    }

    /// Older volumes state their zones only in labels, joined by `__`.
    fn labelled_topology(&self) -> Option<NodeTerm> {
        let labels = self.metadata.labels.iter().flatten().map(|(key, value)| (keys::canonical(key), value));
        let topology = labels.filter(|(key, _)| [keys::ZONE, keys::REGION].contains(key));
        let labels: Requirements = topology.map(|(key, value)| (key, Requirement::one_of(value.split("__")))).collect();
        (!labels.is_empty()).then_some(NodeTerm { labels, name: None })
    }
}

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = StorageClass)]
#[serde(rename_all = "camelCase")]
pub struct ClassObject {
    #[serde(default, deserialize_with = "meta::slim")]
    pub metadata: ObjectMeta,
    provisioner: String,
    volume_binding_mode: Option<String>,
    allowed_topologies: Option<Vec<TopologySelectorTerm>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClassSummary {
    pub node_terms: Vec<NodeTerm>,
    /// `None` if the class makes no volumes.
    pub driver: Option<Name>,
    /// Whether a volume is made only once a pod has its node.
    pub waits_for_pod: bool,
}

impl ClassObject {
    pub fn is_default(&self) -> bool {
        DEFAULT_CLASS_ANNOTATIONS.iter().any(|key| meta::annotation(&self.metadata, key) == Some("true"))
    }

    pub fn to_summary(&self) -> ClassSummary {
        let node_terms = self.allowed_topologies.iter().flatten().map(|term| {
            let expressions = term.match_label_expressions.iter().flatten();
            let labels = expressions.map(|each| (keys::canonical(&each.key), Requirement::one_of(&each.values)));
            NodeTerm { labels: labels.collect(), name: None }
        });
        let migrated = MIGRATED.into_iter().find(|(in_tree, _)| *in_tree == self.provisioner);
        let driver = migrated.map_or(self.provisioner.as_str(), |(_, driver)| driver);
        ClassSummary {
            node_terms: node_terms.collect(),
            driver: (driver != NO_PROVISIONER).then(|| driver.into()),
            waits_for_pod: self.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
        }
    }
}

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = CSINode)]
pub struct CsiNodeObject {
    #[serde(default, deserialize_with = "meta::slim")]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "nullable")]
    spec: CsiNodeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct CsiNodeSpec {
    drivers: Option<Vec<CSINodeDriver>>,
}

impl CsiNodeObject {
    /// How many volumes each driver that has a limit can attach to the node of this name.
    pub fn to_summary(&self) -> BTreeMap<Name, u32> {
        let limit = |driver: &CSINodeDriver| u32::try_from(driver.allocatable.as_ref()?.count?).ok();
        self.spec.drivers.iter().flatten().filter_map(|driver| Some(((&driver.name).into(), limit(driver)?))).collect()
    }
}

/// `volume` and `class` are the ones that the claim names, if they exist.
pub fn resolve(claim: &ClaimSummary, volume: Option<&VolumeSummary>, class: Option<&ClassSummary>) -> Volume {
    let unusable = |why: &str| Volume::Unusable(why.to_owned());
    let usable = |terms: &[NodeTerm], driver: &Option<Name>| Volume::Usable {
        node_terms: terms.to_vec(),
        driver: driver.clone(),
        access: access(claim, volume, driver.as_ref()),
    };
    if claim.deleting {
        return unusable("is being deleted");
    }
    if claim.is_lost {
        return unusable("has lost its volume");
    }
    if let Some(name) = &claim.volume {
        return match volume {
            None => unusable(&format!("is bound to volume {name}, which does not exist")),
            Some(VolumeSummary { claim: Some(other @ (namespace, other_name)), .. }) if *other != claim.id => {
                unusable(&format!("names volume {name}, which belongs to claim {namespace}/{other_name}"))
            }
            Some(_) if claim.awaits_binding => unusable(&format!("is waiting to be bound to volume {name}")),
            Some(volume) => usable(&volume.node_terms, &volume.driver),
        };
    }
    match (&claim.class, class) {
        (None, _) => unusable("is not bound and has no storage class"),
        (Some(name), None) => unusable(&format!("has storage class {name}, which does not exist")),
        (_, Some(class)) if !class.waits_for_pod => unusable("is waiting to be bound"),
        (Some(name), Some(class)) if class.driver.is_none() => usable(&class.node_terms, &Some(local_driver(name))),
        (_, Some(class)) => usable(&class.node_terms, &class.driver),
    }
}

fn access(claim: &ClaimSummary, volume: Option<&VolumeSummary>, driver: Option<&Name>) -> Access {
    let is_attached = driver.is_some_and(|driver| !FILE_DRIVERS.contains(&driver.as_str()));
    if claim.ephemeral {
        // No other pod has it, though a successor is planned under its name.
        Access::ManyNodes
    } else if claim.exclusive {
        Access::OnePod
    } else if is_attached && !claim.multi_attach && volume.is_none_or(|volume| !volume.multi_attach) {
        Access::OneNode
    } else {
        Access::ManyNodes
    }
}

fn is_for_many(access_modes: &Option<Vec<String>>) -> bool {
    access_modes.iter().flatten().any(|mode| mode.ends_with("Many"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::decode;

    fn resolved(claim: Value, volume: Option<Value>, class: Option<Value>) -> Volume {
        let volume = volume.map(|volume| decode::<VolumeObject>(&volume).unwrap().to_summary().unwrap());
        let class = class.map(|class| decode::<ClassObject>(&class).unwrap().to_summary());
        resolve(&decode::<ClaimObject>(&claim).unwrap().to_summary(), volume.as_ref(), class.as_ref())
    }

    fn in_zones(zones: &[&str]) -> Volume {
        let labels = [(keys::ZONE, Requirement::one_of(zones.iter().copied()))].into_iter().collect();
        Volume::Usable {
            node_terms: vec![NodeTerm { labels, name: None }],
            driver: Some(EBS.into()),
            access: Access::OneNode,
        }
    }

    #[test]
    fn a_bound_volume_decides_and_otherwise_the_class() {
        let class = json!({"provisioner": "kubernetes.io/aws-ebs", "volumeBindingMode": "WaitForFirstConsumer",
            "allowedTopologies": [{"matchLabelExpressions": [{"key": keys::ZONE, "values": ["b", "c"]}]}]});
        let term = json!({"matchExpressions": [{"key": keys::ZONE, "operator": "In", "values": ["a"]}]});
        let csi =
            json!({"spec": {"csi": {"driver": EBS}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}});
        let labelled = json!({"metadata": {"labels": {"failure-domain.beta.kubernetes.io/zone": "a__d"}},
            "spec": {"awsElasticBlockStore": {"volumeID": "v"}}});
        let bound = json!({"metadata": {"annotations": {BIND_COMPLETED: "yes"}},
            "spec": {"storageClassName": "gp", "volumeName": "pv"}});

        assert_eq!(resolved(bound.clone(), Some(csi), Some(class.clone())), in_zones(&["a"]));
        assert_eq!(resolved(bound, Some(labelled), None), in_zones(&["a", "d"]));
        assert_eq!(resolved(json!({"spec": {"storageClassName": "gp"}}), None, Some(class)), in_zones(&["b", "c"]));
    }

    #[test]
    fn a_claim_that_no_node_can_help_says_why() {
        let pending = json!({"spec": {"storageClassName": "gp"}});
        let cases = [
            (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), None, "being deleted"),
            (json!({"spec": {"volumeName": "pv"}}), None, "volume pv, which does not exist"),
            (json!({"spec": {"volumeName": "pv"}, "status": {"phase": "Lost"}}), None, "has lost its volume"),
            (json!({"spec": {"storageClassName": ""}}), None, "no storage class"),
            (pending.clone(), None, "class gp, which does not exist"),
            (pending, Some(json!({"provisioner": EBS})), "waiting to be bound"),
        ];
        for (claim, class, expected) in cases {
            let volume = resolved(claim, None, class);
            assert!(matches!(&volume, Volume::Unusable(why) if why.contains(expected)), "{volume:?}");
        }
    }

    #[test]
    fn a_claim_that_names_a_volume_is_of_no_use_until_it_is_bound_to_it() {
        let claim = json!({"metadata": {"namespace": "shop", "name": "data"}, "spec": {"volumeName": "pv"}});
        for (owner, expected) in [("shop", "is waiting to be bound"), ("bank", "belongs to claim bank/data")] {
            let volume = json!({"spec": {"claimRef": {"namespace": owner, "name": "data"}}});
            let volume = resolved(claim.clone(), Some(volume), None);
            assert!(matches!(&volume, Volume::Unusable(why) if why.contains(expected)), "{volume:?}");
        }
    }

    #[test]
    fn only_a_volume_that_is_attached_to_one_node_keeps_its_pods_together() {
        for (driver, mode, expected) in [
            (EBS, "ReadWriteOnce", Access::OneNode),
            (EBS, "ReadWriteOncePod", Access::OnePod),
            (EBS, "ReadOnlyMany", Access::ManyNodes),
            ("efs.csi.aws.com", "ReadWriteOnce", Access::ManyNodes),
        ] {
            let claim = json!({"spec": {"storageClassName": "any", "accessModes": [mode]}});
            let volume = resolved(
                claim,
                None,
                Some(json!({"provisioner": driver, "volumeBindingMode": "WaitForFirstConsumer"})),
            );
            assert!(matches!(volume, Volume::Usable { access, .. } if access == expected), "{driver} {mode}");
        }
    }

    #[test]
    fn only_drivers_with_a_limit_are_listed() {
        let limits = |drivers| decode::<CsiNodeObject>(&json!({"spec": {"drivers": drivers}})).unwrap().to_summary();
        let drivers =
            json!([{"name": EBS, "nodeID": "i", "allocatable": {"count": 25}}, {"name": "nfs", "nodeID": "i"}]);
        assert_eq!(limits(drivers), BTreeMap::from([(EBS.into(), 25)]));
        assert_eq!(limits(Value::Null), BTreeMap::new());
    }
}
