# For `promtool test rules`. Every trouble begins in the 10th minute, and the leader goes after the 60th.
rule_files: [../../manifests/chart/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tenon_leader{pod="a"}', values: 1+0x60 stale}
      - {series: 'tenon_leader{pod="b"}', values: 0+0x62 stale}
      - {series: 'karpenter_pods_unbound_time_seconds{namespace="shop", name="web"}', values: _x10 0+60x40 stale}
      - {series: 'tenon_stalled_drains{nodepool="a"}', values: 0+0x9 1+0x40 stale}
      - {series: 'tenon_pool_paused{nodepool="a"}', values: 0+0x9 1+0x40 stale}
      - {series: 'tenon_steering_lost', values: 0+0x9 1+0x40 stale}
      - {series: 'karpenter_nodepools_usage{nodepool="a", resource_type="cpu"}', values: 80+0x9 96+0x40 stale}
      - {series: 'karpenter_nodepools_limit{nodepool="a", resource_type="cpu"}', values: 100+0x50 stale}
      - {series: 'karpenter_nodepools_usage{nodepool="closed", resource_type="cpu"}', values: 4+0x50 stale}
      - {series: 'karpenter_nodepools_limit{nodepool="closed", resource_type="cpu"}', values: 0+0x50 stale}
      - {series: 'tenon_cluster_limit_used_ratio{resource_type="cost"}', values: 0.5+0x9 0.95+0x40 stale}
    promql_expr_test:
      - {eval_time: 19m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
      - eval_time: 27m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TenonPodsAreWaiting"}', value: 1}
          - {labels: '{alertname="TenonPoolIsPaused"}', value: 1}
          - {labels: '{alertname="TenonLimitIsReached"}', value: 2}
          - {labels: '{alertname="TenonSteeringIsLost"}', value: 1}
      - {eval_time: 64m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
    alert_rule_test:
      - eval_time: 41m
        alertname: TenonDrainIsStuck
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: a}
            exp_annotations:
              summary: A drain in pool a stands still. Run `tenon explain` on the pool.
      - eval_time: 70m
        alertname: TenonHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of Tenon leads, so no node is launched or removed. Run `tenon doctor`.
