# Prometheus rules. docs/operations.md has a runbook under each alert's name.
groups:
  - name: handover-fleets
    rules:
      - alert: HandoverStoreUnreachable
        expr: handover_store_reachable == 0 and on (namespace, pod) handover_units > 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot renew its lease, and its objects stand still."
      - alert: HandoverAppHung
        expr: max_over_time(handover_host_state{state="Hung"}[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The event loop of the app in {{ $labels.namespace }}/{{ $labels.pod }} was blocked for seconds."
      - alert: HandoverObjectsRecovered
        expr: sum by (fleet) (increase(handover_operator_recovered_units_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Objects of {{ $labels.fleet }} came back from checkpoints after a crash."
      - alert: HandoverMovesFailing
        expr: sum by (fleet) (increase(handover_operator_failed_moves_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Moves in {{ $labels.fleet }} keep failing."
      - alert: HandoverLongPauses
        expr: histogram_quantile(0.99, sum by (fleet, le) (rate(handover_operator_move_pause_seconds_bucket[10m]))) > 1
        labels: { severity: warning }
        annotations:
          summary: "Moves in {{ $labels.fleet }} pause objects for more than a second."
      - alert: HandoverMailboxesBackedUp
        expr: handover_queued_messages > 4000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has {{ $value }} messages waiting."
      - alert: HandoverCheckpointsSlow
        expr: histogram_quantile(0.99, sum by (namespace, fleet, le) (rate(handover_checkpoint_wait_seconds_bucket[5m]))) > 2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Checkpoints of {{ $labels.namespace }}/{{ $labels.fleet }} wait for Redis, so a crash would lose more."
      - alert: HandoverUnitsStranded
        expr: max by (namespace, fleet) (handover_wakeful_units) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Parked units of {{ $labels.namespace }}/{{ $labels.fleet }} have work waiting, and no host takes them."
      - alert: HandoverHandlersFailing
        expr: >-
          sum by (namespace, fleet, type, version) (rate(handover_handler_errors_total[5m]))
          > 0.05 * sum by (namespace, fleet, type, version) (rate(handover_handler_turns_total[5m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of the turns of {{ $labels.type }} fail in {{ $labels.version }} of {{ $labels.namespace }}/{{ $labels.fleet }}."
  - name: handover-hostfleets
    rules:
      - alert: HandoverFleetStoreUnavailable
        expr: max by (fleet) (handover_operator_fleet_problems{reason="StoreUnavailable"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The hosts of {{ $labels.fleet }} cannot reach Redis."
      - alert: HandoverFleetNoServingHost
        expr: max by (fleet) (handover_operator_fleet_problems{reason="NoServingHost"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No host of {{ $labels.fleet }} takes objects."
      - alert: HandoverFleetStoreFull
        expr: max by (fleet) (handover_operator_fleet_problems{reason="StoreFull"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The Redis of {{ $labels.fleet }} is full."
      - alert: HandoverFleetReleaseRefused
        expr: max by (fleet) (handover_operator_fleet_problems{reason="ReleaseRefused"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "A release of {{ $labels.fleet }} cannot read the fleet's state, and its rollout is halted."
      - alert: HandoverFleetReleaseRejected
        expr: max by (fleet) (handover_operator_fleet_problems{reason="ReleaseRejected"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "A release of {{ $labels.fleet }} failed its trial, and its rollout is halted."
      - alert: HandoverFleetUnreadable
        expr: max by (fleet) (handover_operator_fleet_problems{reason="Unreadable"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.fleet }} has objects that no host can read."
      - alert: HandoverFleetHostHung
        expr: max by (fleet) (handover_operator_fleet_problems{reason="HostHung"}) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The event loop of an app in {{ $labels.fleet }} is blocked."
      - alert: HandoverFleetSetAside
        expr: max by (fleet) (handover_operator_fleet_problems{reason="SetAside"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.fleet }} has objects that are set aside."
      - alert: HandoverFleetUnsaveable
        expr: max by (fleet) (handover_operator_fleet_problems{reason="Unsaveable"}) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.fleet }} has objects whose state cannot be saved."
      - alert: HandoverFleetStuck
        expr: max by (fleet) (handover_operator_fleet_problems{reason="Stuck"}) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.fleet }} has objects that are stuck in a turn."
      - alert: HandoverFleetReleaseNotReady
        expr: max by (fleet) (handover_operator_fleet_problems{reason="ReleaseNotReady"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No pod of a release of {{ $labels.fleet }} becomes ready."
      - alert: HandoverFleetNoAnswer
        expr: max by (fleet) (handover_operator_fleet_problems{reason="NoAnswer"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The operator cannot learn how {{ $labels.fleet }} is doing."
  - name: handover-operator
    rules:
      - alert: HandoverOperatorDown
        expr: absent(handover_operator_leader == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of the operator leads. Running games go on, but new game pods may not start.
      - alert: HandoverTerminationForced
        expr: sum(increase(handover_operator_drains_total{reason="ForceStopped"}[15m])) > 0
        labels: { severity: critical }
        annotations:
          summary: A pod's grace period ended before its objects had left.
      - alert: HandoverDrainBlocked
        expr: max(handover_operator_blocked_drains) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A HostDrain is blocked.
      - alert: HandoverPodWithoutSidecar
        expr: max(handover_operator_pods_without_sidecar) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A pod has the fleet label and no sidecar.
      - alert: HandoverEnrolmentFailing
        expr: sum(increase(handover_operator_enrolments_total{outcome!="issued"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Sidecars are not getting certificates.
