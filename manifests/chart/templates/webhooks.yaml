{{- /* Takes the root, the name and the path. Every webhook fails open, and Tenon fills in caBundle. */}}
{{- define "tenon.sh/webhook" -}}
name: {{ index . 1 }}.tenon.sh
clientConfig:
  service: {namespace: {{ (first .).Release.Namespace | quote }}, name: tenon, path: {{ last . }}}
admissionReviewVersions: [v1]
sideEffects: {{ eq (index . 1) "bindings" | ternary "NoneOnDryRun" "None" }}
failurePolicy: Ignore
timeoutSeconds: 2
{{- end }}

{{- /* Leaves out the claims that Tenon plans and every write that keeps the spec and Tenon's switches, so that launches wait for no webhook. */}}
{{- define "tenon.sh/onNewSpecs" -}}
matchConditions:
  - name: new-spec
    expression: "oldObject == null ? !(has(object.metadata.annotations) && 'tenon.sh/candidates' in object.metadata.annotations) : object.?spec != oldObject.?spec || ['tenon.sh/graceful-expiry', 'tenon.sh/terminate-first', 'tenon.sh/eviction-cost', 'tenon.sh/steer-scale-down'].exists(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])"
rules:
  {{- range . }}
  {{- $parts := splitList "/" . }}
  - {apiGroups: [{{ first $parts }}], apiVersions: [{{ index $parts 1 }}], resources: [{{ last $parts }}], operations: [CREATE, UPDATE]}
  {{- end }}
{{- end }}

{{- define "tenon.sh/otherNamespaces" -}}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Release.Namespace | quote }}]}
{{- end }}

{{- define "tenon.sh/webhookMetadata" -}}
metadata:
  name: tenon
  {{- include "tenon.sh/labels" (list .) }}
  annotations:
    # AKS would edit the namespace selectors, and the next upgrade would conflict with that.
    admissions.enforcer/disabled: "true"
    {{- with .Values.webhooks.annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- if not .Values.observe }}
{{- $poolsAndClaims := list "karpenter.sh/v1alpha5/provisioners" "karpenter.sh/v1alpha5/machines" "karpenter.sh/v1/nodepools" "karpenter.sh/v1/nodeclaims" }}
{{- $others := list "karpenter.sh/v1alpha1/nodeoverlays" "autoscaling.x-k8s.io/v1beta1/capacitybuffers" }}
{{- $classes := list "karpenter.k8s.aws/v1/ec2nodeclasses" "karpenter.k8s.aws/v1alpha1/awsnodetemplates" "karpenter.azure.com/v1beta1/aksnodeclasses" "karpenter.cluster.x-k8s.io/v1alpha1/clusterapinodeclasses" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "tenon.sh/webhookMetadata" . }}
webhooks:
  - {{ include "tenon.sh/webhook" (list . "pods" "/mutate") | indent 4 | trim }}
    reinvocationPolicy: IfNeeded
    {{- include "tenon.sh/otherNamespaces" . | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - {{ include "tenon.sh/webhook" (list . "nodes" "/mutate") | indent 4 | trim }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [CREATE]}
  - {{ include "tenon.sh/webhook" (list . "defaults" "/mutate") | indent 4 | trim }}
    {{- include "tenon.sh/onNewSpecs" $poolsAndClaims | nindent 4 }}
  {{- if include "tenon.sh/binds" . }}
  - {{ include "tenon.sh/webhook" (list . "bindings" "/mutate-binding") | indent 4 | trim }}
    {{- include "tenon.sh/otherNamespaces" . | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "tenon.sh/webhookMetadata" . }}
webhooks:
  - {{ include "tenon.sh/webhook" (list . "validation" "/validate") | indent 4 | trim }}
    {{- include "tenon.sh/onNewSpecs" (concat $poolsAndClaims $others $classes) | nindent 4 }}
{{- end }}
