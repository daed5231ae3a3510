"""A policy is read as it was meant, or refused with its file, line and cause."""

import json
import random
from pathlib import Path

import pytest

from rebalance.goals.registry import check_goals
from rebalance.model.errors import InputError
from rebalance.policy.reading import load_policy
from rebalance.policy.schema import Policy
from rebalance.policy.writing import format_policy, to_data
from tests.inputs import read_policy

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "policies").glob("*.yaml"))
CLEAN = """\
goals:
  spread: {}
protect:
  jobs: false
select:
  namespaces: ["no", shop]
guards:
  readyTimeout: 90s
  windows: [{start: "22:00", end: "6:00"}]
"""


def read(tmp_path, content):
    path = tmp_path / "policy.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    loaded = load_policy(path)
    with loaded.locating():
        check_goals(loaded.policy)
    return loaded.policy


def in_config_map(text):
    block = "".join(f"    {line}\n" for line in text.splitlines())
    return f"kind: ConfigMap\nmetadata: {{name: p}}\ndata:\n  policy.yaml: |\n{block}"


def test_the_keys_that_are_given_replace_the_defaults(tmp_path):
    policy = read(tmp_path, CLEAN)
    assert (list(policy.goals), policy.select.namespaces) == (["spread"], ("no", "shop"))
    assert (policy.protect.jobs, policy.protect.local_storage) == (False, True)
    assert (policy.guards.ready_timeout, policy.budgets.total) == (90, 20)
    assert read_policy(None) == read(tmp_path, "apiVersion: rebalance/v2") == Policy()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace('"', ""),
        CLEAN.replace("false", "no"),
        CLEAN.replace("false", "Off"),
        CLEAN.replace("false", '"false"'),
        CLEAN.replace(" {}", ""),
        CLEAN.replace("90s", "1m30s"),
        CLEAN.replace("  jobs: false", "  <<: &base {jobs: false}"),
        f"---\n{CLEAN}---\n",
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        f"# Größe\n{CLEAN}".encode("cp1252"),
        in_config_map(CLEAN) + "---\nkind: CronJob\nmetadata: {name: p}\n",
    ],
    ids=range(12),
)
def test_other_ways_to_type_and_save_it_give_the_same_policy(tmp_path, content):
    assert read(tmp_path, content) == read(tmp_path, CLEAN)


FAULTS = {
    "budgets:\n  totl: 3": "line 2: budgets.totl: unknown key; did you mean total",
    "Budgets: {}": "line 1: Budgets: unknown key; did you mean budgets",
    "budgets: {per_node: 1}": "did you mean perNode",
    "budgets:\ntotal: 3": "line 2: total: unknown key; it belongs under budgets",
    "budgets:\n  total: 1\n  total: 2": "line 3: the key 'total' is given twice",
    "budgets:\n  total:3": "put a space after the colon",
    "budgets:\n\ttotal: 3": "line 2: .*indent with spaces",
    "budgets:\N{NO-BREAK SPACE}{}\nsteering: none": "line 1 has a no-break space",
    "budgets: {total: -1}": "-1 is not allowed; it must be at least 0",
    "budgets: {total: true}": "expected a whole number, not true",
    "budgets: {total: 010}": "without quotes or a leading zero",
    "budgets: {total: }": "expected a whole number, not nothing",
    "steering: Fence": "did you mean fence",
    "protect: {jobs: maybe}": "expected true or false",
    "select: {namespaces: shop}": "expected a list",
    "select:\n  excludeNamespaces:\n  - a\n  - b, c": r"line 4: .*\[1\]: 'b, c' is not the name",
    "select: {labels: 'app: web'}": "is not a label selector",
    "select:\n  labels: !legacy": "quote text that starts with !",
    "guards: {cooldown: 60}": "60 needs a unit, such as 60s",
    "guards: {windows: [{start: 9pm, end: '23:00'}]}": "is not a time, such as 22:00",
    "guards: {windows: [{start: '1:00', end: '2:00', timeZone: Mars}]}": "is not a time zone",
    "guards: {health: [{name: a, query: up}]}": "needs a max or a min",
    "guards: {health: [{name: a, query: up, min: 1}]}": "needs prometheus.url",
    "goals:\n  sprad: {}": "line 2: goals.sprad: unknown goal; did you mean spread",
    "goals:\n  gpuFragmentation:\n    shapes:\n    - requests:\n        memory: 1GB": (
        r"line 5: goals.gpuFragmentation.shapes\[0\].requests.memory: '1GB' is not a quantity"
    ),
    "apiVersion: rebalance/v3\nnovelty: 1": "line 1: apiVersion: .*rebalance/v2",
    "kind: KubeSchedulerConfiguration": "goes under the key `scheduler`",
    "kind: Pod\nmetadata: {name: a}": "it has no policy, only: Pod",
    "steering: none\n---\nbudgets: {}": "it has 2 policies, at lines 1 and 3",
    "# nothing\n": "it is empty",
    "- goals": "expected keys and values, not a list",
    in_config_map("steering: none\nbudget: {}"): "line 6: budget: unknown key",
}


@pytest.mark.parametrize(("content", "message"), FAULTS.items(), ids=range(len(FAULTS)))
def test_a_fault_is_named_with_its_file_and_line(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"policy\.yaml: .*{message}"):
        read(tmp_path, content)


def test_a_damaged_policy_is_read_or_refused(tmp_path):
    rng, refused = random.Random(4), 0
    samples = [path.read_text() for path in EXAMPLES]
    for _ in range(250):
        text = rng.choice(samples)
        at = rng.randrange(len(text))
        noise = "".join(rng.choices(["{}", "[]", "null", *":-&*!|\n\n 9'\0"], k=2))
        try:
            read(tmp_path, text[:at] + noise + text[at + rng.randint(0, 12) :])
        except InputError:
            refused += 1
    assert 25 < refused < 245


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_each_example_is_valid_and_reads_back_equal_once_written(tmp_path, path):
    policy = read(tmp_path, path.read_text())
    assert read(tmp_path, format_policy(policy)) == policy
    assert read(tmp_path, json.dumps(to_data(policy), indent="\t")) == policy


def test_text_that_looks_like_a_number_is_written_as_text(tmp_path):
    policy = read(tmp_path, "gpus: {modelLabels: ['1.5e3', '-.5', '08', 'null', 'yes', '1e3']}")
    assert read(tmp_path, format_policy(policy)) == policy


def test_the_commented_default_is_the_default():
    assert read_policy(ROOT / "policies/default.yaml") == Policy()
