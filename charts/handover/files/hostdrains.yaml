apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hostdrains.handover.dev
spec:
  group: handover.dev
  scope: Namespaced
  names:
    kind: HostDrain
    listKind: HostDrainList
    plural: hostdrains
    singular: hostdrain
    shortNames: [hd]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Phase, type: string, jsonPath: .status.phase }
        - { name: Emptied, type: string, jsonPath: .status.emptied }
        - { name: Moved, type: integer, jsonPath: .status.moved }
        - { name: Parked, type: integer, jsonPath: .status.parked }
        - { name: Left, type: integer, jsonPath: .status.left }
        - { name: Reason, type: string, jsonPath: .status.reason }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, jsonPath: .status.message, priority: 1 }
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            A HostDrain moves the live objects off some handover pods in its namespace. Deleting it cancels it and puts
            the pods back into service. The operator also makes one for each pod that is being deleted.
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              description: >-
                Which pods to empty, and how. The pods are chosen once, by UID. Any edit tries the blocked ones again.
              x-kubernetes-validations:
                - rule: "[has(self.podName), has(self.nodeName), has(self.selector)].exists_one(given, given)"
                  message: give exactly one of podName, nodeName and selector
                - rule: "!has(self.podUID) || has(self.podName)"
                  fieldPath: .podUID
                  message: podUID needs podName
                - rule: "!has(self.mode) || (self.mode == 'RollingUpdate') == has(self.targetVersion)"
                  fieldPath: .targetVersion
                  message: the mode RollingUpdate needs a targetVersion, and PlannedMaintenance takes none
                - rule: >-
                    has(self.podName) == has(oldSelf.podName) && has(self.podUID) == has(oldSelf.podUID) &&
                    has(self.nodeName) == has(oldSelf.nodeName)
                  message: podName, podUID, nodeName and selector cannot change; apply another HostDrain
              properties:
                podName:
                  type: string
                  description: The one pod to empty.
                  maxLength: 253
                  x-kubernetes-validations:
                    - rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                      message: must be the bare name of a pod, such as game-0
                    - rule: self == oldSelf
                      message: cannot change; apply another HostDrain
                podUID:
                  type: string
                  description: With podName, only the pod that has this UID, and never a later one of the same name.
                  minLength: 1
                  maxLength: 36
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: cannot change; apply another HostDrain
                nodeName:
                  type: string
                  description: Empty this namespace's handover pods on that node. The node itself is not cordoned.
                  maxLength: 253
                  x-kubernetes-validations:
                    - rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                      message: must be the bare name of a node, such as node-1
                    - rule: self == oldSelf
                      message: cannot change; apply another HostDrain
                selector:
                  type: object
                  description: Empty this namespace's handover pods that have these labels.
                  x-kubernetes-validations:
                    - rule: >-
                        (has(self.matchLabels) && size(self.matchLabels) > 0) ||
                        (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                      message: an empty selector would match every pod; give matchLabels or matchExpressions
                    - rule: self == oldSelf
                      message: cannot change; apply another HostDrain
                  properties:
                    matchLabels:
                      type: object
                      description: Labels that a pod must all have.
                      maxProperties: 32
                      additionalProperties: { type: string, maxLength: 63, pattern: "^[-\\w.]*$" }
                    matchExpressions:
                      type: array
                      description: Requirements that a pod must all meet.
                      maxItems: 32
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                        properties:
                          key: { type: string, description: The label., maxLength: 317, pattern: "^[-\\w./]+$" }
                          operator:
                            type: string
                            description: How the label relates to the values.
                            enum: [In, NotIn, Exists, DoesNotExist]
                          values:
                            type: array
                            description: For In and NotIn.
                            maxItems: 512
                            items: { type: string, maxLength: 63, pattern: "^[-\\w.]*$" }
                mode:
                  type: string
                  description: >-
                    PlannedMaintenance moves objects to hosts of the same app version, and RollingUpdate to hosts of
                    targetVersion. When left out, it follows from whether targetVersion is given.
                  enum: [PlannedMaintenance, RollingUpdate]
                targetVersion:
                  type: string
                  description: >-
                    The app version to move to, older or newer. A pod's version is its label handover.dev/app-version,
                    or else its revision hash.
                  maxLength: 63
                  x-kubernetes-validations:
                    - rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                      message: must be a label value, such as v2 or 1.4.0
                timeout:
                  type: string
                  description: How long each host may take, waiting for a target included, such as 90s or 1m30s.
                  default: 2m
                  maxLength: 32
                  x-kubernetes-validations:
                    - rule: >-
                        self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') &&
                        duration(self) >= duration('1s') && duration(self) <= duration('24h')
                      message: must be a duration from 1s to 24h, such as 90s or 1m30s
                maxConcurrent:
                  type: integer
                  description: How many hosts are emptied at once.
                  default: 1
                  minimum: 1
                  maximum: 1000
                whenEmpty:
                  type: string
                  description: >-
                    Cordon keeps an emptied pod running, not Ready and with no objects, until this HostDrain is deleted.
                    Delete evicts it. It is out of service by then, so a disruption budget does not hold it back.
                  default: Cordon
                  enum: [Cordon, Delete]
            status:
              type: object
              description: What has moved so far. Counts are of units, which are an Actor, or a Spot with what moves along.
              properties:
                phase:
                  type: string
                  description: >-
                    Running, Completed, or Blocked when it ended with a host that is not empty, parked units that no
                    host can read, or found no host.
                  enum: [Running, Completed, Blocked]
                observedGeneration: { type: integer, description: The generation of the spec that this status is for. }
                reason: { type: string, description: "Why it is blocked or what it waits for, in one word." }
                message: { type: string, description: "The reason in full, with what to do about it." }
                emptied: { type: string, description: "Hosts emptied and hosts chosen, such as 2/3." }
                moved: { type: integer, description: Units that moved to another host. }
                parked: { type: integer, description: Units that wait in the store for the next host. }
                left: { type: integer, description: Units still on the hosts that have been started on. }
                finishedAt: { type: string, format: date-time, description: When it became Completed or Blocked. }
                conditions:
                  type: array
                  description: For kubectl wait. Complete, Blocked, and Finished, which is either of them.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { type: string, description: "Complete, Blocked or Finished." }
                      status: { type: string, description: Whether it holds., enum: ["True", "False"] }
                      reason: { type: string, description: The drain's reason. }
                      message: { type: string, description: The drain's message. }
                      observedGeneration: { type: integer, description: The generation of the spec that it is for. }
                      lastTransitionTime: { type: string, format: date-time, description: When the status changed. }
                hosts:
                  type: array
                  description: One entry for each chosen pod.
                  items:
                    type: object
                    required: [podName, podUID, phase]
                    properties:
                      podName: { type: string, description: "The pod's name, which is also its host id." }
                      podUID: { type: string, description: The pod's UID. }
                      phase:
                        type: string
                        description: >-
                          Pending waits for its turn. Relocating ends as Relocated or Blocked. A pod that is being
                          deleted is Terminating, and then Terminated, Blocked if the grace period ran out, or Gone if
                          it ended without a last report.
                        enum: [Pending, Relocating, Relocated, Blocked, Terminating, Terminated, Gone]
                      moved: { type: integer, description: Units that moved to another host. }
                      parked: { type: integer, description: Units that wait in the store for the next host. }
                      left: { type: integer, description: Units still on this host. }
                      pauseMs:
                        type: object
                        description: How long a moving unit ran no turn, in milliseconds.
                        properties:
                          p50: { type: integer, description: The median. }
                          p99: { type: integer, description: The 99th percentile. }
                          max: { type: integer, description: The longest. }
                      elapsedMs: { type: integer, description: "How long the host has taken, in milliseconds." }
                      targets:
                        type: object
                        description: Units moved, by the pod that took them.
                        additionalProperties: { type: integer }
                      reason:
                        { type: string, description: "Why the host is blocked or what it waits for, in one word." }
                      message: { type: string, description: The reason in full. }
                      remedy: { type: string, description: What to do about it. }
                      attempt:
                        type: object
                        description: How things stood when the host was last started on.
                        properties:
                          startedAt: { type: string, format: date-time, description: The start of its timeout. }
                          generation: { type: integer, description: "Of the spec. After an edit, it is tried again." }
                          restarts:
                            { type: integer, description: "Of its containers. After another, it is emptied again." }
                          movedBefore: { type: integer, description: Units that earlier attempts moved. }
