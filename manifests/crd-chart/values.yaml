# Adds the node classes of this provider: aws, aks or cluster-api. The provider http has none.
provider: ""

# Writes every CRD, even over Karpenter's. `helm template` and Argo CD need this, because they give the chart no way to
# see whose CRDs the cluster has.
overwrite: false

# Labels for every object.
additionalLabels: {}
# Annotations for the CRDs.
additionalAnnotations: {}
