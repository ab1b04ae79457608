{{- $volumes := .Values.volumes }}
{{- $mounts := .Values.volumeMounts }}
{{- $env := dict "TENON_PROVIDER" .Values.provider "TENON_STATUS_LISTEN" "127.0.0.1:8080" "TENON_LOG_FORMAT" "json" }}
{{- if .Values.observe }}
{{- $_ := set $env "TENON_OBSERVE" "true" }}
{{- else if .Values.tls.existingSecret }}
{{- $volumes = append $volumes (dict "name" "tls" "secret" (dict "secretName" .Values.tls.existingSecret)) }}
{{- $mounts = append $mounts (dict "name" "tls" "mountPath" "/tls" "readOnly" true) }}
{{- $env = merge $env (dict "TENON_TLS_CERT" "/tls/tls.crt" "TENON_TLS_KEY" "/tls/tls.key") }}
{{- if .Values.tls.clientCertificates }}{{ $_ := set $env "TENON_CLIENT_CA" "/tls/ca.crt" }}{{ end }}
{{- else }}
{{- $env = merge $env (dict "TENON_TLS_SECRET" (include "tenon.secret" .) "TENON_TLS_HOST" (include "tenon.host" .)) }}
{{- end }}
{{- if not (or .Values.observe .Values.tls.clientCertificates) }}{{ $_ := set $env "TENON_ALLOW_ANONYMOUS" "true" }}{{ end }}
{{- if not (or .Values.observe (include "tenon.binds" .)) }}{{ $_ := set $env "TENON_BINDING" "off" }}{{ end }}
{{- if eq .Values.provider "cluster-api" }}
{{- $_ := set $env "TENON_CLUSTER_API_CLUSTER" (required "clusterAPI.cluster must name the Cluster" .Values.clusterAPI.cluster) }}
{{- with .Values.clusterAPI.kubeconfigSecret }}
{{- $volumes = append $volumes (dict "name" "management" "secret" (dict "secretName" .)) }}
{{- $mounts = append $mounts (dict "name" "management" "mountPath" "/management" "readOnly" true) }}
{{- $_ := set $env "TENON_CLUSTER_API_KUBECONFIG" "/management/value" }}
{{- end }}
{{- end }}
{{- range $name, $value := .Values.env }}{{ $_ := set $env $name $value }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenon
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tenon.labels" "controller" | nindent 4 }}
spec:
  replicas: {{ ternary 1 .Values.replicas .Values.observe }}
  selector:
    matchLabels: {{- include "tenon.labels" "controller" | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tenon.labels" "controller" | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: tenon
      # They would add TENON_* variables.
      enableServiceLinks: false
      {{- include "tenon.podSpec" (list . "controller") | nindent 6 }}
      containers:
        - name: tenon
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args: [serve]
          env:
            # Whichever family of addresses the cluster uses.
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: TENON_LISTEN, value: "$(POD_IP):8443"}
            {{- range $name, $value := $env }}
            {{- /* Helm reads every number as a float, and would print 111122223333 with an exponent. */}}
            - {name: {{ $name | quote }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: 8443}
            # On loopback, so only a port-forward reaches it.
            - {name: status, containerPort: 8080}
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Calls keep coming until every node has heard that the pod is leaving the Service.
            preStop: {sleep: {seconds: 5}}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "tenon.containerSecurity" . | nindent 12 }}
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: tenon
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tenon.labels" "controller" | nindent 4 }}
spec:
  selector: {{- include "tenon.labels" "controller" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
{{ include "tenon.disruptionBudget" (list . "tenon" "controller") }}
{{- if not (or .Values.observe .Values.tls.existingSecret) }}
---
# Tenon fills it. It is here so that it goes with the rest.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tenon.secret" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: tenon
value: 1000000000
description: Without Tenon no node is launched, so it comes before the pods that wait for one.
{{- end }}
