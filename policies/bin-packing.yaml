# Empty lightly used nodes for an autoscaler to remove, on a scheduler that packs.
apiVersion: rebalance/v2
kind: Policy
goals:
  pending: {}
  packing:
    low: {cpu: 30, memory: 30}
scheduler:  # this must match the configuration that your scheduler runs with
  profiles:
    - schedulerName: default-scheduler
      pluginConfig:
        - name: NodeResourcesFit
          args:
            scoringStrategy:
              type: MostAllocated
              resources: [{name: cpu, weight: 1}, {name: memory, weight: 1}]
