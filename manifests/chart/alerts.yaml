# Prometheus reads this file as it is. The chart wraps it in a PrometheusRule if prometheusRule.enabled is set.
groups:
  - name: tenon
    rules:
      - alert: TenonHasNoLeader
        expr: (max(tenon_leader) or vector(0)) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Tenon leads, so no node is launched or removed. Run `tenon doctor`.
      - alert: TenonPodsAreWaiting
        expr: count by (namespace) (karpenter_pods_unbound_time_seconds > 900)
        labels: {severity: warning}
        annotations:
          summary: Pods in {{ $labels.namespace }} have had no node for 15 minutes. Run `tenon status`.
      - alert: TenonDrainIsStuck
        expr: max by (nodepool) (tenon_stalled_drains) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A drain in pool {{ $labels.nodepool }} stands still. Run `tenon explain` on the pool.
      - alert: TenonPoolIsPaused
        expr: max by (nodepool) (tenon_pool_paused) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.nodepool }} launches nothing. Run `tenon explain` on it.
      # The next node seldom fits a limit exactly, so a limit is reached somewhat below it.
      - alert: TenonLimitIsReached
        expr: >-
          max by (nodepool, resource_type) (karpenter_nodepools_usage / (karpenter_nodepools_limit > 0)) >= 0.9
          or max by (resource_type) (tenon_cluster_limit_used_ratio) >= 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nine tenths of a limit on {{ $labels.resource_type }} are in use.
      - alert: TenonSteeringIsLost
        expr: max(tenon_steering_lost) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The scheduler does not follow Tenon's plans, so nodes are packed less tightly. Run `tenon doctor`.
