"""A real etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback."""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import trustme

from tests.harness.admin import UNREACHABLE, Admin, ApiError
from tests.harness.programs import program
from tests.harness.waiting import wait_until

# No node life cycle, which would notice that the nodes have no kubelet. tests/kind.yaml agrees.
CONTROLLERS = (
    "deployment,replicaset,replicationcontroller,statefulset,job,disruption,resourcequota,"
    "resourceclaim-controller"
)
# Slow to start, and they would collect what other tests leave dangling on purpose.
SERVING_CONTROLLERS = "garbagecollector,endpointslice"
DISABLED_ADMISSION = "ServiceAccount,TaintNodesByCondition"
# Each process has a stretch of its own, so that parallel workers never pick the same one.
_PORTS = itertools.cycle(10_000 + 100 * (os.getpid() % 220) + n for n in range(100))


def free_port():
    """Below the ephemeral range, where any connection could take it before its server listens."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", next(_PORTS)))
            return probe.getsockname()[1]


def kubeconfig_for(server, ca_file, user, context="test"):
    """A kubeconfig's content. `user` is its credentials, such as {"token": ...}."""
    cluster = {"server": server, "certificate-authority": str(ca_file)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": context,
        "clusters": [{"name": context, "cluster": cluster}],
        "users": [{"name": context, "user": user}],
        "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
    }


def write_loopback_certificate(folder, name):
    """Returns two files: a new authority, and the key and chain that it signed for 127.0.0.1."""
    authority = trustme.CA()
    ca_file, pair_file = folder / f"{name}-ca.pem", folder / f"{name}.pem"
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair_file)
    return ca_file, pair_file


class ControlPlane:
    """A context manager. `version` is that of Kubernetes; `kubeconfig` has every right."""

    is_allowed = True
    environment = {"ETCD_UNSUPPORTED_ARCH": "arm64"}

    def __init__(self, version=None, gates=()):
        self._version = version
        self.gates = ",".join(f"{gate}=true" for gate in gates)
        self._processes = {}
        self.scheduler_config = {}

    def __enter__(self):
        assert self.is_allowed, "a test that starts a control plane must be marked live"
        self.folder = Path(tempfile.mkdtemp(prefix="rebalance-plane-"))
        try:
            self._prepare()
            self._start_etcd()
            self.start_api_server()
            self.start_controllers()
            self.start_scheduler()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._processes)):
            self.stop(name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _prepare(self):
        self._port, self._etcd = free_port(), f"http://127.0.0.1:{free_port()}"
        token, server = secrets.token_hex(16), f"https://127.0.0.1:{self._port}"
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        ca_file, self._pair_file = write_loopback_certificate(self.folder, "apiserver")
        trustme.CA().private_key_pem.write_to_path(self.folder / "signing.pem")
        self.admin = Admin(server, ca_file, token)
        self.kubeconfig = self.folder / "admin.kubeconfig"
        self.kubeconfig.write_text(json.dumps(kubeconfig_for(server, ca_file, {"token": token})))

    def _spawn(self, name, **flags):
        self.stop(name)
        path = program(name, None if name == "etcd" else self._version)
        arguments = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
        with (self.folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                [path, *arguments], stdout=log, stderr=log, env=self.environment
            )

    def stop(self, name):
        """Kill one program, such as "kube-scheduler", if it runs."""
        if process := self._processes.pop(name, None):
            process.kill()
            process.wait()

    def runs(self, name):
        return name in self._processes

    def check_alive(self):
        for name, process in list(self._processes.items()):
            if process.poll() is not None and self._processes.get(name) is process:
                log = (self.folder / f"{name}.log").read_text()
                raise RuntimeError(f"{name} has stopped:\n{log[-2000:]}")

    def _start_etcd(self):
        peer = f"http://127.0.0.1:{free_port()}"
        self._spawn(
            "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=self._etcd,
            advertise_client_urls=self._etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
            unsafe_no_fsync="true",
            quota_backend_bytes=8_000_000_000,
        )

    def start_api_server(self, admission_plugins=""):
        """Start it, killing the one that runs, and wait until it serves."""
        self._spawn(
            "kube-apiserver",
            etcd_servers=self._etcd,
            tls_cert_file=self._pair_file,
            tls_private_key_file=self._pair_file,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self._port,
            endpoint_reconciler_type="none",
            token_auth_file=self.folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_key_file=self.folder / "signing.pem",
            service_account_signing_key_file=self.folder / "signing.pem",
            service_account_issuer="https://127.0.0.1",
            service_cluster_ip_range="10.96.0.0/16",
            disable_admission_plugins=DISABLED_ADMISSION,
            enable_admission_plugins=admission_plugins,
            delete_collection_workers=4,
            feature_gates=self.gates,
            runtime_config="resource.k8s.io/v1alpha3=true" * ("DRADeviceTaints" in self.gates),
        )
        wait_until(self._serves, 180, "the API server")

    def _serves(self):
        self.check_alive()
        try:
            self.admin.call("GET", "/api/v1/namespaces/default/services/kubernetes")
            return self.admin.is_ready()
        except (ApiError, *UNREACHABLE):
            return False

    def start_controllers(self, also=""):
        self._spawn(
            "kube-controller-manager",
            kubeconfig=self.kubeconfig,
            controllers=f"{CONTROLLERS},{also}".rstrip(","),
            secure_port=0,
            leader_elect="false",
            kube_api_qps=500,
            kube_api_burst=1000,
        )

    def start_scheduler(self, config=None):
        """Start it, killing the one that runs. `config` is a KubeSchedulerConfiguration's body."""
        self.scheduler_config = config or {}
        path = self.folder / "scheduler.json"
        fixed = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 500, "burst": 1000},
            "leaderElection": {"leaderElect": False},
        }
        path.write_text(json.dumps(self.scheduler_config | fixed))
        self._spawn("kube-scheduler", config=path, secure_port=0)
