"""Every kind of file reads the same however it was saved, and a bad byte is never replaced."""

import gzip
import json
from pathlib import Path

import pytest

from rebalance.cluster.client.kubeconfig import resolve
from rebalance.files.reading import read_token
from rebalance.model.errors import InputError
from rebalance.plan.file import read_plan
from rebalance.snapshot import documents
from rebalance.snapshot.manifests import read_manifests
from tests.inputs import read_files, read_policy

NAME = "café"
PLAN = json.loads((Path(__file__).parents[1] / "stored/0.2.0/plan.json").read_text())
JSON_DUMP = '{"kind": "List", "items": [\n{"kind": "Node", "metadata": {"name": "café"}}]}\n'
FILES = {
    "json snapshot": (JSON_DUMP, lambda path: read_files([path]).nodes[0].name),
    "yaml snapshot": (
        "kind: Node\nmetadata: {name: café}\n",
        lambda path: read_files([path]).nodes[0].name,
    ),
    "policy": (
        "select:\n  priorityBelow: café\n",
        lambda path: read_policy(path).select.priority_below,
    ),
    "plan": (
        json.dumps(PLAN | {"context": NAME}, indent=1, ensure_ascii=False),
        lambda path: read_plan(path).context,
    ),
    "manifest": (
        "kind: Pod\nmetadata: {name: café}\nspec: {containers: [{name: a}]}\n",
        lambda path: read_manifests(path)[0].name,
    ),
    "kubeconfig": (
        (
            "clusters: [{name: c, cluster: {server: example.com}}]\n"
            "contexts: [{name: café, context: {cluster: c}}]\ncurrent-context: café\n"
        ),
        lambda path: resolve(path).context,
    ),
}
SAVED = {
    "utf-8": str.encode,
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("kind", FILES)
def test_a_name_survives_every_way_of_saving(path, kind, way):
    text, name_in = FILES[kind]
    path.write_bytes(SAVED[way](text))
    assert name_in(path) == NAME


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("kind", FILES)
def test_a_bad_byte_in_a_name_is_refused_with_its_place(path, kind, mark):
    text, name_in = FILES[kind]
    path.write_bytes(mark + text.encode("cp1252"))
    lines = text.partition("é")[0].split("\n")
    place = f"line {len(lines)}, column {len(lines[-1]) + 1}"
    with pytest.raises(InputError, match=f"file: {place}: byte 0xe9 is not valid UTF-8"):
        name_in(path)


def test_a_plan_of_only_a_mark_and_a_line_end_is_called_empty(path):
    path.write_bytes("\r\n".encode("utf-16"))
    with pytest.raises(InputError, match="file: it is empty"):
        read_plan(path)


def test_in_large_json_a_bad_byte_is_refused_with_its_item(path, monkeypatch):
    monkeypatch.setattr(documents, "_MOST_CHECKED_BYTES", 1)
    path.write_bytes(JSON_DUMP.encode("cp1252"))
    with pytest.raises(InputError, match=r"file: items\[0\]: Node: Invalid UTF-8"):
        read_files([path])


@pytest.mark.parametrize("kind", ["json snapshot", "yaml snapshot"])
def test_a_containers_log_in_a_dump_may_have_any_bytes(path, kind):
    text, name_in = FILES[kind]
    log = b"==== START logs for a ====\n\xff\xe9\n==== END logs for a ====\n"
    path.write_bytes(text.encode() + log)
    assert name_in(path) == NAME


@pytest.mark.parametrize("way", SAVED)
def test_a_token_survives_every_way_of_saving(path, way):
    path.write_bytes(SAVED[way]("abc.def\n"))
    assert read_token(path) == "abc.def"


@pytest.mark.parametrize(("encoding", "cause"), [("cp1252", "byte 0xe9"), ("utf-8", "not ASCII")])
def test_a_token_that_no_header_could_carry_is_refused_and_not_quoted(path, encoding, cause):
    path.write_bytes("s3crét".encode(encoding))
    with pytest.raises(ValueError, match=f"file: .*{cause}") as raised:
        read_token(path)
    assert "s3cr" not in str(raised.value)


@pytest.mark.parametrize("comment", ["# Größe\n{}", "{} # l'été", "{}\r\n  #é\r\n"])
def test_a_policy_with_a_comment_in_another_encoding_still_opens(path, comment):
    path.write_bytes(comment.format("select: {priorityBelow: 'a #b'}").encode("cp1252"))
    assert read_policy(path).select.priority_below == "a #b"


@pytest.mark.parametrize("value", ["'a #é'", '"a #é"', "a#é"])
def test_a_number_sign_in_a_value_begins_no_comment(path, value):
    path.write_bytes(f"select:\n  priorityBelow: {value}\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 2, column \d+: byte 0xe9"):
        read_policy(path)
