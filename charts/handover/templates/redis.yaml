{{- if not .Values.redis.external.secretName }}
{{- include "handover.checkRedis" . }}
{{- $name := printf "%s-redis" (include "handover.name" .) -}}
{{- $selector := include "handover.selector" (list . "redis") -}}
{{- $script := .Files.Get "files/redis.sh" | replace "\r" "" -}}
{{- $failsOver := gt (int .Values.redis.replicas) 1 -}}
{{- $ordinals := ternary (until 3) list $failsOver -}}
{{- $members := list -}}
{{- range $ordinals -}}
{{- $members = append $members (printf "$(%s_%d_SERVICE_HOST)" ($name | upper | replace "-" "_") .) -}}
{{- end -}}
{{- /* The checksum restarts the pods when the script changes. */ -}}
{{- $annotations := dict "handover.dev/script" (sha256sum $script) -}}
{{- if not $failsOver -}}
{{- $_ := set $annotations "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" -}}
{{- $_ := set $annotations "karpenter.sh/do-not-disrupt" "true" -}}
{{- end -}}
{{- $redis := deepCopy .Values.redis -}}
{{- $_ := set $redis "podAnnotations" (merge ($redis.podAnnotations | default dict) $annotations) -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "handover.metadata" (list . "redis" "-redis") | nindent 2 }}
data:
  redis.sh: | {{- $script | trim | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "handover.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  replicas: {{ $redis.replicas }}
  # A pod is not Ready before there is a primary, and choosing one takes more than one pod.
  podManagementPolicy: Parallel
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata: {{- include "handover.podMetadata" (list . "redis" $redis) | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      {{- /* The links give the pods each other's addresses. A Sentinel stalls when it has to wait for DNS. */}}
      {{- include "handover.placement" (list . $redis) | replace "enableServiceLinks: false" "enableServiceLinks: true" | nindent 6 }}
      {{- /* Only preferences, so that fewer nodes will do, and a pod can always return to its volume. */}}
      {{- if not $redis.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- $selector | nindent 20 }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      {{- with $redis.runAsUser }}
      securityContext: { runAsUser: {{ int64 . }}, runAsGroup: {{ int64 . }}, fsGroup: {{ int64 . }} }
      {{- end }}
      containers:
        - name: redis
          image: {{ include "handover.image" (list . $redis.image) | quote }}
          imagePullPolicy: {{ $redis.image.pullPolicy }}
          workingDir: /data
          command: [sh, /etc/handover/redis.sh, run]
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { apiVersion: v1, fieldPath: metadata.name } }
            - name: MEMORY_LIMIT
              valueFrom: { resourceFieldRef: { resource: limits.memory, divisor: "1" } }
            - { name: PASSWORD_FILE, value: /var/run/redis/password }
            {{- with $members }}
            - { name: MEMBERS, value: {{ join " " . | quote }} }
            {{- end }}
          ports:
            - { name: redis, containerPort: 6379, protocol: TCP }
            {{- if $failsOver }}
            - { name: sentinel, containerPort: 26379, protocol: TCP }
            {{- end }}
          # A pod may wait for its peers for any time, and a restart would not help it.
          startupProbe:
            exec: { command: [sh, /etc/handover/redis.sh, ready] }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 86400
          readinessProbe:
            exec: { command: [sh, /etc/handover/redis.sh, ready] }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 1
          resources: {{- toYaml $redis.resources | nindent 12 }}
          securityContext: {{- include "handover.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: password, mountPath: /var/run/redis, readOnly: true }
            - { name: script, mountPath: /etc/handover, readOnly: true }
      volumes:
        # The operator makes this Secret on its first start.
        - name: password
          secret: { secretName: {{ $name }} }
        - name: script
          configMap: { name: {{ $name }} }
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        volumeMode: Filesystem
        {{- with .Values.redis.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.redis.persistence.size | quote }} }
---
# Leads to the primary, for sidecars that were given no Sentinels and for people. The operator moves the label.
apiVersion: v1
kind: Service
metadata: {{- include "handover.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  selector:
    {{- $selector | nindent 4 }}
    {{- if $failsOver }}
    handover.dev/redis-role: primary
    {{- end }}
  ports:
    - { name: tcp-redis, port: 6379, targetPort: redis, protocol: TCP }
{{- range $ordinals }}
---
# An address that outlives the pod.
apiVersion: v1
kind: Service
metadata: {{- include "handover.metadata" (list $ "redis" (printf "-redis-%d" .)) | nindent 2 }}
spec:
  publishNotReadyAddresses: true
  selector:
    {{- $selector | nindent 4 }}
    statefulset.kubernetes.io/pod-name: {{ $name }}-{{ . }}
  ports:
    - { name: tcp-redis, port: 6379, targetPort: 6379, protocol: TCP }
    - { name: tcp-sentinel, port: 26379, targetPort: 26379, protocol: TCP }
{{- end }}
{{- if $failsOver }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "handover.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  # Not maxUnavailable, which counts by an owner that a pod may lack during an upgrade.
  minAvailable: 2
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
