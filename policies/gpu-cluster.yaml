# Starts waiting jobs, and frees room for one more training pod of eight GPUs.
apiVersion: rebalance/v2
kind: Policy
goals:
  pending: {}
  gpuFragmentation:
    shapes:
      - requests: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}
budgets: {total: 40, perNode: 8, perNamespace: 20}
select:
  minAge: 15m          # Do not evict a pod that has only just loaded its model.
gpus:
  allowModelChange: false
