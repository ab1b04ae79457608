{{- $acts := not .Values.observe }}
{{- $ownCertificates := and $acts (not .Values.tls.existingSecret) }}
{{- $account := include "tenon.sh/serviceAccount" . }}
{{- if include "tenon.sh/createsServiceAccount" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "tenon.sh/labels" (list .) }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon
  {{- include "tenon.sh/labels" (list .) }}
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [list, watch]
  # A drain is paced by how many replicas a workload wants.
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, volumeattachments]
    verbs: [list, watch]
  # Tenon stands by while a Karpenter runs.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [provisioners, nodepools, machines, nodeclaims, nodeoverlays]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers, provisioningrequests]
    verbs: [list, watch]
  # A ProvisioningRequest describes its pods with these.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # A gang gets nodes only for its minimum or more.
  - apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  {{- if $acts }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch, delete]
  # A patch wakes a refused pod, sets its deletion cost, or lets its replacement start first. A delete ends a drain at its deadline.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- if include "tenon.sh/binds" . }}
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  {{- end }}
  # What CapacityBuffers refer to.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [karpenter.sh]
    resources: [machines, nodeclaims]
    verbs: [get, create, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [provisioners/status, nodepools/status, machines/status, nodeclaims/status, nodeoverlays/status]
    verbs: [patch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status, provisioningrequests/status]
    verbs: [patch]
  # A Lease outside kube-system and karpenter is Karpenter's only if an account of its namespace may write claims.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [list]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # Some clusters ask this of whoever names an owner that must wait for its dependents.
  - apiGroups: [karpenter.sh]
    resources: [provisioners/finalizers, nodepools/finalizers, machines/finalizers, nodeclaims/finalizers]
    verbs: [update]
  {{- end }}
  {{- if $ownCertificates }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [tenon]
    verbs: [get, patch]
  {{- end }}
  {{- if eq .Values.provider "aws" }}
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses, awsnodetemplates]
    verbs: [list{{ if $acts }}, patch{{ end }}]
  {{- if $acts }}
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses/status, awsnodetemplates/status]
    verbs: [patch]
  {{- end }}
  # Nodes are told the address of the cluster's DNS.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kube-dns]
    verbs: [get]
  # What nodes are told of a cluster that EKS does not manage.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-root-ca.crt]
    verbs: [get]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    resourceNames: [kubernetes]
    verbs: [get]
  {{- end }}
  {{- $classes := dict "aks" (list "karpenter.azure.com" "aksnodeclasses") "cluster-api" (list "karpenter.cluster.x-k8s.io" "clusterapinodeclasses") }}
  {{- with get $classes .Values.provider }}
  - apiGroups: [{{ first . }}]
    resources: [{{ last . }}]
    verbs: [list]
  {{- if $acts }}
  - apiGroups: [{{ first . }}]
    resources: [{{ last . }}/status]
    verbs: [patch]
  {{- end }}
  {{- end }}
---
{{ include "tenon.sh/binding" (list . "ClusterRole" "tenon" "tenon" $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon
  namespace: {{ .Release.Namespace | quote }}
  {{- include "tenon.sh/labels" (list .) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tenon-steering, tenon-scheduler]
    verbs: [list, watch]
  {{- if $acts }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tenon-leader]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tenon-steering]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    # The history has one for each day of a month.
    resourceNames: [tenon-learned{{ range until 31 }}, tenon-history-{{ . }}{{ end }}]
    verbs: [get, create, patch]
  {{- end }}
  {{- if $ownCertificates }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "tenon.sh/secret" . }}]
    verbs: [get, create, patch, update]
  {{- end }}
---
{{ include "tenon.sh/binding" (list . "Role" "tenon" "tenon" $account) }}
