{{/* A cluster has one Tenon, so names are fixed. Its commands find it by these labels. Takes the component. */}}
{{- define "tenon.labels" -}}
app.kubernetes.io/name: tenon
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "tenon.host" -}}
tenon.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "tenon.secret" -}}
{{ .Values.tls.existingSecret | default "tenon-tls" }}
{{- end }}

{{/* Empty if binding is turned off. `helm upgrade --reuse-values` leaves out values that the last release lacked. */}}
{{- define "tenon.binds" -}}
{{ if and (not .Values.observe) (dig "binding" "enabled" true .Values.AsMap) }}true{{ end }}
{{- end }}

{{/* What the pods of both components share. Takes the root and the component. */}}
{{- define "tenon.podSpec" -}}
{{- $values := (first .).Values -}}
priorityClassName: {{ $values.priorityClassName | default "tenon" | quote }}
{{- with $values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {{- toYaml $values.nodeSelector | nindent 2 }}
tolerations: {{- toYaml $values.tolerations | nindent 2 }}
affinity:
  # On a node of its own, Tenon could remove the ground under its feet.
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: karpenter.sh/nodepool, operator: DoesNotExist}
            - {key: karpenter.sh/provisioner-name, operator: DoesNotExist}
            - {key: karpenter.sh/registered, operator: DoesNotExist}
  # Only preferred, so that a cluster of one node works.
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- include "tenon.labels" (last .) | nindent 14 }}
{{- end }}

{{- define "tenon.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes the root, the name and the component. */}}
{{- define "tenon.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ index . 1 }}
  namespace: {{ (first .).Release.Namespace | quote }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tenon.labels" (last .) | nindent 6 }}
{{- end }}

{{/* Takes the root, the role's kind, the role's name, the binding's name and the ServiceAccount. */}}
{{- define "tenon.binding" -}}
{{- $namespace := (first .).Release.Namespace -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}Binding
metadata:
  name: {{ index . 3 }}
  {{- if eq (index . 1) "Role" }}
  namespace: {{ $namespace | quote }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ last . }}, namespace: {{ $namespace | quote }}}
{{- end }}
