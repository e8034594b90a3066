{{- range $fleet := .Values.gateway.fleets }}
{{- $gateway := mergeOverwrite (omit $.Values.gateway "fleets" | deepCopy) (omit $fleet "name" "namespace" "ingress") }}
{{- /* With --reuse-values, an upgrade has the defaults of the chart before it, which may lack these. */}}
{{- $hasPlayers := dig "players" true $gateway }}
{{- $api := merge (dict) ($gateway.api | default dict) (dict "port" 80) }}
{{- if and (not $hasPlayers) (or $fleet.ingress (not $api.enabled)) }}
{{- fail (printf "the gateways of %s have players: false, so they need api.enabled and can have no ingress" $fleet.name) }}
{{- end }}
{{- /* Helm 4 cannot apply a variable that is listed twice, and the pod's ports and grace period follow the chart's. */}}
{{- $owned := dict "HANDOVER_ORIGINS" "gateway.origins" "HANDOVER_TRUSTED_PROXIES" "gateway.trustedProxies" "HANDOVER_DRAIN_DELAY" "gateway.drainDelaySeconds" "HANDOVER_LISTEN" "gateway.service.port" "HANDOVER_HTTP" "the port 7781" "HANDOVER_API" "gateway.api.enabled" "HANDOVER_TOKEN_FILE" "gateway.api.secretName" }}
{{- range $gateway.env }}
{{- if hasKey $owned .name }}
{{- fail (printf "gateway.env cannot set %s: use %s" .name (get $owned .name)) }}
{{- end }}
{{- end }}
{{- /* Each is named and selected by its fleet, in that fleet's namespace. */}}
{{- $name := printf "%s-gateway" $fleet.name }}
{{- $selector := merge (dict "handover.dev/caller-of" $fleet.name) (include "handover.selector" (list $ "gateway") | fromYaml) }}
{{- $labels := include "handover.labels" (list $ "gateway") | fromYaml }}
{{- $metadata := dict "name" $name "namespace" ($fleet.namespace | default $.Release.Namespace) "labels" $labels }}
{{- $running := lookup "apps/v1" "Deployment" $metadata.namespace $name }}
{{- if dig "spec" "selector" "matchLabels" "handover.dev/fleet" "" $running }}
{{- fail (printf "The gateways' Deployment is that of 0.1.0, and Kubernetes cannot change it in place. Run `kubectl -n %s delete deployment %s --cascade=orphan`, which leaves them running, and upgrade again." $metadata.namespace $name) }}
{{- end }}
{{- if $api.enabled }}
{{- include "handover.api" (list $ $fleet.name $api $metadata $selector) }}
{{- end }}
{{- $image := include "handover.image" (list $ $.Values.image) }}
{{- /* GKE's Ingress ends a WebSocket after 30 s, and checks health on the players' port, unless it is told otherwise. */}}
{{- $isGke := and $fleet.ingress ($.Capabilities.APIVersions.Has "cloud.google.com/v1/BackendConfig") }}
{{- $serviceAnnotations := deepCopy ($gateway.service.annotations | default dict) }}
{{- if $isGke }}
{{- $_ := merge $serviceAnnotations (dict "cloud.google.com/backend-config" (dict "default" $name | toJson)) }}
---
apiVersion: cloud.google.com/v1
kind: BackendConfig
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  timeoutSec: 86400
  healthCheck: { type: HTTP, port: 7781, requestPath: /readyz }
{{- end }}
---
# Helm would create a bare Deployment before the webhook in admission.yaml, and its first pods would get no sidecar.
apiVersion: v1
kind: List
metadata:
  name: {{ $name }}
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {{- toYaml $metadata | nindent 6 }}
    spec:
      {{- if not $gateway.autoscaled }}
      replicas: {{ $gateway.replicas }}
      {{- end }}
      selector:
        matchLabels: {{- toYaml $selector | nindent 10 }}
      strategy:
        type: RollingUpdate
        rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
      template:
        metadata:
          labels: {{- merge (deepCopy $selector) $gateway.podLabels | toYaml | nindent 12 }}
          {{- /* In an upgrade these pods may be made while the old operator still injects. */}}
          annotations: {{- merge (dict "handover.dev/sidecar-image" $image) ($gateway.podAnnotations | default dict) | toYaml | nindent 12 }}
        spec:
          {{- with $gateway.serviceAccountName }}
          serviceAccountName: {{ . | quote }}
          {{- end }}
          automountServiceAccountToken: false
          {{- include "handover.placement" (list $ $gateway) | nindent 10 }}
          terminationGracePeriodSeconds: {{ add $gateway.drainDelaySeconds 40 }}
          topologySpreadConstraints:
            - maxSkew: 1
              topologyKey: kubernetes.io/hostname
              whenUnsatisfiable: ScheduleAnyway
              labelSelector:
                matchLabels: {{- toYaml $selector | nindent 18 }}
          containers:
            - name: gateway
              image: {{ $image | quote }}
              imagePullPolicy: {{ $.Values.image.pullPolicy }}
              args: [gateway]
              env:
                - { name: HANDOVER_LISTEN, value: {{ ternary ":7780" "127.0.0.1:7780" $hasPlayers | quote }} }
                - { name: HANDOVER_HTTP, value: ":7781" }
                - { name: HANDOVER_ORIGINS, value: {{ join "," $gateway.origins | quote }} }
                - { name: HANDOVER_TRUSTED_PROXIES, value: {{ join "," $gateway.trustedProxies | quote }} }
                - { name: HANDOVER_DRAIN_DELAY, value: "{{ $gateway.drainDelaySeconds }}s" }
                {{- if $api.enabled }}
                - { name: HANDOVER_API, value: ":7782" }
                - { name: HANDOVER_TOKEN_FILE, value: /etc/handover-api }
                {{- end }}
                {{- with $gateway.env }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
              ports:
                {{- if $hasPlayers }}
                - { name: clients, containerPort: 7780, protocol: TCP }
                {{- end }}
                - { name: gateway-http, containerPort: 7781, protocol: TCP }
              {{- if $api.enabled }}
                - { name: api, containerPort: 7782, protocol: TCP }
              # The kubelet keeps a volume up to date, so a token changes with no restart.
              volumeMounts:
                - { name: api-tokens, mountPath: /etc/handover-api, readOnly: true }
              {{- end }}
              lifecycle:
                # The gateway drains on SIGTERM. A hook of its own keeps out the injected one, which is for hosts.
                preStop:
                  httpGet: { path: /livez, port: gateway-http }
              startupProbe:
                httpGet: { path: /livez, port: gateway-http }
                periodSeconds: 1
                timeoutSeconds: 5
                failureThreshold: 120
              readinessProbe:
                httpGet: { path: /readyz, port: gateway-http }
                periodSeconds: 2
                timeoutSeconds: 5
              livenessProbe:
                httpGet: { path: /livez, port: gateway-http }
                timeoutSeconds: 10
              resources: {{- toYaml $gateway.resources | nindent 16 }}
              terminationMessagePolicy: FallbackToLogsOnError
              securityContext: {{- include "handover.containerSecurity" $ | nindent 16 }}
          {{- if $api.enabled }}
          volumes:
            - name: api-tokens
              secret: { secretName: {{ $api.secretName | default (printf "%s-api" $fleet.name) | quote }} }
          {{- end }}
{{- if $hasPlayers }}
---
apiVersion: v1
kind: Service
metadata: {{- merge (dict "annotations" $serviceAnnotations) $metadata | toYaml | nindent 2 }}
spec:
  type: {{ $gateway.service.type }}
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - { name: http, port: {{ $gateway.service.port }}, targetPort: clients, protocol: TCP }
{{- end }}
{{- if or $gateway.autoscaled (gt (int $gateway.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- with $fleet.ingress }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- merge (dict "annotations" (.annotations | default dict)) $metadata | toYaml | nindent 2 }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - hosts: [{{ .host | quote }}]
      secretName: {{ .tlsSecretName | quote }}
  {{- end }}
  rules:
    - host: {{ .host | quote }}
      http:
        paths:
          - path: {{ .path | default "/" | quote }}
            pathType: Prefix
            backend:
              service: { name: {{ $name | quote }}, port: { name: http } }
{{- end }}
{{- end }}
