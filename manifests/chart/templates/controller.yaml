{{- $volumes := .Values.volumes }}
{{- $mounts := .Values.volumeMounts }}
{{- $httpsPort := dig "ports" "https" 8443 .Values.AsMap }}
{{- $statusPort := include "tenon.sh/statusPort" . }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- $env := dict "TENON_PROVIDER" .Values.provider "TENON_STATUS_LISTEN" (print "127.0.0.1:" $statusPort) "TENON_LOG_FORMAT" "json" }}
{{- if .Values.observe }}
{{- $_ := set $env "TENON_OBSERVE" "true" }}
{{- else if .Values.tls.existingSecret }}
{{- $volumes = append $volumes (dict "name" "tls" "secret" (dict "secretName" .Values.tls.existingSecret)) }}
{{- $mounts = append $mounts (dict "name" "tls" "mountPath" "/tls" "readOnly" true) }}
{{- $env = merge $env (dict "TENON_TLS_CERT" "/tls/tls.crt" "TENON_TLS_KEY" "/tls/tls.key") }}
{{- if .Values.tls.clientCertificates }}{{ $_ := set $env "TENON_CLIENT_CA" "/tls/ca.crt" }}{{ end }}
{{- else }}
{{- $env = merge $env (dict "TENON_TLS_SECRET" (include "tenon.sh/secret" .) "TENON_TLS_HOST" (include "tenon.sh/host" .)) }}
{{- end }}
{{- if not (or .Values.observe .Values.tls.clientCertificates) }}{{ $_ := set $env "TENON_ALLOW_ANONYMOUS" "true" }}{{ end }}
{{- if not (or .Values.observe (include "tenon.sh/binds" .)) }}{{ $_ := set $env "TENON_BINDING" "off" }}{{ end }}
{{- if eq .Values.provider "cluster-api" }}
{{- $_ := set $env "TENON_CLUSTER_API_CLUSTER" (required "clusterAPI.cluster must name the Cluster" (.Values.clusterAPI).cluster) }}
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
  {{- include "tenon.sh/labels" (list . (include "tenon.sh/selector" "controller" | fromYaml)) }}
spec:
  replicas: {{ ternary 1 .Values.replicas .Values.observe }}
  {{- if .Values.hostNetwork }}
  # A new pod cannot have a node's ports while an old one holds them, and there may be no other node for it.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{- include "tenon.sh/selector" "controller" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tenon.sh/mergedLabels" (list . (include "tenon.sh/selector" "controller" | fromYaml) .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tenon.sh/serviceAccount" . | quote }}
      # A ServiceAccount from elsewhere may turn this off, as Karpenter's does.
      automountServiceAccountToken: true
      dnsPolicy: {{ include "tenon.sh/dnsPolicy" . }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      # They would add TENON_* variables.
      enableServiceLinks: false
      {{- include "tenon.sh/podSpec" (list . "controller") | nindent 6 }}
      containers:
        - name: tenon
          image: {{ list $image .Values.image.digest | compact | join "@" | quote }}
          args: [serve]
          env:
            # Whichever family of addresses the cluster uses.
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: TENON_LISTEN, value: "$(POD_IP):{{ $httpsPort }}"}
            {{- range $name, $value := $env }}
            {{- /* Helm reads every number as a float, and would print 111122223333 with an exponent. */}}
            - {name: {{ $name | quote }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ $httpsPort }}}
            # On loopback, so only a port-forward reaches it or, with hostNetwork, a process on the node.
            - {name: status, containerPort: {{ $statusPort }}}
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
          securityContext: {{- include "tenon.sh/containerSecurity" . | nindent 12 }}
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
  {{- include "tenon.sh/labels" (list . (include "tenon.sh/selector" "controller" | fromYaml)) }}
spec:
  selector: {{- include "tenon.sh/selector" "controller" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
{{ include "tenon.sh/disruptionBudget" (list . "tenon" "controller") }}
{{- if not (or .Values.observe .Values.tls.existingSecret) }}
---
# Tenon fills it. It is here so that it goes with the rest.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tenon.sh/secret" . }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "tenon.sh/labels" (list .) }}
{{- end }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: tenon
  {{- include "tenon.sh/labels" (list .) }}
value: 1000000000
description: Without Tenon no node is launched, so it comes before the pods that wait for one.
{{- end }}
