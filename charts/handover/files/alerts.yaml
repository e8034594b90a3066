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
        expr: sum by (namespace, fleet) (increase(handover_activations_total{cause="crashed"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Objects of {{ $labels.namespace }}/{{ $labels.fleet }} came back from checkpoints after a crash."
      - alert: HandoverMovesFailing
        expr: sum by (namespace, fleet) (increase(handover_moved_units_total{outcome="failed"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Moves in {{ $labels.namespace }}/{{ $labels.fleet }} keep failing."
      - alert: HandoverLongPauses
        expr: histogram_quantile(0.99, sum by (namespace, fleet, le) (rate(handover_move_pause_seconds_bucket[10m]))) > 1
        labels: { severity: warning }
        annotations:
          summary: "Moves in {{ $labels.namespace }}/{{ $labels.fleet }} pause objects for more than a second."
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
