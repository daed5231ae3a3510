"""Splits a file into JSON documents, whether it is JSON, YAML or a dump mixed with logs."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from rebalance.files.reading import MEBIBYTE, Content, as_text
from rebalance.files.yaml_text import parse_yaml

MOST_BYTES = 4096 * MEBIBYTE
MOST_YAML_BYTES = 512 * MEBIBYTE
_MOST_CHECKED_BYTES = 16 * MEBIBYTE

_JSON_START = re.compile(rb'\s*(?:\{\s*(?:["}]|\Z)|\[\s*(?:[{\]]|\Z))')
# Between documents: white space, the byte order mark of a file appended, kubectl's last line.
_GAP = re.compile(rb"(?:\s|\xef\xbb\xbf|Cluster info dumped to .*)*+")
_LOG_START = re.compile(rb"==== START (logs for [^\r\n]*====)")
_FAULT_OFFSET = re.compile(r" \(byte (\d+)\)")
_ADVICE = {
    rb"(?:NAMESPACE +)?NAME +[A-Z]": "it is kubectl's table; add -o json to the command",
    rb"Name: +\S": "it is the output of kubectl describe; use kubectl get -o json",
    rb"k8s\x00": "it is protobuf; ask for JSON",
    rb"(?:[Ee]rror|Warning|The connection|Unable to|No resources|[EWI]\d{4} )": (
        "it starts with a message from kubectl, so save only standard output: {line}"
    ),
}


class Head(msgspec.Struct, rename="camel"):
    """What tells one document from another. A list's items are not decoded yet."""

    api_version: str | None = None
    kind: str | None = None
    metadata: msgspec.Raw = msgspec.Raw(b"null")
    items: list[msgspec.Raw] | msgspec.UnsetType | None = msgspec.UNSET


_decode_head = msgspec.json.Decoder(Head | list[msgspec.Raw]).decode


def head_of(document: Any) -> Head:
    try:
        head = _decode_head(document)
    except msgspec.ValidationError as error:
        raise ValueError(f"not a Kubernetes object or list: {error}") from error
    return Head(kind="List", items=head) if isinstance(head, list) else head


def documents(content: Content) -> Iterator[tuple[Head, Any]]:
    """Each document's head and its JSON. Raises ValueError."""
    view = memoryview(content)
    start = _skip_gap(view, 0)
    if start == len(view):
        raise ValueError("it is empty; did the command that wrote it fail?")
    if _JSON_START.match(view, start):
        # msgspec refuses a bad byte too, but only in a value that is read, and without its line.
        if len(view) < _MOST_CHECKED_BYTES and not _LOG_START.search(view):
            as_text(content)
        return _json_documents(view, start)
    for pattern, advice in _ADVICE.items():
        if re.match(pattern, view[start:]):
            raise ValueError(advice.format(line=_quoted_line(view, start)))
    return _yaml_documents(view)


def _json_documents(view: memoryview, start: int) -> Iterator[tuple[Head, Any]]:
    while start < len(view):
        end = len(view)
        try:
            head = head_of(view[start:])
        except msgspec.DecodeError as error:
            # msgspec reads one document only, but says where the next begins.
            offset = _FAULT_OFFSET.search(str(error))
            end = start + int(offset[1]) - 1 if offset else end
            if "trailing characters" not in str(error):
                cause = _FAULT_OFFSET.sub("", str(error)) if offset else "the JSON is cut off"
                raise ValueError(f"{_position(view, end)}: {cause}") from error
            head = head_of(view[start:end])
        yield head, view[start:end]
        start = _skip_gap(view, end)
        while log := _LOG_START.match(view, start):
            start = _skip_gap(view, _end_of_log(view, log))
        if start < len(view) and not _JSON_START.match(view, start):
            raise ValueError(
                f"{_position(view, start)}: {_quoted_line(view, start)} follows the JSON"
            )


def _yaml_documents(view: memoryview) -> Iterator[tuple[Head, Any]]:
    if len(view) > MOST_YAML_BYTES:
        raise ValueError(f"YAML is limited to {MOST_YAML_BYTES // MEBIBYTE} MiB; use -o json")
    pieces, start = [], 0
    while log := _LOG_START.search(view, start):
        pieces.append(bytes(view[start : log.start()]))
        start = _end_of_log(view, log)
        pieces.append(b"\n" * bytes(view[log.start() : start]).count(b"\n"))
    for document in parse_yaml(as_text(b"".join([*pieces, view[start:]]))):
        if not isinstance(document.value, dict | list):
            shown = f"{document.value!r:.80}"
            raise ValueError(f"line {document.line}: expected JSON or YAML objects, not {shown}")
        encoded = msgspec.json.encode(document.value)
        yield head_of(encoded), encoded


def _end_of_log(view: memoryview, log: re.Match[bytes]) -> int:
    """`kubectl cluster-info dump` streams each container's log, which may be any bytes."""
    end = re.compile(b"==== END " + re.escape(log[1])).search(view, log.end())
    if end is None:
        raise ValueError(f"{_position(view, log.start())}: it is cut off inside a container's log")
    return end.end()


def _quoted_line(view: memoryview, start: int) -> str:
    """The start of a line in quotes, for a message. Any byte but ASCII is shown escaped."""
    return repr(bytes(view[start : start + 200]).splitlines()[0]).removeprefix("b")


def _skip_gap(view: memoryview, start: int) -> int:
    gap = _GAP.match(view, start)
    return gap.end() if gap else start


def _position(view: memoryview, offset: int) -> str:
    starts = range(0, offset, MEBIBYTE)
    lines = sum(bytes(view[at : min(at + MEBIBYTE, offset)]).count(b"\n") for at in starts)
    return f"line {lines + 1}" if lines else f"line 1, byte {offset + 1:,}"
