"""docs/blockers.md has one row for each code that the source can report."""

import ast
import re

from rebalance.demand.room_verdicts import VerdictCode
from rebalance.model.blockers import Code
from tests.docs.pages import ROOT

PAGE = ROOT / "docs/blockers.md"


def places_of_a_code(node):
    """The expressions of this node that `explain` or `admit` reports as a code."""
    match node:
        case ast.Assign([ast.Name("verdict")], value) | ast.keyword("reason" | "verdict", value):
            yield value
        case ast.Assign([ast.Tuple([ast.Name("verdict"), *_])], ast.Tuple([value, *_])):
            yield value
        case ast.Call(ast.Name("Answer"), [_, _, value, *_]):
            yield value
        case ast.FunctionDef(name="_judge"):
            returned = (each.value for each in ast.walk(node) if isinstance(each, ast.Return))
            yield from (each.elts[0] for each in returned if isinstance(each, ast.Tuple))


def codes_outside_the_enums():
    return {
        place.value
        for command in ("explain", "admit")
        for path in (ROOT / "rebalance/commands" / command).glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        for place in places_of_a_code(node)
        if isinstance(place, ast.Constant)
    }


def rows():
    return re.findall(r"^\| `([^`]*)` \|(.*)\|$", PAGE.read_text(), re.MULTILINE)


def test_each_code_has_one_row_and_each_row_a_code():
    codes = {*map(str, Code), *map(str, VerdictCode), *codes_outside_the_enums()}
    assert sorted(code for code, _ in rows()) == sorted(codes)


def test_each_row_says_what_the_code_means_and_what_to_do():
    for code, cells in rows():
        assert [cell.strip().endswith(".") for cell in cells.split("|")] == [True, True], code
