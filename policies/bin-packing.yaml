# Starts waiting pods, and empties underused nodes so that an autoscaler can remove them.
# It is written for a cluster whose scheduler prefers the fullest node (MostAllocated).
apiVersion: rebalance/v2
kind: Policy
goals:
  pending: {}
  packing:
    low: {cpu: 30, memory: 30}
scheduler:  # This must match the configuration that your scheduler runs with.
  profiles:
    - schedulerName: default-scheduler
      pluginConfig:
        - name: NodeResourcesFit
          args:
            scoringStrategy:
              type: MostAllocated
              resources: [{name: cpu, weight: 1}, {name: memory, weight: 1}]
