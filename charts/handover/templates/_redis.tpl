{{/* Refuses what would fail later and less clearly. `helm template` sees no cluster, and so checks nothing. */}}
{{- define "handover.checkRedis" -}}
{{- $name := printf "%s-redis" (include "handover.name" .) -}}
{{- $namespace := .Release.Namespace -}}
{{- $running := lookup "apps/v1" "StatefulSet" $namespace $name -}}
{{- $wasAlone := eq (int (dig "spec" "replicas" .Values.redis.replicas $running)) 1 -}}
{{- range $ordinal := list 1 2 -}}
  {{- if and $wasAlone (lookup "v1" "PersistentVolumeClaim" $namespace (printf "data-%s-%d" $name $ordinal)) -}}
    {{- fail (printf "Redis runs as one pod, and the claim data-%s-%d is left from when it had three. Its old data could replace the newer. Delete it, once you are sure that pod 0 has your data." $name $ordinal) -}}
  {{- end -}}
{{- end -}}
{{- if $running -}}
  {{- if ne $running.spec.podManagementPolicy "Parallel" -}}
    {{- fail (printf "The Redis StatefulSet is that of 0.1.0, and Kubernetes cannot change it in place. Run `kubectl -n %s delete statefulset %s --cascade=orphan`, which leaves Redis running and keeps its data, and upgrade again." $namespace $name) -}}
  {{- end -}}
  {{- if gt (int $running.spec.replicas) (int .Values.redis.replicas) -}}
    {{- range (lookup "v1" "Pod" "" "").items -}}
      {{- if pick (.metadata.labels | default dict) "handover.dev/fleet" "handover.dev/caller-of" -}}
        {{- fail (printf "redis.replicas cannot go down to 1 while fleet pods such as %s/%s exist, since they wait for a replica. Stop the fleets and their gateways first." .metadata.namespace .metadata.name) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- else if and (not .Values.redis.persistence.storageClassName) (lookup "v1" "Namespace" "" "kube-system") -}}
  {{- $hasStorage := lookup "v1" "PersistentVolumeClaim" $namespace (printf "data-%s-%d" $name (sub (int .Values.redis.replicas) 1)) -}}
  {{- $classes := list -}}
  {{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items -}}
    {{- $classes = append $classes .metadata.name -}}
    {{- $marks := pick (.metadata.annotations | default dict) "storageclass.kubernetes.io/is-default-class" "storageclass.beta.kubernetes.io/is-default-class" -}}
    {{- if has "true" (values $marks) }}{{ $hasStorage = true }}{{ end -}}
  {{- end -}}
  {{- if not $hasStorage -}}
    {{- range (lookup "v1" "PersistentVolume" "" "").items -}}
      {{- if not (or .spec.storageClassName .spec.claimRef) }}{{ $hasStorage = true }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- if not $hasStorage -}}
    {{- fail (printf "This cluster has no default StorageClass, so Redis would stay Pending. Set redis.persistence.storageClassName (the cluster has: %s), or use an external Redis. On EKS, also install the EBS CSI driver." (join ", " $classes | default "none")) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
The operator refuses these two writes while fleets use Redis. The first is the hook that starts an uninstall, and fails
it. The second is Helm's note that the release is being uninstalled, after which Helm would refuse every upgrade.
*/}}
{{- define "handover.uninstallWebhooks" -}}
{{- $hook := dict "name" "uninstall" "resource" "configmaps" "operation" "CREATE" "labels" (include "handover.selector" (list . "uninstall") | fromYaml) -}}
{{- $note := dict "name" "release" "resource" "secrets" "operation" "UPDATE" "labels" (dict "owner" "helm" "name" .Release.Name "status" "uninstalling") -}}
{{- range list $hook $note }}
- name: {{ .name }}.handover.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  # An installation whose operator never started has to be removable.
  failurePolicy: Ignore
  timeoutSeconds: 5
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }} }
  objectSelector:
    matchLabels: {{- toYaml .labels | nindent 6 }}
  rules:
    - { apiGroups: [""], apiVersions: [v1], resources: [{{ .resource }}], operations: [{{ .operation }}], scope: Namespaced }
  clientConfig:
    service: { name: {{ include "handover.name" $ }}, namespace: {{ $.Release.Namespace | quote }}, port: 443, path: /uninstall }
{{- end }}
{{- end -}}
