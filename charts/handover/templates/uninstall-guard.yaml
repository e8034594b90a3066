{{- if not .Values.redis.external.secretName }}
# Helm creates this before it removes anything, and the operator refuses it while fleets use Redis.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "handover.metadata" (list . "uninstall" "-uninstall") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
