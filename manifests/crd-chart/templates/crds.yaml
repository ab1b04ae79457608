{{- /* Deleting a CRD deletes its objects, and deleting a claim removes its node. So no tool may ever delete one. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $names := list }}
{{- range (include "tenon.sh/crds" . | fromJson).own }}
{{- $names = append $names .metadata.name }}
{{- $_ := set .metadata "annotations" (merge dict $keep ($.Values.additionalAnnotations | default dict)) }}
{{- if $.Values.additionalLabels }}{{ $_ := set .metadata "labels" $.Values.additionalLabels }}{{ end }}
---
{{ toYaml . }}
{{- end }}

{{- /*
An upgrade deletes what the release no longer holds, unless the stored object has the annotation. Whoever replaces a CRD
with Karpenter's may remove that, so the release records its CRDs, and the next upgrade checks those that it drops.
*/}}
{{- range lookup "v1" "ConfigMap" .Release.Namespace "tenon-crd" | dig "data" "names" "" | splitList "\n" | compact }}
{{- $stored := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" . }}
{{- if and $stored (not (has . $names)) (ne (dig "metadata" "annotations" "helm.sh/resource-policy" "" $stored) "keep") }}
{{- fail (printf "this upgrade would delete the CRD %s and all its objects. First run: kubectl annotate crd %s helm.sh/resource-policy=keep" . .) }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenon-crd
  namespace: {{ .Release.Namespace | quote }}
  {{- with .Values.additionalLabels }}
  labels: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  names: {{ join "\n" $names | quote }}
