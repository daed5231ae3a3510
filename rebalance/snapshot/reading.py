"""Reads a Snapshot from files, folders or standard input."""

import logging
from collections.abc import Iterable
from pathlib import Path

from rebalance.files.reading import STANDARD_STREAM, FilePath, display_name, naming, read_utf8
from rebalance.model.errors import InputError
from rebalance.snapshot.capture import Capture
from rebalance.snapshot.completeness import FULL_DUMP
from rebalance.snapshot.document_loader import DocumentLoader
from rebalance.snapshot.documents import MOST_BYTES, documents
from rebalance.snapshot.strays import Stray, documents_unless_stray

log = logging.getLogger(__name__)

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")


def capture_files(paths: Iterable[FilePath], *, keep: bool = False) -> Capture:
    """Reads our snapshots or any of kubectl's dumps; "-" is standard input. Raises InputError.

    With `keep`, the capture can be saved and redacted.
    """
    paths = list(dict.fromkeys(paths))
    loader = DocumentLoader(keep=keep)
    for path in paths:
        if path == STANDARD_STREAM or not Path(path).is_dir():
            with naming(path):
                for head, document in documents(read_utf8(path, MOST_BYTES)):
                    loader.take(head, document)
        else:
            _take_folder(loader, Path(path))
    capture = loader.capture()
    if capture is None:
        names = ", ".join(map(display_name, paths))
        raise InputError(f"{names}: there are no nodes or pods here; for a dump, run `{FULL_DUMP}`")
    return capture


def _take_folder(loader: DocumentLoader, folder: Path) -> None:
    for file in _files_in(folder):
        try:
            with naming(file):
                content = read_utf8(file, MOST_BYTES)
                for head, document in documents_unless_stray(file.relative_to(folder), content):
                    loader.take(head, document)
        except Stray as why:
            log.warning("%s is passed over, as %s", file, why)


def _files_in(folder: Path) -> list[Path]:
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and not file.is_dir()
    ]
    if not files:
        raise InputError(f"{folder}: the folder has no .json or .yaml file")
    return files
