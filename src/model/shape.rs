//! Pods that the scheduler cannot tell apart are planned together, as one shape.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use itertools::{chain, iproduct};
use serde::{Serialize, Serializer};

use super::{GroupKind, Labels, Name, Requirement, Requirements, ResourceClaimRef, Resources, Split, Toleration};

/// A [`Spec`] with its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub key: ShapeKey,
    spec: Spec,
}

/// Everything about a pod that bears on where it may run. Its serialized form is what [`ShapeKey`] hashes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Spec {
    pub namespace: Name,
    pub owner: Option<Owner>,
    pub role: Role,
    /// Without the labels that differ from pod to pod, and without the pool-name label that Tenon sets.
    pub labels: Labels,
    pub scheduler: Name,
    pub priority: i32,
    /// As the scheduler counts them, with one of `pods`.
    pub requests: Resources,
    /// The node selector and required node affinity together: one term must match. With none, any node does.
    pub node_terms: Vec<NodeTerm>,
    /// The pod's own terms, where the planner has narrowed `node_terms`. The scheduler counts its spread over these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stated_node_terms: Option<Vec<NodeTerm>>,
    pub preferred_nodes: Vec<Weighted<NodeTerm>>,
    pub tolerations: Vec<Toleration>,
    pub host_ports: Vec<HostPort>,
    pub spread: Vec<Spread>,
    pub affinity: Vec<AffinityTerm>,
    pub anti_affinity: Vec<AffinityTerm>,
    pub preferred_affinity: Vec<Weighted<AffinityTerm>>,
    pub preferred_anti_affinity: Vec<Weighted<AffinityTerm>>,
    /// PersistentVolumeClaims in the pod's namespace.
    pub volume_claims: Vec<Name>,
    #[serde(rename = "needs_device_claim", serialize_with = "false_if_empty")]
    pub resource_claims: Vec<ResourceClaimRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
    /// The PodGroup that the pod names other than by a label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_group: Option<(GroupKind, Name)>,
    /// How many pods its `tenon.sh/group` has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_size: Option<u32>,
    /// The ProvisioningRequest whose room the pod is meant to take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumes: Option<Name>,
}

/// The stored `v1-` key of a shape without resource claims is the hash of a text that has `false` in this place.
fn false_if_empty<S: Serializer>(claims: &[ResourceClaimRef], serializer: S) -> Result<S::Ok, S::Error> {
    if claims.is_empty() { false.serialize(serializer) } else { claims.serialize(serializer) }
}

/// The pod's controller.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Owner {
    pub kind: Name,
    pub name: Name,
    pub uid: Name,
}

impl Owner {
    /// Whether a pod's successor is created only once the pod is gone, because it takes the same name.
    pub fn recreates_late(&self) -> bool {
        self.kind == "StatefulSet"
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Role {
    #[default]
    Workload,
    /// Belongs to a DaemonSet.
    Daemon,
    /// Stands for a static pod of the kubelet's.
    Mirror,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct NodeTerm {
    pub labels: Requirements,
    /// From `matchFields` on `metadata.name`.
    pub name: Option<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Weighted<T> {
    pub weight: i32,
    pub term: T,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct HostPort {
    /// `None` is every address.
    pub address: Option<Name>,
    pub protocol: Name,
    pub port: u16,
}

/// Selects pods by their labels; `None` selects no pod, as a missing selector does in Kubernetes.
pub type PodSelector = Option<Requirements>;

/// A topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Spread {
    pub topology_key: Name,
    pub max_skew: u32,
    pub min_domains: u32,
    /// `DoNotSchedule`, as against `ScheduleAnyway`.
    pub required: bool,
    /// With `matchLabelKeys` merged in.
    pub selector: PodSelector,
    pub honors_node_affinity: bool,
    pub honors_taints: bool,
}

/// A pod affinity or anti-affinity term.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct AffinityTerm {
    pub topology_key: Name,
    /// With `matchLabelKeys` and `mismatchLabelKeys` merged in.
    pub selector: PodSelector,
    /// Holds the pod's own namespace if the term names none and has no namespace selector.
    pub namespaces: BTreeSet<Name>,
    /// Selects further namespaces by their labels.
    pub namespace_selector: Option<Requirements>,
}

impl Shape {
    pub fn new(spec: Spec) -> Self {
        let canonical = serde_json::to_vec(&spec).expect("a Spec has only string keys");
        Self { key: ShapeKey(xxhash_rust::xxh3::xxh3_64(&canonical)), spec }
    }

    /// The shape as a scheduler with these default constraints sees it, or `None` if they do not apply. The key stays,
    /// since every replica has the same defaults, and stored reservations must outlast a change of them.
    pub fn with_default_spread(&self, defaults: &[Spread]) -> Option<Self> {
        let has_defaults =
            |owner: &Owner| ["ReplicaSet", "ReplicationController", "StatefulSet"].contains(&&*owner.kind);
        if defaults.is_empty() || !self.spread.is_empty() || !self.owner.as_ref().is_some_and(has_defaults) {
            return None;
        }
        // The scheduler takes the selector of the pod's controller, which spans a StatefulSet's revisions.
        let mut labels = self.labels.clone();
        labels.remove(super::keys::REVISION_HASH);
        let selector = Some(Requirements::from(&labels));
        let spread = defaults.iter().map(|it| Spread { selector: selector.clone(), ..it.clone() }).collect();
        Some(Self { key: self.key, spec: Spec { spread, ..self.spec.clone() } })
    }

    /// Whether such a pod comes back elsewhere when its node goes.
    pub fn is_recreated(&self) -> bool {
        self.role == Role::Workload && self.owner.is_some()
    }

    /// Whether such a pod is likely to end by itself: it is a Job's, an Argo Workflow's or a ProvisioningRequest's, or
    /// has no controller.
    pub fn is_transient(&self) -> bool {
        let kinds = ["Job", "Workflow", super::provisioning_request::KIND];
        self.role == Role::Workload && self.owner.as_ref().is_none_or(|owner| kinds.contains(&&*owner.kind))
    }

    /// Whether a pod of this shape may be the successor of one of another, and could take its place on any node. An
    /// operator may give each pod a label of its own, and a pod's ephemeral volumes are named after it.
    pub fn succeeds(&self, old: &Self) -> bool {
        let Some(owner) = self.owner.as_ref().filter(|owner| old.owner.as_ref() == Some(owner)) else { return false };
        let alike =
            || Spec { labels: old.labels.clone(), volume_claims: old.volume_claims.clone(), ..self.spec.clone() };
        self.key != old.key
            && (self.volume_claims == old.volume_claims || !owner.recreates_late())
            && alike() == old.spec
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }
}

impl Deref for Shape {
    type Target = Spec;

    fn deref(&self) -> &Spec {
        &self.spec
    }
}

/// Names a shape in stored reservations, so every replica must compute the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShapeKey(u64);

impl Spec {
    /// The same with one more requirement of its node's labels.
    pub fn requiring(self, key: &str, requirement: Requirement) -> Self {
        self.requiring_any(&[NodeTerm { labels: Requirements::from_iter([(key, requirement)]), name: None }])
    }

    /// The same for a node that also matches one of these terms, if there are any.
    pub fn requiring_any(self, terms: &[NodeTerm]) -> Self {
        let both = |(own, other): (&NodeTerm, &NodeTerm)| NodeTerm {
            labels: own.labels.and(&other.labels),
            name: chain(&own.name, &other.name).cloned().reduce(|a, b| a.intersect(&b)),
        };
        let node_terms = match (self.node_terms.as_slice(), terms) {
            (only, []) | ([], only) => only.to_vec(),
            (own, other) => iproduct!(own, other).map(both).collect(),
        };
        Self { node_terms, ..self }
    }

    /// The labels by which the pod's place depends on other pods. Anti-affinity by hostname is left out, since any node
    /// without such a pod meets it.
    pub fn topology_keys(&self) -> BTreeSet<&Name> {
        let preferred = chain(&self.preferred_affinity, &self.preferred_anti_affinity).map(|weighted| &weighted.term);
        let apart = self.anti_affinity.iter().filter(|term| term.topology_key != super::keys::HOSTNAME);
        let terms = chain!(&self.affinity, apart, preferred).map(|term| &term.topology_key);
        self.spread.iter().map(|spread| &spread.topology_key).chain(terms).collect()
    }
}

impl ShapeKey {
    /// Change this whenever [`Spec`] serializes differently. Reservations of another version are ignored.
    const VERSION: &str = "v1-";
}

impl fmt::Display for ShapeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:016x}", Self::VERSION, self.0)
    }
}

impl FromStr for ShapeKey {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        text.strip_prefix(Self::VERSION).and_then(|hex| u64::from_str_radix(hex, 16).ok()).map(Self).ok_or(())
    }
}
