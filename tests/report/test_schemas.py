import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.cli.invoking import rebalance

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "snapshots/demo.json"


def validator(document):
    schema = rebalance("schema", document).expect(0).json()
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.parametrize("document", ["policy", "plan"])
def test_the_published_schema_is_current(document):
    published = json.loads((ROOT / f"schemas/{document}.json").read_text())
    remedy = f"run: rebalance schema {document} > schemas/{document}.json"
    assert published == validator(document).schema, remedy


@pytest.mark.parametrize(
    "command",
    [
        *((name, "--snapshot", DEMO) for name in ("plan", "status", "capacity")),
        ("diff", DEMO, DEMO),
    ],
)
def test_what_a_command_prints_fits_its_schema(command):
    validator(command[0]).validate(rebalance(*command, "-o", "json").expect(0).json())


def test_the_bundled_policies_fit_the_schema():
    policies = [yaml.safe_load(path.read_text()) for path in (ROOT / "policies").glob("*.yaml")]
    ours = [policy for policy in policies if policy["kind"] == "Policy"]
    assert ours
    check = validator("policy")
    for policy in ours:
        check.validate(policy)


@pytest.mark.parametrize(
    "policy",
    [
        {"budgets": {"totl": 1}},
        {"budgets": {"total": -1}},
        {"goals": {"spred": {}}},
        {"goals": {"gpuFragmentation": {"shape": []}}},
        {"goals": {"spread": {"protect": {"job": False}}}},
    ],
)
def test_the_schema_refuses_what_the_reader_refuses(policy, tool):
    assert not validator("policy").is_valid(policy)
    rebalance("policy", "show", "--policy", tool.policy(**policy)).expect(2)
