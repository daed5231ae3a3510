# Start waiting jobs, and keep nodes free for eight-GPU training.
apiVersion: rebalance/v1
kind: Policy
goals:
  pending: {}
  gpuFragmentation:
    shapes:
      - requests: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}
budgets: {total: 40, perNode: 8, perNamespace: 20}
protect:
  localStorage: false  # inference servers keep only caches and /dev/shm in an emptyDir
select:
  minAge: 15m          # a model that has just been loaded stays
gpus:
  allowModelChange: false
