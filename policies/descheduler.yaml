# A policy for kubernetes-sigs/descheduler. rebalance reads it unchanged: see docs/upstream.md.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 30
profiles:
  - name: daily
    pluginConfig:
      - name: DefaultEvictor
        args:
          nodeFit: true
          podProtections:
            extraEnabled: [PodsWithPVC]
      - name: LowNodeUtilization
        args:
          thresholds: {cpu: 25, memory: 25}
          targetThresholds: {cpu: 65, memory: 65}
      - name: RemovePodsViolatingTopologySpreadConstraint
        args:
          constraints: [DoNotSchedule, ScheduleAnyway]
      - name: RemovePodsViolatingNodeTaints
        args:
          namespaces: {exclude: [monitoring]}
    plugins:
      balance:
        enabled: [LowNodeUtilization, RemovePodsViolatingTopologySpreadConstraint]
      deschedule:
        enabled: [RemovePodsViolatingNodeTaints]
