"""The manual has a row for every key of the policy, with the default that the code has."""

import re
import typing

import msgspec
import yaml

from rebalance.goals.goal import GoalSettings
from rebalance.goals.registry import settings_types
from rebalance.policy.decoding import decode_section
from rebalance.policy.schema import Policy
from tests.docs.pages import ROOT

# The tables under any other heading have the keys of the section or goal that it names.
PREFIXES = {
    "Top level": "",
    "admit and kueue": "",
    "Protected by default": "protect.",
    "Settings of every goal": "goals.*.",
}


def fields_of(section, prefix=""):
    """Each key's path and field. `scheduler` has kube-scheduler's keys, so it counts as one."""
    for field in msgspec.structs.fields(section):
        path = prefix + field.encode_name
        yield path, field
        is_list = typing.get_origin(field.type) is tuple
        inner = typing.get_args(field.type)[0] if is_list else field.type
        if hasattr(inner, "__struct_fields__") and path != "alsoSelect":  # it repeats `select`
            yield from fields_of(inner, f"{path}[]." if is_list else f"{path}.")


def schema_fields():
    fields = dict(fields_of(Policy)) | dict(fields_of(GoalSettings, "goals.*."))
    for goal, settings in settings_types().items():
        own = fields_of(settings, f"goals.{goal}.")
        fields |= {path: f for path, f in own if f.name not in GoalSettings.__struct_fields__}
    return fields


def documented_defaults():
    """Each key's path and the text of its default, from the tables headed Key and Default."""
    for page, parent in (("policy", ""), ("goals", "goals."), ("protections", "")):
        for section in (ROOT / f"docs/{page}.md").read_text().split("\n## ")[1:]:
            heading = section.partition("\n")[0]
            prefix = PREFIXES.get(heading, f"{parent}{heading}.")
            for rows in re.findall(r"(?m)^\| Key \| Default \|.*\n.*\n((?:\|.*\n)+)", section):
                for keys, default in re.findall(r"(?m)^\|(.*?)\|(.*?)\|", rows):
                    for key in re.findall(r"`(.+?)`", keys):
                        yield prefix + key, default.strip()


def default_of(field):
    has_factory = field.default_factory is not msgspec.NODEFAULT
    return field.default_factory() if has_factory else field.default


def test_every_key_has_one_row_and_every_row_is_a_key():
    assert sorted(path for path, _ in documented_defaults()) == sorted(schema_fields())


def test_a_default_that_is_written_as_a_value_is_that_of_the_schema():
    fields = schema_fields()
    written = {
        path: decode_section(yaml.safe_load(text.strip("`")), fields[path].type, path)
        for path, text in documented_defaults()
        if re.fullmatch(r"`[^`]+`|[0-9]+", text)
    }
    assert written
    assert written == {path: default_of(fields[path]) for path in written}
