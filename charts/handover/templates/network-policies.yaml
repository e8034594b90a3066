{{- define "handover.fleetPeer" -}}
- namespaceSelector: {}
  podSelector:
    matchExpressions:
      - { key: handover.dev/fleet, operator: Exists }
- namespaceSelector: {}
  podSelector:
    matchExpressions:
      - { key: handover.dev/caller-of, operator: Exists }
{{- end -}}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "handover.metadata" (list . "operator" "") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "handover.selector" (list . "operator") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # No selector can name the API server, and Prometheus may be anywhere.
    - ports:
        - { port: webhooks, protocol: TCP }
        - { port: http, protocol: TCP }
    - ports:
        - { port: 9444, protocol: TCP }
      from: {{- include "handover.fleetPeer" . | nindent 8 }}
{{- if not .Values.redis.external.secretName }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "handover.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "handover.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - { port: 6379, protocol: TCP }
        - { port: 26379, protocol: TCP }
      from:
        {{- include "handover.fleetPeer" . | nindent 8 }}
        - podSelector:
            matchLabels: {{- include "handover.selector" (list . "redis") | nindent 14 }}
        - podSelector:
            matchLabels: {{- include "handover.selector" (list . "operator") | nindent 14 }}
{{- end }}
{{- end }}
