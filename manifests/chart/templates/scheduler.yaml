{{- define "tenon.sh/schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: tenon-scheduler
# Tenon sends pods here only while this Lease is held.
leaderElection: {leaderElect: true, resourceName: tenon-scheduler, resourceNamespace: {{ .Release.Namespace | quote }}}
percentageOfNodesToScore: 100
extenders:
  - urlPrefix: https://{{ include "tenon.sh/host" . }}
    filterVerb: select
    preemptVerb: preempt
    nodeCacheCapable: true
    ignorable: true
    httpTimeout: 1s
    enableHTTPS: true
    tlsConfig:
      caFile: /tls/ca.crt
      {{- if .Values.tls.clientCertificates }}
      certFile: /tls/client.crt
      keyFile: /tls/client.key
      {{- end }}
{{- end }}

{{- if and .Values.scheduler.enabled (not .Values.observe) }}
{{- /* The image has no tag for a version such as v1.33 or v1.33.2-eks-4096722. */}}
{{- $cluster := semver .Capabilities.KubeVersion.Version }}
{{- $version := .Values.scheduler.image.tag | default (printf "v%d.%d.%d" $cluster.Major $cluster.Minor $cluster.Patch) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenon-scheduler
  namespace: {{ .Release.Namespace | quote }}
  {{- include "tenon.sh/labels" (list .) }}
data:
  config.yaml: |
    {{- include "tenon.sh/schedulerConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenon-scheduler
  namespace: {{ .Release.Namespace | quote }}
  {{- include "tenon.sh/labels" (list . (include "tenon.sh/selector" "scheduler" | fromYaml)) }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  selector:
    matchLabels: {{- include "tenon.sh/selector" "scheduler" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tenon.sh/mergedLabels" (list . (include "tenon.sh/selector" "scheduler" | fromYaml)) | nindent 8 }}
      annotations:
        checksum/config: {{ include "tenon.sh/schedulerConfig" . | sha256sum }}
    spec:
      serviceAccountName: tenon-scheduler
      # It calls Tenon by the name of the Service, so the values dnsPolicy and hostNetwork do not apply to it.
      dnsPolicy: ClusterFirst
      {{- include "tenon.sh/podSpec" (list . "scheduler") | nindent 6 }}
      containers:
        - name: kube-scheduler
          image: {{ printf "%s:%s" .Values.scheduler.image.repository $version | quote }}
          # The lookup would need a role in kube-system, and serves only callers with client certificates.
          command: [kube-scheduler, --config=/config/config.yaml, --authentication-skip-lookup]
          livenessProbe:
            httpGet: {scheme: HTTPS, port: 10259, path: /healthz}
            initialDelaySeconds: 10
            timeoutSeconds: 15
          readinessProbe:
            httpGet: {scheme: HTTPS, port: 10259, path: /healthz}
          resources: {{- toYaml .Values.scheduler.resources | nindent 12 }}
          securityContext: {{- include "tenon.sh/containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: tenon-scheduler}
        # Named keys only, so that the scheduler never sees the authority's key or the server's.
        - name: tls
          projected:
            sources:
              - secret:
                  name: {{ include "tenon.sh/secret" . | quote }}
                  items: [{key: ca.crt, path: ca.crt}]
              {{- if and .Values.tls.clientCertificates .Values.tls.existingSecret }}
              - secret:
                  name: {{ required "with tls.existingSecret, the second scheduler needs tls.existingClientSecret" .Values.tls.existingClientSecret | quote }}
                  items: [{key: tls.crt, path: client.crt}, {key: tls.key, path: client.key}]
              {{- else if .Values.tls.clientCertificates }}
              - secret:
                  name: {{ include "tenon.sh/secret" . }}
                  items: [{key: client.crt, path: client.crt}, {key: client.key, path: client.key}]
              {{- end }}
---
{{ include "tenon.sh/disruptionBudget" (list . "tenon-scheduler" "scheduler") }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenon-scheduler
  namespace: {{ .Release.Namespace | quote }}
  {{- include "tenon.sh/labels" (list .) }}
---
{{ include "tenon.sh/binding" (list . "ClusterRole" "system:kube-scheduler" "tenon-scheduler" "tenon-scheduler") }}
---
{{ include "tenon.sh/binding" (list . "ClusterRole" "system:volume-scheduler" "tenon-volume-scheduler" "tenon-scheduler") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenon-scheduler
  namespace: {{ .Release.Namespace | quote }}
  {{- include "tenon.sh/labels" (list .) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tenon-scheduler]
    verbs: [get, update]
---
{{ include "tenon.sh/binding" (list . "Role" "tenon-scheduler" "tenon-scheduler" "tenon-scheduler") }}
{{- end }}
