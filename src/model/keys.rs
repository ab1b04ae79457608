//! Label, taint and resource names that Kubernetes or Karpenter fix.

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ARCH: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const PROVISIONER_NAME: &str = "karpenter.sh/provisioner-name";
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
pub const REGISTERED: &str = "karpenter.sh/registered";
pub const INITIALIZED: &str = "karpenter.sh/initialized";

/// On pods: names a group, within the namespace, that gets capacity for all its pods or for none.
pub const GROUP: &str = "tenon.sh/group";
pub const SCHEDULER_PLUGINS_GROUP: &str = "scheduling.x-k8s.io/pod-group";
/// On the pods of a StatefulSet.
pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
pub const REVISION_HASH: &str = "controller-revision-hash";

pub const ON_DEMAND: &str = "on-demand";
pub const SPOT: &str = "spot";
pub const RESERVED: &str = "reserved";
/// The zone label of a node that is in no availability zone, as Azure writes it.
pub const NO_ZONE: &str = "0";

/// The labels of a node in an EC2 capacity reservation: its ID, its type, and whether it is interruptible.
pub const CAPACITY_RESERVATION: [&str; 3] = [
    "karpenter.k8s.aws/capacity-reservation-id",
    "karpenter.k8s.aws/capacity-reservation-type",
    "karpenter.k8s.aws/capacity-reservation-interruptible",
];
/// On EC2: whether the instance's hardware is shared with other accounts.
pub const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
pub const DEFAULT_TENANCY: &str = "default";
pub const DEDICATED: &str = "dedicated";

/// The reason of the drift condition after an edit of the node class.
pub const CLASS_DRIFT: &str = "NodeClassDrift";

pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";
pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
/// Cluster API lifts this once it has copied a Machine's labels to its node.
pub const CLUSTER_API_UNINITIALIZED_TAINT: &str = "node.cluster.x-k8s.io/uninitialized";
/// The node readiness controller lifts the taints that start with this.
pub const READINESS_TAINTS: &str = "readiness.k8s.io/";
/// Keeps pods off a new node until it has been matched to its claim.
pub const UNREGISTERED_TAINT: &str = "karpenter.sh/unregistered";
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// Keeps pods off a NodePool's node that is about to be removed.
pub const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";
/// Has schedulers prefer other nodes to one that is to run empty.
pub const DELETION_CANDIDATE_TAINT: &str = "tenon.sh/deletion-candidate";

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
/// In a claim's requests this is a disk size for the provider; no node advertises it.
pub const STORAGE: &str = "storage";
/// In a pool's limits and usage this counts nodes.
pub const NODES: &str = "nodes";
/// In the cluster's limits and usage this sums prices.
pub const COST: &str = "cost";

/// Deprecated node labels, each with the label that replaced it.
pub const ALIASES: [(&str, &str); 5] = [
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/os", OS),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
];

/// The current name of a node label.
pub fn canonical(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, current)| current)
}

/// Whether some provider uses this label to describe an instance type. Putting it on a node of another type would not
/// make that node what the label says.
pub fn describes_machine(key: &str) -> bool {
    let (domain, name) = key.split_once('/').unwrap_or_default();
    match domain {
        "cloud.google.com" => ["machine-family", "gke-accelerator"].contains(&name),
        "eks.amazonaws.com" | "kubernetes.azure.com" => name.starts_with("instance-") || name.starts_with("sku-"),
        _ => domain.starts_with("karpenter.") && (name.starts_with("instance-") || name.starts_with("sku-")),
    }
}

/// The kubelet and the cloud's controller write these node labels. They would fight back, and AKS refuses a change.
pub fn is_kept_by_kubernetes(key: &str) -> bool {
    [HOSTNAME, ARCH, OS, ZONE, REGION, INSTANCE_TYPE].contains(&canonical(key))
        || key.starts_with("kubernetes.azure.com/")
}
/// The names that vendors give their accelerators, as in `nvidia.com/gpu`.
pub const ACCELERATORS: [&str; 3] = ["gpu", "neuron", "gaudi"];
