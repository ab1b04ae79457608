//! The labels and annotations of Cluster API, of the two autoscalers that came before Tenon, and of Tenon's Machines.

pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
pub const MACHINE_FINALIZER: &str = "machine.cluster.x-k8s.io";
pub const CLONED_FROM_NAME: &str = "cluster.x-k8s.io/cloned-from-name";
pub const CLONED_FROM_KIND: &str = "cluster.x-k8s.io/cloned-from-groupkind";
/// These would make a Machine look like a part of a MachineDeployment or of a Cluster's topology.
pub const MEMBERSHIP_LABELS: [&str; 4] = [
    "cluster.x-k8s.io/deployment-name",
    "cluster.x-k8s.io/set-name",
    "topology.cluster.x-k8s.io/owned",
    "topology.cluster.x-k8s.io/deployment-name",
];
/// With these, Cluster API deletes a Machine without draining its node or waiting for its volumes.
pub const SKIP_DRAIN: [&str; 2] =
    ["machine.cluster.x-k8s.io/exclude-node-draining", "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach"];

/// On the MachineDeployments that Karpenter's provider may use.
pub const KARPENTER_MEMBER: &str = "node.cluster.x-k8s.io/karpenter-member";
/// On a MachineDeployment: what one machine costs by the hour.
pub const PRICE: &str = "cluster.x-k8s.io/machine-current-price";
pub const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
/// Starts the annotations that describe a MachineDeployment's nodes to cluster-autoscaler.
pub const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io/";

/// A label on each of Tenon's Machines: the MachineDeployment that was its template. The next five are annotations.
pub const DEPLOYMENT: &str = "tenon.sh/machine-deployment";
pub const CLUSTER: &str = "tenon.sh/cluster";
pub const CLAIM: &str = "tenon.sh/claim";
pub const TOKEN: &str = "tenon.sh/claim-uid";
/// The instance type, the zone and the capacity type, with slashes between them.
pub const OFFERING: &str = "tenon.sh/offering";
pub const REVISION: &str = "tenon.sh/template-revision";
