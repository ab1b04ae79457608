# Where machines come from: http, aws, aks or cluster-api.
provider: ""

# For the provider cluster-api.
clusterAPI:
  # The Cluster object of this cluster, as NAMESPACE/NAME.
  cluster: ""
  # The kinds that Tenon may clone from templates, such as VSphereMachine. Write KIND.GROUP for a kind in another group
  # than infrastructure.cluster.x-k8s.io or bootstrap.cluster.x-k8s.io.
  infrastructureKinds: []
  bootstrapKinds: [KubeadmConfig]
  # A Secret whose key `value` is a kubeconfig for the management cluster. If empty, this cluster manages itself.
  kubeconfigSecret: ""

# Variables for `tenon serve`. Each flag has one: --provider-url is TENON_PROVIDER_URL.
env: {}
# For settings that are secret.
envFrom: []

# Runs one replica that may only read, with no webhooks, and reports what Tenon would do and save.
# Beside Karpenter, install with --skip-crds.
observe: false

image:
  # Build it from the Dockerfile, and push it to a registry of yours.
  repository: tenon
  # The chart's appVersion, if empty.
  tag: ""
  # Such as sha256:0123..., which then decides what is pulled, whatever the tag.
  digest: ""
imagePullSecrets: []

# Labels for every object and pod. They go into no selector, so they can be changed later.
additionalLabels: {}

replicas: 2
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 1Gi}
podLabels: {}
podAnnotations: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
# Merged into the chart's own, which keeps the pods off the nodes of pools and prefers a node for each replica. A list
# replaces the chart's list. A pod affinity or anti-affinity term without a labelSelector selects the other replicas.
affinity: {}
# A constraint without a labelSelector selects the other replicas.
topologySpreadConstraints: []
# Empty makes a class of Tenon's own, with the highest priority that users may have.
priorityClassName: ""
# Such as the files of --provider-token-file and --provider-ca-file.
volumes: []
volumeMounts: []

# Empty means Default, the node's resolver, so that Tenon works before the cluster's DNS has a node. But it means the
# cluster's DNS if envFrom is set, or if a URL in env may name a Service.
dnsPolicy: ""
# For clusters whose control plane cannot reach pod addresses. Each replica then needs a node with both ports free.
hostNetwork: false
ports:
  # The webhooks, the extender, the probes and the metrics.
  https: 8443
  # The status page, on loopback. It asks for no credentials, and with hostNetwork any process on the node can read it.
  status: 8080

serviceAccount:
  create: true
  # Empty means tenon or, if the chart creates none, default.
  name: ""
  annotations: {}

tls:
  # Whether the extender serves only callers with a client certificate.
  clientCertificates: true
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager writes. If empty, Tenon keeps its own in tenon-tls.
  existingSecret: ""
  # With existingSecret: one with the second scheduler's tls.crt and tls.key, signed by the same authority.
  existingClientSecret: ""

webhooks:
  # With tls.existingSecret, something else must fill in caBundle, such as cert-manager.io/inject-ca-from.
  annotations: {}

# Where the scheduler calls no extender, Tenon binds pods itself and reviews the scheduler's bindings.
# Turned off, it has neither the right nor the webhook for that.
binding:
  enabled: true

# A second kube-scheduler that calls the extender, for the namespaces labelled tenon.sh/scheduler=true.
scheduler:
  enabled: false
  replicas: 2
  image:
    repository: registry.k8s.io/kube-scheduler
    # The cluster's version, if empty.
    tag: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}

# For the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}

# The alerts in alerts.yaml, for the Prometheus operator.
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap that Grafana's sidecar loads.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
