apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hostfleets.handover.dev
spec:
  group: handover.dev
  scope: Namespaced
  names:
    kind: HostFleet
    listKind: HostFleetList
    plural: hostfleets
    singular: hostfleet
    shortNames: [hf]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Serving, type: string, jsonPath: .status.serving }
        - { name: Objects, type: integer, jsonPath: .status.objects }
        - { name: Versions, type: string, jsonPath: .status.versions }
        - { name: Probation, type: string, jsonPath: .status.probation }
        - { name: Status, type: string, jsonPath: .status.reason }
        - { name: Cause, type: string, jsonPath: .status.cause }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Store, type: string, jsonPath: .status.store, priority: 1 }
        - { name: Old-Sidecars, type: integer, jsonPath: .status.oldSidecars.count, priority: 1 }
        - { name: Message, type: string, jsonPath: .status.message, priority: 1 }
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            A HostFleet says how the pods with one handover.dev/fleet label are doing, and holds their settings. It has
            the name of the label's value. The operator makes one for each fleet that has none.
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              description: The fleet's settings. They take effect at once, and restart nothing.
              properties:
                probation:
                  type: object
                  description: How a release that the fleet has not run is tried.
                  properties:
                    share:
                      type: string
                      description: The share of the units that it is tried on, and at least one. 5% when left out.
                      maxLength: 8
                      x-kubernetes-validations: &percentage
                        - rule: self.matches('^(100|[0-9]{1,2}([.][0-9]{1,3})?)%$') && self.matches('[1-9]')
                          message: must be a percentage above 0% and up to 100%, such as 5%
                    duration:
                      type: string
                      description: How long it is tried. With 0s it is only checked. 10s when left out.
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: >-
                            self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self) <= duration('24h')
                          message: must be a duration from 0s to 24h, such as 10s or 1m30s
                    hold:
                      type: boolean
                      description: Keeps it on trial until it fails, or until kubectl handover promote.
                rebalance:
                  type: boolean
                  description: Whether hosts even out their load by themselves. They do when it is left out.
                evictions:
                  type: object
                  description: How evictions are paced.
                  properties:
                    share:
                      type: string
                      description: The share of the hosts that may go at a time, and at least one. 25% when left out.
                      maxLength: 8
                      x-kubernetes-validations: *percentage
            status:
              type: object
              description: How the fleet is doing. Counts of objects and the wording of messages may be a minute old.
              properties:
                observedGeneration: { type: integer, description: The generation of the spec that this status is for. }
                reason:
                  type: string
                  description: >-
                    The worst problem. With none, ReleaseOnTrial, ReleaseHeld, ReleaseNotReady, NoPods or Healthy.
                cause: { type: string, description: "What lies behind the reason, in one word, if that is known." }
                message: { type: string, description: The reason in full. }
                serving: { type: string, description: "Hosts that take objects and all hosts, such as 3/4." }
                objects: { type: integer, description: Objects that are running. }
                versions: { type: string, description: The app versions that serve. }
                probation:
                  { type: string, description: The version and phase of the last release that is not accepted. }
                store: { type: string, description: "Available, Unavailable, Full, or Unknown if no sidecar can tell." }
                oldSidecars:
                  type: object
                  description: The pods whose sidecar has another image than a new pod's would. Restart them to renew it.
                  properties:
                    count: { type: integer, description: How many there are. }
                    pods: { type: array, description: The names of the first ten., items: { type: string } }
                storeWarnings:
                  type: array
                  description: What to know about the store, such as a node that cannot be drained.
                  items:
                    type: object
                    properties:
                      reason: { type: string, description: "NodeNotDrainable, RedisPodNotReady or UserNotCreated." }
                      message: { type: string, description: The cause and the way out. }
                releases:
                  type: array
                  description: One entry for each app version and pod revision, oldest first.
                  items:
                    type: object
                    properties:
                      appVersion: { type: string, description: The app version. }
                      revision: { type: string, description: "The pod revision, or empty for pods of no workload." }
                      phase: { type: string, description: "Accepted, NotReady, OnTrial, Held, Rejected or Refused." }
                      reason: { type: string, description: "Why it is in that phase, in one word." }
                      message: { type: string, description: The reason in full. }
                      hosts: { type: integer, description: Its pods that have registered as hosts. }
                      servingHosts: { type: integer, description: Those that take objects like any other host. }
                      objects: { type: integer, description: Objects on its hosts. }
                problems:
                  type: array
                  description: What keeps objects from running, being saved or being moved, the worst first.
                  items:
                    type: object
                    properties:
                      reason: { type: string, description: The problem in one word. Each has an alert and a runbook. }
                      count: { type: integer, description: "How many units, hosts or releases have it." }
                      message: { type: string, description: "One of them, and the cause." }
                conditions:
                  type: array
                  description: For kubectl wait and Argo CD.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { type: string, description: "Ready, Serving, Progressing or Degraded." }
                      status: { type: string, description: Whether it holds., enum: ["True", "False", Unknown] }
                      reason: { type: string, description: The fleet's reason. }
                      message: { type: string, description: The fleet's message. }
                      observedGeneration: { type: integer, description: The generation of the spec that it is for. }
                      lastTransitionTime: { type: string, format: date-time, description: When the status changed. }
                evictions:
                  type: array
                  description: The evictions that passed last. The operator's replicas count them together.
                  items:
                    type: object
                    required: [podUID, admittedAt]
                    properties:
                      podUID: { type: string, description: The pod's UID. }
                      admittedAt: { type: string, format: date-time, description: When it passed. }
