"""Reads what people save, whatever its compression and encoding. Bytes become text only here."""

import gzip
import json
import mmap
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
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
_FROM_A_BAD_BYTE = re.compile(r"[\udc80-\udcff][^\r\n]*")
_UP_TO_A_COMMENT = re.compile(r"""(?:[^"'#]|"[^"]*"|'[^']*')*+(?<!\S)#""")
_ARCHIVES = {
    b"PK\x03\x04": "zip",
    b"BZh9": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}


def display_name(path: FilePath) -> str:
    return "standard input" if path == STANDARD_STREAM else os.fspath(path)


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Turns what goes wrong inside into an InputError that names this file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{display_name(path)}: {error.strerror or error}") from error
    except RecursionError as error:
        raise InputError(f"{display_name(path)}: it nests too deeply") from error
    except (ValueError, InputError) as error:
        raise InputError(f"{display_name(path)}: {error}") from error


def read_text(path: FilePath, limit: int) -> str:
    """The text of a file or of standard input. Raises OSError or ValueError, for `naming`."""
    return as_text(_unpacked(path, limit))


def read_utf8(path: FilePath, limit: int) -> Content:
    """As `read_text`, for JSON too large to copy: UTF-8 stays mapped, for its parser to check."""
    content = _unpacked(path, limit)
    return content if json.detect_encoding(content[:4]) == "utf-8" else as_text(content).encode()


def read_token(path: str) -> str:
    """A bearer token, without the white space around it. Raises OSError or ValueError."""
    try:
        token = read_text(Path(path), MEBIBYTE).strip()
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if not token.isascii():
        raise ValueError(f"{path}: the token has a character that is not ASCII")
    return token


def as_text(content: Content) -> str:
    """Decodes UTF-8, UTF-16 or UTF-32. A bad byte is a ValueError that gives its place.

    Only a YAML comment may have one, as in stored policies that were saved as Windows-1252.
    """
    try:
        text = str(content, json.detect_encoding(content[:4]), "surrogateescape")
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not valid {error.encoding.upper()} ({error.reason})") from error
    for bad in _FROM_A_BAD_BYTE.finditer(text):
        before = text[text.rfind("\n", 0, bad.start()) + 1 : bad.start()]
        if not _UP_TO_A_COMMENT.match(before):
            line, byte = text.count("\n", 0, bad.start()) + 1, ord(bad[0][0]) & 0xFF
            cause = f"byte {byte:#04x} is not valid UTF-8; save the file as UTF-8"
            raise ValueError(f"line {line}, column {len(before) + 1}: {cause}")
    return _FROM_A_BAD_BYTE.sub("", text)


def _unpacked(path: FilePath, limit: int) -> Content:
    content = _read(path, limit)
    if content[:2] == b"\x1f\x8b":
        content = _gunzip(content, limit)
    start = bytes(content[:512])
    archive = next((name for mark, name in _ARCHIVES.items() if start.startswith(mark)), "")
    if archive or start[257:263] in (b"ustar\0", b"ustar "):
        raise ValueError(f"it is a {archive or 'tar'} archive; unpack it first")
    return content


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
