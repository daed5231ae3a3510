"""A dump may come from anyone, so what it says must stay text in every view."""

import csv
import io
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from tests.cli.invoking import rebalance
from tests.examples import MODEL
from tests.harness.objects import Cluster, spread

MARKUP = '"><img src=x><script>1</script>|*b* _i_ [l](u) `c` &lt; [red]r[/] @team #1 http://a.test'
CONTROLS = "\x1b[2J\x07\r\n# forged\u202e\x9b"
COMMANDS = ["plan", "status", "diff"]


def hostile_cluster():
    cluster = Cluster()
    labels = {MODEL: f"={MARKUP}{CONTROLS}"}
    first = cluster.node(f"+{MARKUP}{CONTROLS}", f"a{MARKUP}{CONTROLS}", gpu=4, labels=labels)
    second = cluster.node(f"@{MARKUP}{CONTROLS}", f"b{MARKUP}", gpu=4, labels=labels)
    name = f"-{MARKUP}{CONTROLS}".replace("/", "")
    cluster.app(name, [first] * 2, namespace="=1+1", topologySpreadConstraints=[spread(name)])
    cluster.app("serve", [first, second], gpu=1)
    cluster.app("train", [None], gpu=4)
    cluster.app("lost", [None], nodeSelector={"disk": MARKUP + CONTROLS})
    return cluster


@pytest.fixture
def view(tmp_path):
    before = hostile_cluster().write(tmp_path / "before.json")
    moved = hostile_cluster()
    moved.find("Pod", "serve-0")["metadata"] |= {"name": f"={MARKUP}", "uid": "new"}
    after = moved.write(tmp_path / "after.json")

    def of(command, *flags):
        inputs = [before, after] if command == "diff" else ["--snapshot", before]
        return rebalance(command, *inputs, *flags).expect(0).stdout

    return of


class Elements(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("form", ["table", "markdown", "html", "csv", "json", "yaml"])
def test_no_view_passes_on_a_control_character(view, command, form):
    text = view(command, "-o", form)
    assert "forged" in text
    assert all(line.isprintable() and not line.startswith("# forged") for line in text.split("\n"))


@pytest.mark.parametrize("command", COMMANDS)
def test_markup_is_text_in_html(view, command):
    page = Elements(view(command, "-o", "html"))
    assert MARKUP in page.text
    assert not page.tags & {"img", "script", "a"}
    assert "src" not in page.attributes


@pytest.mark.parametrize("command", COMMANDS)
def test_markup_is_text_in_markdown(view, command):
    rendered = MarkdownIt("commonmark").enable("table").render(view(command, "-o", "markdown"))
    page = Elements(rendered)
    assert MARKUP in page.text.replace("\u200b", "")
    assert not page.tags & {"img", "script", "a", "em", "h1"}
    assert not any(link in page.text for link in ("@team", "http://", "#1"))


@pytest.mark.parametrize("command", COMMANDS)
def test_no_csv_cell_is_a_formula(view, command):
    heading, *rows = csv.reader(io.StringIO(view(command, "-o", "csv")))
    cells = [cell for row in rows for cell in row]
    assert {len(row) for row in rows} == {len(heading)}
    assert any(MARKUP in cell for cell in cells)
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)


def test_a_label_value_cannot_forge_a_metric(view, tmp_path):
    view("plan", "--metrics-file", tmp_path / "m.prom")
    lines = (tmp_path / "m.prom").read_text().splitlines()
    assert all(line.startswith(("# HELP ", "# TYPE ", "rebalance_")) for line in lines)
    (free,) = (line for line in lines if line.startswith("rebalance_free_gpus"))
    assert free.startswith(f'rebalance_free_gpus{{model="=\\{MARKUP}')
    assert free.endswith('",resource="nvidia.com/gpu"} 6.0')
