{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: tenon
  namespace: {{ .Release.Namespace | quote }}
  {{- include "tenon.sh/labels" (list . .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "tenon.sh/selector" "controller" | nindent 6 }}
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
        serverName: {{ include "tenon.sh/host" . }}
        ca:
          secret: {name: {{ include "tenon.sh/secret" . | quote }}, key: ca.crt}
        {{- end }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenon-dashboard
  namespace: {{ .Release.Namespace | quote }}
  {{- include "tenon.sh/labels" (list . .Values.dashboard.labels) }}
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
  {{- include "tenon.sh/labels" (list . .Values.prometheusRule.labels) }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
