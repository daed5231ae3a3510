"""Quantities, durations and selectors: known answers, round trips and seeded fuzzing."""

import random
from fractions import Fraction

import pytest

from rebalance.model.values.durations import format_duration, parse_duration
from rebalance.model.values.quantities import (
    format_amount,
    format_millis,
    format_resources,
    parse_amount,
    parse_millis,
    parse_quantity,
)
from rebalance.model.values.selector_syntax import format_selector, parse_selector


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("5.", 5),
        (".5", Fraction(1, 2)),
        ("+1k", 1000),
        ("1.5Gi", 1536 * 1024**2),
        ("1E", 10**18),
        ("1E3", 1000),
        ("12e-2", Fraction(3, 25)),
        ("100n", Fraction(1, 10**7)),
        ("9007199254740993", 2**53 + 1),
        (0.1, Fraction(1, 10)),
        (1e-05, Fraction(1, 10**5)),
    ],
)
def test_a_quantity_is_read_exactly(written, value):
    assert parse_quantity(written) == value


@pytest.mark.parametrize("written", ["", "1K", "1GB", "1 Gi", "Gi", "1,5", "1e999999", "nan", "٣"])
def test_what_kubernetes_refuses_is_not_a_quantity(written):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(written)


def test_amounts_round_up_to_millicores_and_whole_units():
    assert parse_amount("cpu", "1500u") == 2
    assert parse_amount("requests.cpu", 2) == 2000
    assert parse_amount("example.com/vcpu", 2) == 2
    assert parse_amount("memory", "100m") == 1
    assert parse_amount("memory", "100E") == 2**63 - 1


def test_resources_are_shown_with_devices_first():
    resources = {"memory": 256 * 1024**3, "cpu": 64_000, "nvidia.com/gpu": 8}
    assert format_resources(resources) == "8 nvidia.com/gpu, 64 cores, 256 GiB"
    assert format_resources({"cpu": 319600, "memory": 2**27}) == "319.6 cores, 0.12 GiB"
    small = {"cpu": 1000, "ephemeral-storage": 10 * 2**30, "memory": 2**20}
    assert format_resources(small) == "1 core, 10 GiB of ephemeral-storage, 1Mi of memory"
    assert format_amount("cpu", 1500) == "1500m"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("1h30m", 5400), ("1.5h", 5400), ("7d", 604_800), ("250ms", 0.25), ("2µs", 2e-6)],
)
def test_a_duration_is_read_as_go_reads_it(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "5 m", "5M", "-1s", "1y", "m", "999999d"])
def test_anything_else_is_not_a_duration(text):
    with pytest.raises(ValueError, match=r"is not a duration|292 years"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        ("", "web db bare"),
        ("app=web", "web"),
        (" app == web ", "web"),
        ("app!=web", "db bare"),
        ("app in (web, db),size>3", "db"),
        ("app notin (db),app", "web"),
        ("!app", "bare"),
        ("a.io/b=", "db"),
    ],
)
def test_a_selector_selects_as_kubectl_does(text, selected):
    pods = {
        "web": {"app": "web", "size": "2"},
        "db": {"app": "db", "size": "10", "a.io/b": ""},
        "bare": {},
    }
    selector = parse_selector(text)
    assert [name for name in pods if selector.matches(pods[name])] == selected.split()


@pytest.mark.parametrize("text", ["a=b,", ",", "app: web", "a in b", "a in (b c)", "a=b=c", "a>x"])
def test_a_broken_selector_is_refused(text):
    with pytest.raises(ValueError, match="is not a label selector"):
        parse_selector(text)


@pytest.mark.parametrize(
    ("parse", "show", "pieces"),
    [
        (parse_millis, format_millis, [*"0159..+-eEmkG ", "Ki", "Gi", "000", "\n", "²"]),
        (parse_duration, format_duration, [*"0159..+-hmsd ", "ms", "5m", "30s", "\0"]),
        (parse_selector, format_selector, [*"ab1,=!()<>/. ", "!=", " in (", " notin (", "é"]),
    ],
)
def test_random_text_is_refused_or_survives_a_round_trip(parse, show, pieces):
    rng, accepted = random.Random(6), 0
    for _ in range(8000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 7)))
        try:
            value = parse(text)
        except ValueError:
            continue
        accepted += 1
        assert parse(show(value)) == value, text
    assert 200 < accepted < 7800
