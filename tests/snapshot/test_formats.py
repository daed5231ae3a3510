"""Every form in which people bring a dump gives the same snapshot, or a message with the cause."""

import gzip
import io
import json
import random
import sys
from itertools import groupby

import pytest
import yaml

from rebalance.files import reading as files
from rebalance.model.errors import InputError
from rebalance.snapshot import reading
from tests.inputs import from_objects, read_files
from tests.snapshot.clusters import content_of, objects_of, varied, write_list

OBJECTS = objects_of(varied())
LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List", "metadata": {"resourceVersion": ""}}
JSON = json.dumps(LIST, indent=4)
YAML = yaml.dump(LIST, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))
CLEAN = content_of(from_objects(OBJECTS))
LOG = (
    "==== START logs for container main of pod walrus/quince-0 ====\n"
    '{"kind": "Node", "metadata": {"name": "forged"}}\n\t} ---\n'
    "no newline==== END logs for container main of pod walrus/quince-0 ====\n"
)


def api_lists():
    """As the API server sends them: the list has the kind, and its items have none."""
    lists = [{"kind": "JobList", "apiVersion": "batch/v1", "metadata": {}, "items": None}]
    for (kind, version), group in groupby(OBJECTS, lambda each: (each["kind"], each["apiVersion"])):
        items = [
            {k: v for k, v in each.items() if k not in ("kind", "apiVersion")} for each in group
        ]
        lists.append({"kind": f"{kind}List", "apiVersion": version, "metadata": {}, "items": items})
    return lists


def with_managed_fields():
    managed = {"managedFields": [{"manager": "kubectl", "fieldsV1": {"f:spec": {".": {}}}}]}
    return [each | {"metadata": each["metadata"] | managed} for each in OBJECTS]


FORMS = {
    "json": lambda: JSON,
    "yaml": lambda: YAML,
    "managed fields": lambda: json.dumps(LIST | {"items": with_managed_fields()}),
    "yaml documents": lambda: "---\n# none\n---\n" + "\n---\n".join(map(json.dumps, OBJECTS)),
    "json lines": lambda: "\n".join(map(json.dumps, OBJECTS)),
    "json back to back": lambda: "".join(map(json.dumps, OBJECTS)),
    "array": lambda: json.dumps(OBJECTS),
    "array of lists": lambda: json.dumps(api_lists()),
    "kind last": lambda: json.dumps([dict(reversed(each.items())) for each in OBJECTS]),
    "json with logs": lambda: "".join(json.dumps(each) + "\n" + LOG for each in api_lists()),
    "yaml with logs": lambda: "".join(f"---\n{json.dumps(each)}\n{LOG}" for each in api_lists()),
    "other kinds": lambda: JSON + '{"apiVersion": "v1", "kind": "Secret", "metadata": {}}',
    "given twice": lambda: JSON + JSON,
    "crlf": lambda: YAML.replace("\n", "\r\n"),
    "utf-8 mark": lambda: JSON.encode("utf-8-sig") * 2,
    "powershell": lambda: JSON.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 unmarked": lambda: YAML.encode("utf-16-be"),
    "gzip": lambda: gzip.compress(JSON.encode("utf-16")),
    "unquoted times": lambda: YAML.replace("'2026-01-01T00:00:00Z'", "2026-01-01T00:00:00Z"),
    "bare numbers": lambda: JSON.replace('"1000m"', "1.0").replace('gpu": "4"', 'gpu": 4'),
}


def saved(tmp_path, content):
    path = tmp_path / "dump"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_snapshot_of_a_clean_file(form, tmp_path):
    snapshot = read_files([saved(tmp_path, FORMS[form]())])
    assert content_of(snapshot) == CLEAN
    assert not snapshot.partial


def test_files_folders_and_standard_input_add_up(tmp_path, monkeypatch):
    (tmp_path / "info/walrus/quince-0").mkdir(parents=True)
    (tmp_path / "info/walrus/quince-0/logs.txt").write_text("not an object")
    (tmp_path / "info/._pods.json").write_bytes(b"\0\5\x16\7")
    write_list(tmp_path / "info/walrus/pods.json", OBJECTS[0::3])
    single = write_list(tmp_path / "more", OBJECTS[1::3])
    piped = io.BytesIO(json.dumps(OBJECTS[2::3]).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    assert content_of(read_files([tmp_path / "info", single, "-"])) == CLEAN


def test_a_large_file_is_mapped_and_reads_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_MAPPED_FROM", 1)
    for form in ("json with logs", "yaml", "gzip", "powershell", "utf-8 mark"):
        assert content_of(read_files([saved(tmp_path, FORMS[form]())])) == CLEAN


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))
FAULTS = {
    "it is empty": "\n",
    "the JSON is cut off": JSON[:5000],
    "the list has no `kind`; is it cut off": YAML[: YAML.rindex("- apiVersion")],
    "line 3: JSON is malformed": '{\n"kind": "List",\n"items": [,]}',
    "'Error from server' follows the JSON": JSON + "\nError from server\n",
    "cut off inside a container's log": JSON + LOG[:100],
    "gzip data is cut off": gzip.compress(JSON.encode())[:-20],
    "not valid UTF-16-LE .truncated data": JSON.encode("utf-16")[:-1],
    "kubectl's table; add -o json": "NAME    READY   STATUS\nweb-0   1/1     Running\n",
    "kubectl describe": "Name:   web-0\nNamespace: shop\n",
    "a message from kubectl.*deprecated": "Warning: v1 Endpoints is deprecated\n" + JSON,
    "error from the API server: 'forbidden'": '{"kind": "Status", "message": "forbidden"}',
    "'shop ' is not the name of a namespace": "kind: Pod\nmetadata: {name: a, namespace: 'shop '}",
    "remove the Markdown fence": f"```json\n{JSON}\n```",
    "it is a Plan, not a snapshot": '{"apiVersion": "rebalance/v1", "kind": "Plan"}',
    "its format is rebalance/v2": '{"apiVersion": "rebalance/v2", "kind": "Snapshot"}',
    r"items\[0\]: an object has no `kind`": '[{"metadata": {"name": "a"}}]',
    "did you mean Pod": "kind: pod\nmetadata: {name: a}",
    "did you mean Node": "kind: Node.\nmetadata: {name: a}",
    "did you mean Job": "kind: \N{FULLWIDTH LATIN CAPITAL LETTER J}ob\nmetadata: {name: a}",
    "apiVersion apps/v1, not v1": "apiVersion: v1\nkind: Deployment\nmetadata: {name: a}",
    "Pod: metadata.name is missing": "kind: Pod",
    "there are no nodes or pods here.*kubectl get -A": '{"kind": "List", "items": null}',
    "line 3: the key 'kind' is given twice": "kind: Pod\nmetadata: {name: a}\nkind: Node",
    "different UIDs": "".join(
        json.dumps({"kind": "Pod", "metadata": {"name": "a", "uid": uid}}) for uid in "12"
    ),
    "zip archive": b"PK\x03\x04rest",
    "the tag tag:yaml.org,2002:python/none is not allowed": "kind: !!python/none x",
    "nests too deeply": '{"a":' + "[" * 2_000_000,  # from Python 3.14, only the stack limits it
    "nests deeper than the limit of 100": "a: " + "[" * 200 + "]" * 200,
    "aliases repeat more than the limit": ALIASES,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_file_is_named_with_its_cause(message, tmp_path):
    with pytest.raises(InputError, match=f"dump: .*{message}"):
        read_files([saved(tmp_path, FAULTS[message])])


def test_a_missing_file_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        read_files([tmp_path / "absent"])
    with pytest.raises(InputError, match="the folder has no"):
        read_files([tmp_path])


def test_size_is_limited_before_and_after_unpacking(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="unpacks to more than 400 times its size"):
        read_files([saved(tmp_path, gzip.compress(b" " * 2**20) * 70)])
    monkeypatch.setattr(reading, "MOST_BYTES", 2**20)
    for content in (b" " * 2**21, gzip.compress(b" " * 2**21)):
        with pytest.raises(InputError, match="larger than the limit of 1 MiB"):
            read_files([saved(tmp_path, content)])


def test_damaged_bytes_give_a_snapshot_or_an_input_error(tmp_path):
    rng, outcomes = random.Random(1), set()
    few = LIST | {"items": OBJECTS[::6]}
    samples = [json.dumps(few).encode(), yaml.safe_dump(few).encode()]
    for _ in range(300):
        content = bytearray(rng.choice(samples))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content))
            content[at : at + rng.randint(0, 9)] = rng.choices(b'{}[]":,-&*!|\n 0e\\\0\xff', k=2)
        outcomes.add(outcome(saved(tmp_path, content)))
    assert outcomes == {"read", "refused"}


def test_a_value_of_any_wrong_type_gives_a_snapshot_or_an_input_error(tmp_path):
    rng, outcomes = random.Random(2), set()
    wrong = [None, True, -1, 2**70, 1e308, "", "x", [], [None], [[]], {}, {"a": {}}]
    for _ in range(1200):
        document = json.loads(json.dumps(LIST | {"items": [rng.choice(OBJECTS)]}))
        parent, key = rng.choice(list(places(document)))
        parent[key] = rng.choice(wrong)
        outcomes.add(outcome(saved(tmp_path, json.dumps(document))))
    assert outcomes == {"read", "refused"}


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def outcome(path):
    try:
        read_files([path])
    except InputError:
        return "refused"
    return "read"
