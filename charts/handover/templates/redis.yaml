{{- if not .Values.redis.external.secretName }}
{{- $name := printf "%s-redis" (include "handover.name" .) -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "handover.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "handover.selector" (list . "redis") | nindent 6 }}
  template:
    metadata: {{- include "handover.podMetadata" (list . "redis" .Values.redis) | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      {{- include "handover.placement" (list . .Values.redis) | nindent 6 }}
      {{- with .Values.redis.runAsUser }}
      securityContext: { runAsUser: {{ int64 . }}, runAsGroup: {{ int64 . }}, fsGroup: {{ int64 . }} }
      {{- end }}
      containers:
        - name: redis
          image: {{ include "handover.image" (list . .Values.redis.image) | quote }}
          imagePullPolicy: {{ .Values.redis.image.pullPolicy }}
          workingDir: /data
          command:
            - sh
            - -ec
            # The fleets' users stay on the volume, so that a restart needs no operator. The admin is the Secret's.
            - |
              umask 077
              touch users.acl
              sed '/^user default /d' users.acl >users.new
              echo "user default on >$(cat /var/run/redis/password) ~* &* +@all" >>users.new
              mv users.new users.acl
              exec redis-server --dir /data --aclfile /data/users.acl --appendonly yes --save "" --maxmemory-policy noeviction
          ports:
            - { name: redis, containerPort: 6379, protocol: TCP }
          readinessProbe:
            tcpSocket: { port: redis }
            periodSeconds: 1
          resources: {{- toYaml .Values.redis.resources | nindent 12 }}
          securityContext: {{- include "handover.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: password, mountPath: /var/run/redis, readOnly: true }
      volumes:
        # The operator makes this Secret on its first start.
        - name: password
          secret: { secretName: {{ $name }} }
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
apiVersion: v1
kind: Service
metadata: {{- include "handover.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  selector: {{- include "handover.selector" (list . "redis") | nindent 4 }}
  ports:
    - { name: tcp-redis, port: 6379, targetPort: redis, protocol: TCP }
{{- end }}
