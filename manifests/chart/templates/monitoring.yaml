{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: tenon
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml .Values.serviceMonitor.labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "tenon.labels" "controller" | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      # Series about pods have a namespace of their own.
      honorLabels: true
      tlsConfig:
        {{- if .Values.observe }}
        # An observer stores no certificate.
        insecureSkipVerify: true
        {{- else }}
        serverName: {{ include "tenon.host" . }}
        ca:
          secret: {name: {{ include "tenon.secret" . | quote }}, key: ca.crt}
        {{- end }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenon-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml .Values.dashboard.labels | nindent 4 }}
data:
  tenon.json: {{ .Files.Get "dashboards/tenon.json" | quote }}
{{- end }}
{{- if and (dig "prometheusRule" "enabled" false .Values.AsMap) (not .Values.observe) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tenon
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml .Values.prometheusRule.labels | nindent 4 }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
