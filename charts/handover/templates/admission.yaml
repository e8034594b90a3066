{{- /* The operator fills in each caBundle. */ -}}
{{- $name := include "handover.name" . -}}
# This has to exist before a gateway's pods do. Helm 3 and 4 both create Lists late, in the order of their files' names.
apiVersion: v1
kind: List
metadata:
  name: {{ $name }}
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata:
      name: {{ $name }}
      labels: {{- include "handover.labels" (list . "operator") | nindent 8 }}
      annotations:
        # Argo CD would otherwise create Deployments first.
        argocd.argoproj.io/sync-wave: "-1"
    webhooks:
      {{- /* Callers have a path of their own, so that an older operator turns them away and does not leave out their sidecars. */}}
      {{- range $path, $label := dict "inject" "fleet" "inject-caller" "caller-of" }}
      - name: {{ $path }}.handover.dev
        admissionReviewVersions: [v1]
        sideEffects: None
        # A labelled pod never starts without its sidecar, and no other pod comes here.
        failurePolicy: Fail
        objectSelector:
          matchExpressions:
            - { key: handover.dev/{{ $label }}, operator: Exists }
        timeoutSeconds: 10
        rules:
          - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced }
        clientConfig:
          service: { name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}, port: 443, path: /{{ $path }} }
      {{- end }}
{{- if or .Values.operator.evictionGuard (not .Values.redis.external.secretName) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "handover.labels" (list . "operator") | nindent 4 }}
webhooks:
  {{- if not .Values.redis.external.secretName }}
  {{- include "handover.uninstallWebhooks" . | nindent 2 }}
  {{- end }}
  {{- if .Values.operator.evictionGuard }}
  - name: eviction.handover.dev
    admissionReviewVersions: [v1]
    # An eviction that passes is noted on the HostFleet.
    sideEffects: NoneOnDryRun
    # An Eviction has no labels, so every pod's comes here, and none may depend on the operator.
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced }
    clientConfig:
      service: { name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, port: 443, path: /eviction }
  {{- end }}
{{- end }}
