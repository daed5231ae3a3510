# A kind cluster for `make test THROWAWAY_KUBECONFIG=...`. docs/testing.md has the commands.
# The tests bring their own nodes, which have no kubelet, so this turns off whatever would notice.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: rebalance-tests
networking:
  disableDefaultCNI: true
  kubeProxyMode: none
nodes:
  - role: control-plane
    image: kindest/node:v1.34.3
    kubeadmConfigPatches:
      - |
        kind: ClusterConfiguration
        apiServer:
          extraArgs:
            disable-admission-plugins: ServiceAccount,TaintNodesByCondition
        controllerManager:
          extraArgs:
            controllers: deployment,replicaset,replicationcontroller,statefulset,job,disruption,resourcequota,resourceclaim-controller
            kube-api-qps: "500"
            kube-api-burst: "1000"
