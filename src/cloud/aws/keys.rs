//! The names of labels, resources and tags on AWS.

/// Starts the labels that describe an instance type.
pub const INSTANCE: &str = "karpenter.k8s.aws/instance-";
pub const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
pub const FAMILY: &str = "karpenter.k8s.aws/instance-family";
pub const GENERATION: &str = "karpenter.k8s.aws/instance-generation";
pub const GPU_MANUFACTURER: &str = "karpenter.k8s.aws/instance-gpu-manufacturer";
pub const ACCELERATOR_MANUFACTURER: &str = "karpenter.k8s.aws/instance-accelerator-manufacturer";
pub const NITRO_SANDBOX: &str = "karpenter.k8s.aws/nitro-sandbox";
pub const PLACEMENT_GROUP: &str = "karpenter.k8s.aws/placement-group-id";
pub const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
/// Older volumes are tied to their zone by this label.
pub const EBS_ZONE: &str = "topology.ebs.csi.aws.com/zone";

pub const EBS_DRIVER: &str = "ebs.csi.aws.com";
pub const EFA: &str = "vpc.amazonaws.com/efa";

pub const CLASS_TAG: &str = "karpenter.k8s.aws/ec2nodeclass";
pub const CLAIM_TAG: &str = "karpenter.sh/nodeclaim";
pub const TOKEN_TAG: &str = "tenon.sh/claim-uid";
pub const CLASS_HASH_TAG: &str = "tenon.sh/class-hash";
pub const OPTIONS_HASH_TAG: &str = "tenon.sh/class-options";
pub const CLUSTER_NAME_TAG: &str = "eks:eks-cluster-name";
pub const OWNED: &str = "owned";

pub fn cluster_tag(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}
