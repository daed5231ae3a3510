# Prometheus rules for the metrics in docs/metrics.md. Each metric is a gauge of the last run.
groups:
  - name: rebalance
    rules:
      # Nobody is paged for a run that a person stopped, or that gave way to another.
      - alert: RebalanceHalted
        expr: rebalance_halted{code!~"stopped|lease_held"} == 1
        labels:
          severity: critical
        annotations:
          summary: A run halted for safety ({{ $labels.code }}).
          description: >-
            A replacement may be down. Read the run's report and resolve the cause. `rebalance status`
            says if runs also wait for `rebalance resume`.
      - alert: RebalanceFencesLeft
        expr: rebalance_unlifted_fences > 0 or rebalance_expired_fences > 0
        labels:
          severity: warning
        annotations:
          summary: A run left {{ $value }} fences behind.
          description: >-
            A run was killed or lost the API server. A fence only makes the scheduler avoid a
            node; `rebalance release` lifts them all.
      # Set this above the longest start of a pod.
      - alert: RebalancePodDetached
        expr: rebalance_detached_pods > 0
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: A surge has left {{ $value }} pods detached from their ReplicaSets.
          description: >-
            Each still serves and uses its resources, and no rollout will replace it.
            `rebalance release` ends the surges.
      # Set this above the CronJob's interval, since the next executing run resumes such a job.
      - alert: RebalanceJobSuspended
        expr: rebalance_suspended_jobs > 0
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: A run has left {{ $value }} jobs suspended.
          description: >-
            They do no work until they are resumed. `rebalance release` resumes each one whose
            old pods have ended.
      - alert: RebalanceMissedLandings
        expr: rebalance_missed_landings > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} replacements landed where the proof said they could not."
          description: >-
            Those evictions were wasted. Compare the policy's `scheduler` key with the
            configuration of the cluster's scheduler.
      - alert: RebalanceEvictionsRefused
        expr: rebalance_evictions{result!~"evicted|undone|detached"} > 0
        for: 3h
        labels:
          severity: warning
        annotations:
          summary: The API server keeps refusing evictions ({{ $labels.result }}).
          description: The run's report names the pods.
      # Set the limit to a few times the CronJob's interval, and above any gap between windows.
      - alert: RebalanceNotSucceeding
        expr: time() - rebalance_last_success_timestamp_seconds{command=~"run|"} > 6 * 3600
        labels:
          severity: warning
        annotations:
          summary: No run has succeeded for {{ $value | humanizeDuration }}.
          description: Runs fail, halt, are paused by `rebalance stop`, or do not start.
      - alert: RebalanceNeverSucceeded
        expr: absent(rebalance_last_success_timestamp_seconds{command=~"run|"})
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: Prometheus knows of no successful run.
          description: No run has succeeded yet, or the metrics do not arrive.
