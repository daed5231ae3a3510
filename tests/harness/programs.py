"""Fetches the programs that the tests run from conda-forge, once, into the user's cache."""

import asyncio
import fcntl
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

KUBERNETES_VERSION = os.environ.get("REBALANCE_TEST_KUBERNETES", "1.34.3")

_PACKAGES = {
    "etcd": ("etcd", "3.4.16"),
    "helm": ("kubernetes-helm", "4.2.0"),
    "kind": ("kubernetes-kind", "0.31.0"),
    "kube-apiserver": ("kubernetes-server", KUBERNETES_VERSION),
    "kube-controller-manager": ("kubernetes-server", KUBERNETES_VERSION),
    "kube-scheduler": ("kubernetes-server", KUBERNETES_VERSION),
    "kubectl": ("kubernetes-client", "1.34.3"),
    "prometheus": ("prometheus", "2.34.0"),
}


def program(name, version=None):
    """The path of a program. `version` may be a prefix, such as "1.33"."""
    if name == "etcd" and (own := os.environ.get("REBALANCE_TEST_ETCD")):
        return Path(own)  # conda-forge has only an old one
    package, pinned = _PACKAGES[name]
    version = version or pinned
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rebalance-tests"
    prefix = cache / f"{package}-{version}"
    complete = prefix / ".complete"
    if not complete.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _fetch(f"{package}={version}", prefix)
                complete.touch()
    return prefix / "bin" / name


def _fetch(spec, prefix):
    # A child process keeps the installer's native threads out of the test process.
    command = [sys.executable, "-P", __file__, spec, str(prefix)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    if done.returncode:
        raise RuntimeError(
            f"could not fetch {spec} from conda-forge for {sys.platform} {platform.machine()}. "
            "Where it has no build, use --throwaway-kubeconfig (docs/testing.md).\n"
            + done.stderr[-1500:]
        )


async def _install(spec, prefix):
    import rattler

    virtual = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=virtual)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(*sys.argv[1:]))
    os._exit(0)  # the installer's threads can crash an interpreter that is shutting down
