{{- /*
Named templates are shared with a parent chart, whose own win. The prefix is not "tenon.", because `helm create tenon`
defines such names too.

`helm upgrade --reuse-values` puts the last release's values in place of values.yaml. So a template that reads a value
that some release lacked must give its default again, as with `dig`.
*/}}

{{/* A cluster has one Tenon, so names are fixed. Its commands find it by these labels. Takes the component. */}}
{{- define "tenon.sh/selector" -}}
app.kubernetes.io/name: tenon
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root and any maps of labels, and adds additionalLabels. Of two labels with one key, the first is kept. */}}
{{- define "tenon.sh/mergedLabels" -}}
{{- $labels := dict }}
{{- range append (rest .) (first .).Values.additionalLabels | reverse }}
{{- range $key, $value := . }}{{ $_ := set $labels $key $value }}{{ end }}
{{- end }}
{{- with $labels }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* The `labels` field of an object's metadata, indented, or nothing. Takes the same as tenon.sh/mergedLabels. */}}
{{- define "tenon.sh/labels" -}}
{{- with include "tenon.sh/mergedLabels" . }}
  labels: {{- nindent 4 . }}
{{- end }}
{{- end }}

{{- define "tenon.sh/createsServiceAccount" -}}
{{ if dig "serviceAccount" "create" true .Values.AsMap }}true{{ end }}
{{- end }}

{{- define "tenon.sh/serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "tenon.sh/createsServiceAccount" . | empty | ternary "default" "tenon") }}
{{- end }}

{{- define "tenon.sh/statusPort" -}}
{{ dig "ports" "status" 8080 .Values.AsMap }}
{{- end }}

{{- define "tenon.sh/host" -}}
tenon.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "tenon.sh/secret" -}}
{{ .Values.tls.existingSecret | default "tenon-tls" }}
{{- end }}

{{/* Empty if binding is turned off. */}}
{{- define "tenon.sh/binds" -}}
{{ if and (not .Values.observe) (dig "binding" "enabled" true .Values.AsMap) }}true{{ end }}
{{- end }}

{{/* Takes the root, the name and the component. */}}
{{- define "tenon.sh/disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ index . 1 }}
  namespace: {{ (first .).Release.Namespace | quote }}
  {{- include "tenon.sh/labels" (list (first .)) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tenon.sh/selector" (last .) | nindent 6 }}
{{- end }}

{{/* Takes the root, the role's kind, the role's name, the binding's name and the ServiceAccount. */}}
{{- define "tenon.sh/binding" -}}
{{- $namespace := (first .).Release.Namespace -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}Binding
metadata:
  name: {{ index . 3 }}
  {{- if eq (index . 1) "Role" }}
  namespace: {{ $namespace | quote }}
  {{- end }}
  {{- include "tenon.sh/labels" (list (first .)) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ last . | quote }}, namespace: {{ $namespace | quote }}}
{{- end }}
