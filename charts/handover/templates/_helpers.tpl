{{- define "handover.name" -}}
{{- ternary .Release.Name (printf "%s-handover" .Release.Name) (contains "handover" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "handover.selector" -}}
app.kubernetes.io/name: handover
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "handover.labels" -}}
{{ include "handover.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* The metadata of a namespaced object. Takes (list $ COMPONENT NAME_SUFFIX). */}}
{{- define "handover.metadata" -}}
name: {{ include "handover.name" (first .) }}{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "handover.labels" (initial .) | nindent 2 }}
{{- end -}}

{{/* Takes (list $ IMAGE_VALUES). */}}
{{- define "handover.image" -}}
{{- $image := last . -}}
{{- if $image.digest -}}
{{ $image.repository }}@{{ $image.digest }}
{{- else -}}
{{ $image.repository }}:{{ $image.tag | default (first .).Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/* A pod template's metadata. It holds no version, so that a new chart alone restarts nothing. Takes (list $ COMPONENT VALUES). */}}
{{- define "handover.podMetadata" -}}
labels: {{- merge (include "handover.selector" (initial .) | fromYaml) (last .).podLabels | toYaml | nindent 2 }}
{{- with (last .).podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* Where a pod runs and how it pulls. Takes (list $ VALUES). */}}
{{- define "handover.placement" -}}
enableServiceLinks: false
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key, $value := pick (last .) "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{- toYaml $value | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The restricted Pod Security level, and a read-only root. */}}
{{- define "handover.containerSecurity" -}}
runAsNonRoot: true
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: { drop: [ALL] }
seccompProfile: { type: RuntimeDefault }
{{- end -}}

{{/* A duration such as 1m30s, in seconds. */}}
{{- define "handover.seconds" -}}
{{- toDate "2006-01-02T15:04:05Z07:00" "1970-01-01T00:00:00Z" | mustDateModify . | unixEpoch -}}
{{- end -}}

{{/* What the values schema cannot say. */}}
{{- define "handover.checkValues" -}}
{{- $lifetime := include "handover.seconds" .Values.certificates.lifetime | int64 -}}
{{- if or (lt $lifetime 10) (gt $lifetime 1800000) -}}
{{- fail "certificates.lifetime must be from 10s to 500h" -}}
{{- end -}}
{{- if lt (include "handover.seconds" .Values.certificates.authorityRotation | int64) $lifetime -}}
{{- fail "certificates.authorityRotation must be at least certificates.lifetime" -}}
{{- end -}}
{{- $retention := include "handover.seconds" .Values.operator.drainRetention | int64 -}}
{{- if or (lt $retention 1) (gt $retention 1800000) -}}
{{- fail "operator.drainRetention must be from 1s to 500h" -}}
{{- end -}}
{{- if ne (append (values .Values.operator.ports) 9444 | toStrings | uniq | len) 3 -}}
{{- fail "operator.ports must differ from each other and from 9444, which is enrolment's" -}}
{{- end -}}
{{- if and .Values.operator.hostNetwork (eq (int .Values.operator.ports.webhooks) 10250) -}}
{{- fail "with operator.hostNetwork, 10250 is the kubelet's port: set operator.ports.webhooks to a free one, such as 9443" -}}
{{- end -}}
{{- if and .Values.operator.hostNetwork .Values.networkPolicy.enabled (not .Values.redis.external.secretName) -}}
{{- fail "a NetworkPolicy cannot select an operator with hostNetwork, so it would not reach the bundled Redis: set networkPolicy.enabled=false" -}}
{{- end -}}
{{- if ne (values .Values.sidecar.ports | toStrings | uniq | len) 3 -}}
{{- fail "sidecar.ports must be three different ports" -}}
{{- end -}}
{{- if and .Values.redis.external.confirmReplicas (not .Values.redis.external.secretName) -}}
{{- fail "redis.external.confirmReplicas needs redis.external.secretName, since the chart sets it for the bundled Redis" -}}
{{- end -}}
{{- end -}}
