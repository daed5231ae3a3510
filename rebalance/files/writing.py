"""Writes a file so that a crash leaves the old one or the new one."""

import gzip
import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rebalance.files.reading import STANDARD_STREAM, FilePath
from rebalance.model.errors import RebalanceError


def write_atomically(path: FilePath, content: str | bytes | Iterable[bytes]) -> None:
    """Compresses if the name ends in .gz; "-" is standard output."""
    if isinstance(content, str):
        content = content.encode()
    chunks = [content] if isinstance(content, bytes) else content
    if path == STANDARD_STREAM:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    try:
        with _replacing(Path(path)) as file:
            if os.fspath(path).endswith(".gz"):
                with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as packed:
                    packed.writelines(chunks)
            else:
                file.writelines(chunks)
    except OSError as error:
        raise RebalanceError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("wb") as stream:
            yield stream
        return
    path = Path(os.path.realpath(path))  # a link stays a link
    # A folder rather than a file, so that the new file gets the mode that the umask gives.
    with tempfile.TemporaryDirectory(prefix=".rebalance-", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(stat.S_IMODE(path.stat().st_mode))
        draft.replace(path)
