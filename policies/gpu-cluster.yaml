# Start waiting jobs, and keep nodes free for eight-GPU training.
apiVersion: rebalance/v2
kind: Policy
goals:
  pending: {}
  gpuFragmentation:
    shapes:
      - requests: {nvidia.com/gpu: 8, cpu: 64, memory: 256Gi}
budgets: {total: 40, perNode: 8, perNamespace: 20}
select:
  minAge: 15m          # a model that has just been loaded stays
gpus:
  allowModelChange: false
