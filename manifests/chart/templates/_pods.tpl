{{/* What the pods of both components share. Takes the root and the component. */}}
{{- define "tenon.sh/podSpec" -}}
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
{{- /* Copies, because each component fills in a selector of its own. */}}
{{- $affinity := mergeOverwrite (include "tenon.sh/defaultAffinity" . | fromYaml) ($values.affinity | default dict | deepCopy) }}
{{- $spread := $values.topologySpreadConstraints | default list | deepCopy }}
{{- $terms := $spread }}
{{- range list $affinity.podAffinity $affinity.podAntiAffinity | compact }}
{{- range .requiredDuringSchedulingIgnoredDuringExecution }}{{ $terms = append $terms . }}{{ end }}
{{- range .preferredDuringSchedulingIgnoredDuringExecution }}{{ $terms = append $terms .podAffinityTerm }}{{ end }}
{{- end }}
{{- $selector := dict "matchLabels" (include "tenon.sh/selector" (last .) | fromYaml) }}
{{- range $terms }}{{ if not (hasKey . "labelSelector") }}{{ $_ := set . "labelSelector" $selector }}{{ end }}{{ end }}
affinity: {{- toYaml $affinity | nindent 2 }}
{{- with $spread }}
topologySpreadConstraints: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "tenon.sh/defaultAffinity" -}}
# Tenon could remove a node that it manages while it runs there.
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
      podAffinityTerm: {topologyKey: kubernetes.io/hostname}
{{- end }}

{{- define "tenon.sh/containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/*
The pods of the cluster's DNS may be waiting for a node that only Tenon can launch, so Tenon uses the node's resolver.
But that knows no Service. So the cluster's DNS is used if a setting may name one: `machines`, `machines.infra` and
`machines-0.machines.infra` all can, and the chart cannot see what envFrom holds.
*/}}
{{- define "tenon.sh/dnsPolicy" -}}
{{- $mayNameService := not (empty .Values.envFrom) }}
{{- range $name, $value := .Values.env }}
{{- $text := toString $value | lower }}
{{- if or (regexMatch "^[a-z0-9]+://" $text) (and $text (regexMatch "^(?i)(https?|all)_proxy$" $name)) }}
{{- $host := regexReplaceAll "^(?:[a-z0-9]+://)?(?:[^/]*@)?([^/:?#]*).*$" $text "${1}" }}
{{- $isAddress := regexMatch "^([0-9.]+|[[].*|localhost)$" $host }}
{{- $isPublic := regexMatch "[.].+[.](com|net|org|[a-z]{2})[.]?$" $host }}
{{- if not (or $isAddress $isPublic) }}{{ $mayNameService = true }}{{ end }}
{{- end }}
{{- end }}
{{- if .Values.dnsPolicy }}{{ .Values.dnsPolicy }}
{{- else if not $mayNameService }}Default
{{- else if .Values.hostNetwork }}ClusterFirstWithHostNet
{{- else }}ClusterFirst
{{- end }}
{{- end }}
