"""Finds the policy in a file: bare, in a ConfigMap, or in the values of upstream's Helm chart."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rebalance.cli.flags import Flag
from rebalance.files.yaml_text import Document, Place, parse_yaml

_HELM_KEY = "deschedulerPolicy"
_POLICY_HEAD = re.compile(r"""^ *apiVersion: *["']?(descheduler|rebalance)/v""", re.MULTILINE)
_KINDS = ("policy", "deschedulerpolicy")


class Found(NamedTuple):
    value: Any
    lines: dict[Place, int]
    notices: tuple[str, ...] = ()

    @property
    def is_upstream(self) -> bool:
        return isinstance(self.value, dict) and (
            self.value.get("kind") == "DeschedulerPolicy"
            or str(self.value.get("apiVersion")).startswith("descheduler/")
        )


def find_policy(text: str) -> Found:
    """The file's policy. Raises ValueError unless there is exactly one."""
    documents = list(parse_yaml(text, with_lines=True))
    if not documents:
        raise ValueError("it is empty; for the default policy, give no file")
    found = [each for document in documents for each in _in_document(document, text)]
    if len(found) > 1:
        starts = " and ".join(str(min(each.lines.values(), default=1)) for each in found[:2])
        raise ValueError(f"it has {len(found)} policies, at lines {starts}; give one")
    if not found:
        kinds = ", ".join(sorted({str(document.value["kind"]) for document in documents}))
        raise ValueError(f"it has no policy, only: {kinds:.200}")
    return found[0]


def _in_document(document: Document, text: str) -> list[Found]:
    value = document.value
    inner = list(_inside(document, value, (), text))
    if inner or not isinstance(value, dict):
        return inner or [Found(value, document.lines)]
    # Any other object of Kubernetes has metadata or items. What has neither is meant as a policy.
    foreign = "kind" in value and value.keys() & {"metadata", "items"}
    if foreign and str(value["kind"]).lower() not in _KINDS:
        return []
    return [Found(value, document.lines)]


def _inside(document: Document, value: Any, place: Place, text: str) -> Iterator[Found]:
    """The policies at any depth, since Helm values nest in an umbrella chart or a HelmRelease."""
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from _inside(document, each, (*place, index), text)
    elif isinstance(value, str) and place and _POLICY_HEAD.search(value):
        line = document.lines.get(place, document.line)
        notice = f"the policy is the text at line {line}; the rest of the file is not read"
        for found in _in_text(value, str(place[-1]), line, text):
            yield found._replace(notices=(notice,))
    elif not isinstance(value, dict):
        return
    elif place and value.get("kind") == "DeschedulerPolicy" and _HELM_KEY not in value:
        yield Found(value, document.below(place), (f"only the policy under {place[-1]} is read",))
    elif _HELM_KEY in value:
        yield _in_helm_values(document, value, place)
    elif value.get("kind") == "ConfigMap" and isinstance(value.get("data"), dict):
        for key, content in value["data"].items():
            if isinstance(content, str) and _is_policy_file(key, content):
                line = document.lines.get((*place, "data", key), document.line)
                yield from _in_text(content, key, line, text)
    else:
        for key, each in value.items():
            yield from _inside(document, each, (*place, key), text)


def _is_policy_file(key: str, content: str) -> bool:
    return key == "policy.yaml" or "DeschedulerPolicy" in content or "rebalance/v" in content


def _in_text(content: str, key: str, line: int, text: str) -> Iterator[Found]:
    """The policies in a key's string. In a block, its lines are the file's own after the key."""
    is_block = "|" in text.splitlines()[line - 1]
    lines_before = line if is_block else 0
    try:
        documents = list(parse_yaml("\n" * lines_before + content, with_lines=True))
    except ValueError as error:
        raise ValueError(f"data.{key}: {error}") from error
    for inner in documents:
        yield Found(inner.value, inner.lines if is_block else dict.fromkeys(inner.lines, line))


def _in_helm_values(document: Document, values: dict[str, Any], place: Place) -> Found:
    place, policy = (*place, _HELM_KEY), values[_HELM_KEY]
    if not isinstance(policy, dict) or not policy.keys() & {"profiles", "strategies"}:
        raise ValueError(
            f"line {document.lines.get(place, document.line)}: {_HELM_KEY} has no profiles, so the "
            "chart's own apply; give the output of `helm get values --all -o yaml`"
        )
    head = {"kind": "DeschedulerPolicy", "apiVersion": values.get(f"{_HELM_KEY}APIVersion")}
    notice = f"of the Helm values only {_HELM_KEY} is read: not the schedule, nor cmdOptions"
    options = values.get("cmdOptions")
    if isinstance(options, dict) and "dry-run" in options:
        notice += f" and its dry-run, so {Flag.EXECUTE} does evict"
    return Found(head | policy, document.below(place), (notice,))
