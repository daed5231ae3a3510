"""Removes what never runs from the virtual environment that runs it. The Dockerfile calls it.

It then imports every module that rebalance names. That fails the build if too much has gone, and
it compiles just the modules that are used, which a container cannot do on its read-only root.
"""

import ast
import importlib
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

UNUSED_PACKAGES = (
    *("pip", "setuptools"),
    # Only the asynchronous Kubernetes client needs these.
    *("aiohttp", "aiohttp-retry", "aiohappyeyeballs", "aiosignal", "attrs", "frozenlist"),
    *("multidict", "propcache", "yarl"),
)
UNUSED_FILES = (
    "**/tests",
    "**/*.pyi",
    # rebalance sends JSON itself, and takes only its connections from this client.
    "kubernetes/aio",
    "kubernetes/client/api/*_api.py",
    "kubernetes/client/models/[!_]*.py",
    *(f"scipy/{name}" for name in ("fftpack", "integrate", "interpolate", "io", "ndimage")),
    *(f"scipy/{name}" for name in ("odr", "signal", "stats")),
    "cel_expr_python/ext",  # the runtime itself has every extension too
)


def imported_modules(package: Path) -> Iterator[str]:
    """The package's own modules, and all that they import, even inside a function."""
    for file in package.rglob("*.py"):
        yield ".".join(file.relative_to(package.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield node.module


def main() -> None:
    packages = Path(sysconfig.get_path("purelib"))
    uninstall = [sys.executable, "-m", "pip", "uninstall", "--quiet", "--yes", *UNUSED_PACKAGES]
    subprocess.run(uninstall, check=True)
    for pattern in UNUSED_FILES:
        for path in list(packages.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name in sorted(set(imported_modules(packages / "rebalance"))):
        importlib.import_module(name.removesuffix(".__init__"))


if __name__ == "__main__":
    main()
