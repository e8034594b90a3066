{{/* Merged, since a key that is written twice is not valid YAML. Takes (list $ NAME_SUFFIX DEFAULT_LABELS). */}}
{{- define "handover.monitoringMetadata" -}}
{{- $metadata := include "handover.metadata" (list (first .) "monitoring" (index . 1)) | fromYaml -}}
{{- mergeOverwrite $metadata (dict "labels" (last .)) (dict "labels" ((first .).Values.monitoring.labels | default dict)) | toYaml -}}
{{- end -}}
{{- if .Values.monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "handover.monitoringMetadata" (list . "" dict) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "handover.selector" (list . "operator") | nindent 6 }}
  podMetricsEndpoints:
    - port: http
{{- range $suffix, $label := dict "-sidecars" "fleet" "-callers" "caller-of" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "handover.monitoringMetadata" (list $ $suffix dict) | nindent 2 }}
spec:
  namespaceSelector: { any: true }
  selector:
    matchExpressions:
      - { key: handover.dev/{{ $label }}, operator: Exists }
  podMetricsEndpoints:
    {{- range list "handover-http" "gateway-http" }}
    - port: {{ . }}
      interval: 15s
      relabelings:
        - { action: replace, sourceLabels: [__meta_kubernetes_pod_label_handover_dev_{{ replace "-" "_" $label }}], targetLabel: fleet }
    {{- end }}
{{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "handover.monitoringMetadata" (list . "" dict) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "handover.monitoringMetadata" (list . "-dashboard" (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  handover.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
