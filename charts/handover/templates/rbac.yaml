{{- $name := include "handover.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "handover.metadata" (list . "operator" "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "handover.labels" (list . "operator") | nindent 4 }}
rules:
  # patch: the deletion cost, and the mark on a cordoned host. delete: an emptied pod, and a StatefulSet's pod of a release given up.
  - { apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete] }
  # whenEmpty: Delete.
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: [""], resources: [nodes], verbs: [list, watch] }
  # The UID, which tells a namespace from an earlier one of its name.
  - { apiGroups: [""], resources: [namespaces], verbs: [get] }
  - { apiGroups: [""], resources: [events], verbs: [create] }
  - { apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [list, watch] }
  - { apiGroups: [handover.dev], resources: [hostdrains], verbs: [list, watch, create, delete] }
  - { apiGroups: [handover.dev], resources: [hostfleets], verbs: [get, list, watch, create, delete] }
  - { apiGroups: [handover.dev], resources: [hostdrains/status, hostfleets/status], verbs: [patch] }
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "handover.labels" (list . "operator") | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "handover.metadata" (list . "operator" "") | nindent 2 }}
rules:
  # RBAC cannot limit `create` to a name.
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-ca], verbs: [get, patch] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-redis], verbs: [get] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "handover.metadata" (list . "operator" "") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
{{- /* Whoever may delete a namespace's pods may drain them, and whoever may see them may see their drains and fleets. */}}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-{{ $role }}
  labels:
    {{- include "handover.labels" (list $ "operator") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - { apiGroups: [handover.dev], resources: [hostdrains, hostfleets], verbs: [{{ $verbs }}] }
{{- end }}
