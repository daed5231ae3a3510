"""A stray file in a folder is passed over, and a damaged part of the dump never is."""

import gzip
import json

import pytest
import yaml

from rebalance.model.errors import InputError
from tests.cli.invoking import rebalance
from tests.harness.objects import Cluster
from tests.inputs import read_files

CLUSTER = Cluster()
CLUSTER.app("web", [CLUSTER.node("a")])
MORE = Cluster()
(POD,) = MORE.app("db", ["a"], kind=None)
JSON = json.dumps(MORE.as_list(), indent=2).encode()
YAML = yaml.safe_dump(MORE.as_list()).encode()

STRAYS = {
    "empty.json": b"",
    "comments.yaml": b"# nothing yet\n",
    "version.json": b'{"clientVersion": {"major": "1"}, "metadata": {"by": "me"}}',
    "values.yaml": b"kind: DaemonSet\nreplicaCount: 2\nimage:\n  tag: v1\n",
    "Chart.yaml": b"apiVersion: v2\nname: shop\nversion: 1.0.0\n",
    "analysis.json": b'[{"name": "disk", "severity": "warn"}]',
    "pods-errors.json": b'["timed out"]',
    "pods/web-0.json": b'I0102 10:00:00.1 1 main.go:1] "started" kind="Pod" caf\xe9\n',
    "app.json": b'{"level": "info", "msg": "up", "kind": "Pod"}\npanic: oh no\n{"level": "in',
    "policy.yaml": b"apiVersion: rebalance/v1\nkind: Policy\n",
    "journal.jsonl": b'{"apiVersion":"rebalance/v1","action":"start"}\n',
}
DAMAGED = {
    "half.json": JSON[: len(JSON) // 2],
    "tail.json": json.dumps(MORE.as_list()).encode()[70:],
    "half.yaml": YAML[: len(YAML) // 2],
    "half.json.gz": gzip.compress(JSON)[:60],
    "zeroed.json": b"x" + b"\0" * 99,
    "warned.json": b"Warning: it is deprecated\n" + JSON,
    "after-a-log.json": b'{"level": "info"}\n' + JSON,
    "kindless.json": json.dumps([POD | {"kind": None}]).encode(),
    "denied.json": b'{"apiVersion": "v1", "kind": "Status", "message": "forbidden"}',
    "pdbs.yaml": b"apiVersion: v1\n",
    "pods.json": b"",
    "pods/shop.json": b"",
    "shop-pods.json": b"Error from server (Forbidden): pods is forbidden\n",
}


def bundle(folder, files):
    (folder / "pods").mkdir()
    CLUSTER.write(folder / "dump.json")
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def test_each_stray_is_named_on_stderr_and_the_rest_is_read(tmp_path):
    done = rebalance("snapshot", "--snapshot", bundle(tmp_path, STRAYS), "--out", "-").expect(0)
    pods = [each for each in done.json()["items"] if each["kind"] == "Pod"]
    assert [(each["metadata"]["name"], each["spec"]["nodeName"]) for each in pods] == [
        ("web-0", "a")
    ]
    assert [name for name in STRAYS if f"{tmp_path / name} is passed over" not in done.stderr] == []
    assert "empty.json is passed over, as it is empty" in done.stderr


@pytest.mark.parametrize("name", STRAYS)
def test_a_stray_that_is_given_by_name_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read_files([bundle(tmp_path, STRAYS) / name])


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_part_of_the_dump_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: "):
        read_files([bundle(tmp_path, {name: DAMAGED[name]})])


@pytest.mark.parametrize("whole", [JSON, YAML], ids=["json", "yaml"])
def test_a_list_that_is_cut_anywhere_in_its_items_is_refused(tmp_path, whole):
    bundle(tmp_path, {})
    for end in range(whole.index(b"items") + 8, len(whole) - 12, 13):
        (tmp_path / "part.yaml").write_bytes(whole[:end])
        with pytest.raises(InputError, match=r"part\.yaml: "):
            read_files([tmp_path])


def test_a_folder_of_strays_alone_is_refused(tmp_path):
    (tmp_path / "values.yaml").write_bytes(STRAYS["values.yaml"])
    with pytest.raises(InputError, match="there are no nodes or pods here"):
        read_files([tmp_path])
