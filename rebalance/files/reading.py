"""Reads what people save, whatever its compression and encoding."""

import gzip
import json
import mmap
import os
import sys
import zlib
from io import BytesIO
from pathlib import Path
from typing import IO, TypeAlias

from rebalance.model.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]
Content: TypeAlias = bytes | bytearray | mmap.mmap

STANDARD_STREAM = "-"
MEBIBYTE = 1024**2
_MOST_COMPRESSION = 400  # dumps shrink up to 100-fold; gzip's own ceiling is 1,032
_MAPPED_FROM = 16 * MEBIBYTE
_ARCHIVES = {
    b"PK\x03\x04": "zip",
    b"BZh9": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}


def display_name(path: FilePath) -> str:
    return "standard input" if path == STANDARD_STREAM else os.fspath(path)


def read_content(path: FilePath, limit: int) -> Content:
    """A file or standard input as UTF-8, whatever its compression and byte order mark."""
    try:
        content = _read(path, limit)
        if content[:2] == b"\x1f\x8b":
            content = _gunzip(content, limit)
        return _as_utf8(content)
    except OSError as error:
        raise InputError(f"{display_name(path)}: {error.strerror or error}") from error
    except ValueError as error:
        raise InputError(f"{display_name(path)}: {error}") from error


def _read(path: FilePath, limit: int) -> Content:
    if path == STANDARD_STREAM:
        if sys.stdin is None or sys.stdin.isatty():
            raise ValueError("nothing is piped in")
        return _drain(sys.stdin.buffer, limit, _too_large(limit))
    with Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise ValueError(_too_large(limit))
        if size >= _MAPPED_FROM:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return _drain(file, limit, _too_large(limit))


def _too_large(limit: int) -> str:
    return f"it is larger than the limit of {limit // MEBIBYTE:,} MiB"


def _drain(stream: IO[bytes] | gzip.GzipFile, limit: int, refusal: str) -> bytearray:
    content = bytearray()
    while chunk := stream.read(MEBIBYTE):
        content += chunk
        if len(content) > limit:
            raise ValueError(refusal)
    return content


def _gunzip(packed: Content, limit: int) -> bytearray:
    plausible = max(64 * MEBIBYTE, len(packed) * _MOST_COMPRESSION)
    refusal = f"unpacked, {_too_large(limit)}"
    if plausible < limit:
        refusal = f"it unpacks to more than {_MOST_COMPRESSION} times its size, which is the limit"
    try:
        return _drain(gzip.GzipFile(fileobj=BytesIO(packed)), min(limit, plausible), refusal)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"its gzip data is cut off or damaged ({error})") from error


def _as_utf8(content: Content) -> Content:
    start = bytes(content[:512])
    archive = next((name for mark, name in _ARCHIVES.items() if start.startswith(mark)), "")
    if archive or start[257:263] in (b"ustar\0", b"ustar "):
        raise ValueError(f"it is a {archive or 'tar'} archive; unpack it first")
    if (encoding := json.detect_encoding(start)) == "utf-8":
        return content  # a large file stays mapped
    try:
        return str(content, encoding).encode()
    except UnicodeError as error:
        raise ValueError(f"it starts as {encoding.upper()}, but is cut off or damaged") from error
