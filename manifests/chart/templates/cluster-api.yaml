{{- /* Tenon's rights in the management cluster, if that is this one. For another, render this file alone and apply it there. */}}
{{- if and (eq .Values.provider "cluster-api") (not (.Values.clusterAPI).kubeconfigSecret) }}
{{- $acts := not .Values.observe }}
{{- $cluster := splitList "/" (required "clusterAPI.cluster must name the Cluster" (.Values.clusterAPI).cluster) }}
{{- if not .Values.clusterAPI.infrastructureKinds }}
{{- fail "clusterAPI.infrastructureKinds must name a kind, such as VSphereMachine" }}
{{- end }}
{{- $kinds := dict "infrastructure" .Values.clusterAPI.infrastructureKinds "bootstrap" (dig "bootstrapKinds" (list "KubeadmConfig") .Values.clusterAPI) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon-{{ last $cluster }}
  namespace: {{ first $cluster | quote }}
  {{- include "tenon.sh/labels" (list .) }}
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments]
    verbs: [list]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [get, list{{ if $acts }}, watch, create, patch, delete{{ end }}]
  {{- range $role := list "infrastructure" "bootstrap" }}
  {{- range get $kinds $role }}
  {{- $name := splitn "." 2 (lower .) }}
  {{- $group := $name._1 | default (printf "%s.cluster.x-k8s.io" $role) }}
  {{- $kind := trimSuffix "template" $name._0 }}
  - apiGroups: [{{ $group }}]
    resources: [{{ $kind }}templates]
    verbs: [get]
  {{- if $acts }}
  - apiGroups: [{{ $group }}]
    resources: [{{ $kind }}s]
    verbs: [create]
  {{- end }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenon-{{ last $cluster }}
  namespace: {{ first $cluster | quote }}
  {{- include "tenon.sh/labels" (list .) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenon-{{ last $cluster }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "tenon.sh/serviceAccount" . | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
