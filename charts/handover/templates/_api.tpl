{{/* What a fleet's HTTP API has besides its gateways' pods. Takes (list $ FLEET API_VALUES GATEWAY_METADATA SELECTOR). */}}
{{- define "handover.api" }}
{{- $values := (first .).Values }}
{{- $api := index . 2 }}
{{- $metadata := merge (dict "name" (printf "%s-api" (index . 1))) (index . 3) }}
{{- $selector := last . }}
{{- if not $api.secretName }}
{{- /* An upgrade keeps every key, so it undoes no step of a rotation. */}}
{{- $kept := (lookup "v1" "Secret" $metadata.namespace $metadata.name).data }}
---
apiVersion: v1
kind: Secret
metadata: {{- toYaml $metadata | nindent 2 }}
data: {{- $kept | default (dict "token" (randAlphaNum 43 | b64enc)) | toYaml | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  type: ClusterIP
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - { name: http, port: {{ $api.port }}, targetPort: api, protocol: TCP }
{{- if $values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - { port: 7782, protocol: TCP }
      from: {{- $api.from | default (list (dict "podSelector" dict)) | toYaml | nindent 8 }}
    # A policy shuts every port that it does not name.
    - ports:
        {{- range list 7780 7781 $values.sidecar.ports.mesh $values.sidecar.ports.http }}
        - { port: {{ . }}, protocol: TCP }
        {{- end }}
{{- end }}
{{- end }}
