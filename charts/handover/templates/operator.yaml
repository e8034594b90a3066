{{- include "handover.checkValues" . -}}
{{- $name := include "handover.name" . -}}
{{- $image := include "handover.image" (list . .Values.image) -}}
{{- $external := .Values.redis.external -}}
{{- $sidecar := deepCopy .Values.sidecar -}}
{{- with ternary $external.confirmReplicas (min 1 (sub .Values.redis.replicas 1)) (ne $external.secretName "") -}}
{{- $_ := set $sidecar "env" (append ($sidecar.env | default list) (dict "name" "HANDOVER_CONFIRM_REPLICAS" "value" (toString (int .)))) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "handover.metadata" (list . "operator" "") | nindent 2 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "handover.selector" (list . "operator") | nindent 6 }}
  strategy:
    type: RollingUpdate
    {{- /* On the node's network a second pod needs a node of its own, and there may be none to spare. */}}
    rollingUpdate: {{ ternary "{ maxSurge: 0, maxUnavailable: 1 }" "{ maxSurge: 1, maxUnavailable: 0 }" .Values.operator.hostNetwork }}
  template:
    metadata: {{- include "handover.podMetadata" (list . "operator" .Values.operator) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- if .Values.operator.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "handover.placement" (list . .Values.operator) | nindent 6 }}
      topologySpreadConstraints:
        {{- with .Values.operator.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "handover.selector" (list . "operator") | nindent 14 }}
        {{- end }}
      containers:
        - name: operator
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [operator]
          env:
            - name: HANDOVER_POD_NAME
              valueFrom: { fieldRef: { apiVersion: v1, fieldPath: metadata.name } }
            - name: HANDOVER_POD_IP
              valueFrom: { fieldRef: { apiVersion: v1, fieldPath: status.podIP } }
            - name: HANDOVER_NAMESPACE
              value: {{ .Release.Namespace | quote }}
            - name: HANDOVER_NAME
              value: {{ $name | quote }}
            - name: HANDOVER_WEBHOOK_PORT
              value: "{{ .Values.operator.ports.webhooks }}"
            - name: HANDOVER_HTTP_PORT
              value: "{{ .Values.operator.ports.http }}"
            - name: HANDOVER_SIDECAR
              {{- /* A variable reference in the sidecar's env is for the game's pod to expand, not for this one. */}}
              value: {{ merge (dict "image" $image "imagePullPolicy" .Values.image.pullPolicy) $sidecar | toJson | replace "$" "$$" | quote }}
            - name: HANDOVER_CERTIFICATE_LIFETIME
              value: {{ .Values.certificates.lifetime | quote }}
            - name: HANDOVER_AUTHORITY_ROTATION
              value: {{ .Values.certificates.authorityRotation | quote }}
            - name: HANDOVER_DRAIN_RETENTION
              value: {{ .Values.operator.drainRetention | quote }}
            - name: HANDOVER_LOG_LEVEL
              value: {{ .Values.operator.logLevel | quote }}
            {{- if $external.secretName }}
            - name: HANDOVER_REDIS_SECRET_FOLDER
              value: /var/run/redis
            - name: HANDOVER_REDIS_CREDENTIALS
              value: {{ ternary "per-fleet" "shared" $external.createUsers }}
            {{- else }}
            - name: HANDOVER_REDIS_PODS
              value: {{ .Values.redis.replicas | quote }}
            {{- end }}
          ports:
            - { name: webhooks, containerPort: {{ .Values.operator.ports.webhooks }}, protocol: TCP }
            - { name: enrolment, containerPort: 9444, protocol: TCP }
            - { name: http, containerPort: {{ .Values.operator.ports.http }}, protocol: TCP }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {{- include "handover.containerSecurity" . | nindent 12 }}
          {{- if $external.secretName }}
          volumeMounts:
            - { name: redis, mountPath: /var/run/redis, readOnly: true }
      volumes:
        - name: redis
          secret: { secretName: {{ $external.secretName | quote }} }
          {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "handover.metadata" (list . "operator" "") | nindent 2 }}
spec:
  selector: {{- include "handover.selector" (list . "operator") | nindent 4 }}
  ports:
    - { name: https-webhooks, port: 443, targetPort: webhooks, protocol: TCP }
    - { name: tls-enrolment, port: 9444, targetPort: enrolment, protocol: TCP }
{{- if gt (int .Values.operator.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "handover.metadata" (list . "operator" "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "handover.selector" (list . "operator") | nindent 6 }}
{{- end }}
