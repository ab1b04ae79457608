"""The names of labels, annotations and resources that several modules use."""

CAPACITY_TYPE = "karpenter.sh/capacity-type"
GPU = "nvidia.com/gpu"
HOSTNAME = "kubernetes.io/hostname"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
ZONE = "topology.kubernetes.io/zone"

# The label that names a pod's workload.
WORKLOAD = "app"
# The annotation that tells the simulated kubelets after how many seconds a pod succeeds.
RUN_SECONDS = "benchmark/run-seconds"
