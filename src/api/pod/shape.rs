//! The one function that makes a pod's shape.

use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use smol_str::format_smolstr;

use super::PodObject;
use crate::api::{Error, Within, ensure, meta};
use crate::model::{Effect, HostPort, Name, Owner, ResourceClaimRef, Role, Spec, Toleration, keys};

const MIRROR: &str = "kubernetes.io/config.mirror";
/// The annotations by which a pod names its ProvisioningRequest. Older releases of Kueue write the second.
const CONSUMES: [&str; 2] = [
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
];
/// Labels that Tenon sets, or that the API server copies from the node on binding.
const LATE_LABELS: [&str; 4] = [keys::PROVISIONER_NAME, keys::NODE_POOL, keys::ZONE, keys::REGION];
/// Labels by which controllers tell their pods apart.
const PER_POD_LABELS: [&str; 3] = [keys::POD_NAME, keys::POD_INDEX, "batch.kubernetes.io/job-completion-index"];
/// The longest name in Kubernetes is a label's key.
const MAX_NAME_BYTES: usize = 317;

impl PodObject {
    pub(super) fn to_spec(&self) -> Result<Spec, Error> {
        self.check_names()?;
        let owner = self.controller();
        let mut spec = Spec {
            namespace: meta::namespace(&self.metadata),
            role: self.role(owner.as_ref()),
            owner,
            labels: meta::to_labels(self.metadata.labels.as_ref()),
            scheduler: meta::non_empty(self.spec.scheduler_name.as_deref()).unwrap_or(super::DEFAULT_SCHEDULER.into()),
            priority: self.spec.priority.or(self.spec.critical_priority()).unwrap_or(0),
            requests: self.requests()?,
            tolerations: self.spec.tolerations.iter().flatten().filter_map(toleration).sorted().dedup().collect(),
            host_ports: self.host_ports(),
            volume_claims: self.volume_claims(),
            resource_claims: self.resource_claims(),
            consumes: CONSUMES.iter().find_map(|key| meta::non_empty(meta::annotation(&self.metadata, key))),
            // Admission refuses a bad value. A pod that got past it must still be counted.
            split: self.split().unwrap_or_default(),
            group_size: self.group_size().unwrap_or_default(),
            pod_group: self.pod_group(),
            ..Spec::default()
        };
        self.spec.add_placement(&mut spec).within("spec")?;
        let unselected = PER_POD_LABELS.into_iter().filter(|key| !selects_by(&spec, key)).collect_vec();
        for key in LATE_LABELS.into_iter().chain(unselected) {
            spec.labels.remove(key);
        }
        Ok(spec)
    }

    /// The labels that a shape may leave out.
    pub(super) fn other_labels(&self) -> Arc<[(&'static str, Name)]> {
        let labelled = |key| Some((key, self.metadata.labels.as_ref()?.get(key)?.into()));
        LATE_LABELS.into_iter().chain(PER_POD_LABELS).filter_map(labelled).collect()
    }

    pub(super) fn needs_scheduler(&self, shape: &Spec) -> bool {
        !shape.resource_claims.is_empty()
            || self.may_be_in_gang(shape)
            || self.spec.volumes.iter().flatten().any(|volume| volume.inline_disk.is_some())
            || self.status.extended_resource_claim_status.is_some()
            || selects_by_other_labels(shape)
    }

    /// These are repeated for each volume or term, or kept after an extender's call, so a long one costs many times over.
    fn check_names(&self) -> Result<(), Error> {
        let check = |field: &str, name: &String| {
            ensure(name.len() <= MAX_NAME_BYTES, field, format_args!("is over the limit of {MAX_NAME_BYTES} bytes"))
        };
        let (metadata, spec) = (&self.metadata, &self.spec);
        let names = [
            ("metadata.name", &metadata.name),
            ("metadata.namespace", &metadata.namespace),
            ("metadata.uid", &metadata.uid),
            ("spec.schedulerName", &spec.scheduler_name),
        ];
        for (field, name) in names {
            name.iter().try_for_each(|name| check(field, name))?;
        }
        for (field, labels) in [("metadata.labels", &metadata.labels), ("spec.nodeSelector", &spec.node_selector)] {
            labels.iter().flatten().flat_map(|(key, value)| [key, value]).try_for_each(|name| check(field, name))?;
        }
        Ok(())
    }

    fn controller(&self) -> Option<Owner> {
        let owner = self.metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
        Some(Owner {
            kind: owner.kind.as_str().into(),
            name: owner.name.as_str().into(),
            uid: owner.uid.as_str().into(),
        })
    }

    fn role(&self, owner: Option<&Owner>) -> Role {
        match owner.map(|owner| owner.kind.as_str()) {
            Some("DaemonSet") => Role::Daemon,
            Some("Node") => Role::Mirror,
            _ if meta::annotation(&self.metadata, MIRROR).is_some() => Role::Mirror,
            _ => Role::Workload,
        }
    }

    fn host_ports(&self) -> Vec<HostPort> {
        let sidecars = self.spec.init_containers.iter().flatten().filter(|container| container.is_sidecar());
        let containers = self.spec.containers.iter().flatten().chain(sidecars);
        let host_ports = containers.flat_map(|container| container.ports.iter().flatten()).filter_map(|port| {
            let implied = port.container_port.filter(|_| self.spec.host_network == Some(true));
            Some(HostPort {
                address: meta::non_empty(port.host_ip.as_deref()).filter(|address| address != "0.0.0.0"),
                protocol: meta::non_empty(port.protocol.as_deref()).unwrap_or("TCP".into()),
                port: port.host_port.into_iter().chain(implied).find(|number| *number != 0)?,
            })
        });
        host_ports.sorted().dedup().collect()
    }

    /// A pod gets a claim for each time that it names a template, and only one for a ResourceClaim.
    fn resource_claims(&self) -> Vec<ResourceClaimRef> {
        let claims = self.spec.resource_claims.iter().flatten().filter_map(|claim| {
            let template = || meta::non_empty(claim.resource_claim_template_name.as_deref());
            let shared = meta::non_empty(claim.resource_claim_name.as_deref()).map(ResourceClaimRef::Claim);
            shared.or_else(|| template().map(ResourceClaimRef::Template))
        });
        claims.sorted().dedup_by(|a, b| a == b && a.shared().is_some()).collect()
    }

    fn volume_claims(&self) -> Vec<Name> {
        let claims = self.spec.volumes.iter().flatten().filter_map(|volume| match &volume.persistent_volume_claim {
            Some(source) => Some(source.claim_name.as_str().into()),
            None if volume.ephemeral.is_some() => {
                Some(format_smolstr!("{}-{}", self.metadata.name.as_ref()?, volume.name.as_ref()?))
            }
            None => None,
        });
        claims.sorted().dedup().collect()
    }
}

/// `None` for one whose operator or effect kube-scheduler 1.34 does not know, and which so tolerates nothing.
fn toleration(toleration: &core::Toleration) -> Option<Toleration> {
    let value = match toleration.operator.as_deref().unwrap_or_default() {
        "Exists" => None,
        "Equal" | "" => Some(toleration.value.as_deref().unwrap_or_default().into()),
        _ => return None,
    };
    let effect = match toleration.effect.as_deref().unwrap_or_default() {
        "" => None,
        effect => Some(Effect::parse(effect)?),
    };
    Some(Toleration { key: meta::non_empty(toleration.key.as_deref()), value, effect })
}

/// Whether one of the pod's own rules picks pods by a label that their shapes may leave out.
pub fn selects_by_other_labels(spec: &Spec) -> bool {
    LATE_LABELS.into_iter().chain(PER_POD_LABELS).any(|key| selects_by(spec, key))
}

/// Whether one of the pod's own rules picks pods by this label.
fn selects_by(spec: &Spec, key: &str) -> bool {
    let preferred = spec.preferred_affinity.iter().chain(&spec.preferred_anti_affinity).map(|weighted| &weighted.term);
    let terms = spec.affinity.iter().chain(&spec.anti_affinity).chain(preferred);
    let selectors = terms.map(|term| &term.selector).chain(spec.spread.iter().map(|spread| &spread.selector));
    selectors.flatten().any(|selector| selector.get(key).is_some())
}
