{{- if .Values.monitoring.enabled }}
{{- $metadata := include "slipway.metadata" (list $ "api") | fromYaml | merge (dict "labels" (deepCopy .Values.monitoring.labels)) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "slipway.labels" (list $ "api") | nindent 6 }}
  endpoints:
    - port: http
      scheme: {{ if .Values.config.tls }}https{{ else }}http{{ end }}
      tlsConfig: {{ toJson .Values.monitoring.tlsConfig }}
      authorization:
        credentials: { name: {{ quote .Values.secretName }}, key: {{ quote .Values.monitoring.tokenKey }} }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
