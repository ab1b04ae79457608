//! Names that Azure, KAITO or gpu-provisioner fix, and Tenon's tags, which are stored and so must not change.

// A tag's name may not hold a slash.
pub const CLUSTER_TAG: &str = "tenon.sh_cluster";
pub const CLAIM_TAG: &str = "tenon.sh_claim";
pub const TOKEN_TAG: &str = "tenon.sh_claim-uid";
pub const LAUNCHED_AT_TAG: &str = "tenon.sh_launched-at";
/// The name of the AKSNodeClass, and its fingerprint at the launch.
pub const CLASS_TAG: &str = "tenon.sh_class";
pub const CLASS_HASH_TAG: &str = "tenon.sh_class-hash";

pub const AGENT_POOL: &str = "kubernetes.azure.com/agentpool";
/// AKS's own DaemonSets run only on nodes that have this.
pub const CLUSTER: &str = "kubernetes.azure.com/cluster";
pub const MODE: &str = "kubernetes.azure.com/mode";
/// On spot nodes, as a label and as a taint.
pub const SCALE_SET_PRIORITY: &str = "kubernetes.azure.com/scalesetpriority";
pub const DISK_DRIVER: &str = "disk.csi.azure.com";
pub const DISK_ZONE: &str = "topology.disk.csi.azure.com/zone";
/// `spot` or `regular`.
pub const PRIORITY: &str = "kubernetes.azure.com/priority";
pub const ACCELERATOR: &str = "kubernetes.azure.com/accelerator";
pub const OS_SKU: &str = "kubernetes.azure.com/os-sku";
/// `zonal`, or `regional` for a node that is in no availability zone.
pub const PLACEMENT_SCOPE: &str = "karpenter.azure.com/placement-scope";

pub const SKU_NAME: &str = "karpenter.azure.com/sku-name";
pub const SKU_FAMILY: &str = "karpenter.azure.com/sku-family";
pub const SKU_SERIES: &str = "karpenter.azure.com/sku-series";
pub const SKU_PREMIUM_STORAGE: &str = "karpenter.azure.com/sku-storage-premium-capable";
pub const SKU_ACCELERATED_NETWORKING: &str = "karpenter.azure.com/sku-networking-accelerated";
pub const SKU_VERSION: &str = "karpenter.azure.com/sku-version";
pub const SKU_CPU: &str = "karpenter.azure.com/sku-cpu";
pub const SKU_MEMORY: &str = "karpenter.azure.com/sku-memory";
pub const SKU_GPU_COUNT: &str = "karpenter.azure.com/sku-gpu-count";
pub const SKU_GPU_MANUFACTURER: &str = "karpenter.azure.com/sku-gpu-manufacturer";

/// An annotation on claims.
pub const IMAGE_FAMILY: &str = "kaito.sh/node-image-family";
pub const MACHINE_TYPE: &str = "kaito.sh/machine-type";
pub const CREATED_AT: &str = "kaito.sh/creation-timestamp";
/// KAITO puts one of these on each claim.
pub const KAITO_OWNERS: [&str; 2] = ["kaito.sh/workspace", "kaito.sh/ragengine"];
/// What the first releases of gpu-provisioner had for [`MACHINE_TYPE`].
pub const EARLY_MACHINE_TYPE: &str = "gpu-provisioner.sh/machine-type";
