"""The HTML report in a real headless Chromium: the one on PATH, or the one that CHROMIUM names."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.cli.invoking import rebalance
from tests.examples import MODEL, demo
from tests.harness.objects import Cluster
from tests.report.test_hostile_text import MARKUP, hostile_cluster

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
# The report runs no script, so a page around it does the looking.
INSPECTOR = """<!doctype html><meta charset="utf-8"><body><pre></pre><script>
const reports = %s, seen = {};
for (const [name, [width, source]] of Object.entries(reports)) {
  const frame = Object.assign(document.createElement("iframe"), {width, srcdoc: source});
  frame.onload = () => {
    const page = frame.contentDocument;
    const all = (query, within = page) => [...within.querySelectorAll(query)];
    const drawn = (node) => node.offsetWidth > 0 && node.offsetHeight > 0;
    seen[name] = {
      answer: page.querySelector("h1").innerText,
      text: page.body.innerText,
      maps: all(".map").map((map) => all(".node", map).filter(drawn).map((node) => node.title)),
      changed: all(".map .changed").map((node) => node.title),
      zones: all("#zones tbody tr").map((row) => all(".name, span", row).map((e) => e.innerText)),
      active: all("script, img, link, a, iframe, [src], [href]").length,
      fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
      overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
      mapHeight: page.querySelector("#nodes").offsetHeight,
    };
    if (Object.keys(seen).length == Object.keys(reports).length)
      document.querySelector("pre").textContent = JSON.stringify(seen);
  };
  document.body.append(frame);
}
</script>"""


def large_cluster():
    cluster = Cluster()
    nodes = [cluster.node(f"n-{n}", gpu=8, labels={MODEL: "A100"}) for n in range(1213)]
    cluster.app("serve", nodes, gpu=1)
    return cluster


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    browser = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not browser:
        pytest.skip("NO BROWSER TEST RAN: install chromium, or set CHROMIUM to its path")
    folder = tmp_path_factory.mktemp("browser")

    def report(command, cluster, *flags):
        dump = cluster.write(folder / "cluster.json")
        return rebalance(command, "--snapshot", dump, *flags, "-o", "html").expect(0).stdout

    small = report("plan", demo(), "--surge", "needed")
    reports = {
        "demo": (1200, small),
        "phone": (390, small),
        "large": (1200, report("status", large_cluster())),
        "hostile": (1200, report("plan", hostile_cluster())),
    }
    page = folder / "inspector.html"
    page.write_text(INSPECTOR % json.dumps(reports).replace("<", "\\u003c"))
    # Chromium does not start as root with its sandbox on.
    flags = FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={folder / 'profile'}", "--virtual-time-budget=5000", "--dump-dom"]
    done = subprocess.run(
        [browser, *flags, page.as_uri()], capture_output=True, text=True, timeout=120, check=True
    )
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", done.stdout)[1]))


def test_the_page_shows_the_answer_the_nodes_the_zones_the_proofs_and_the_blockers(seen):
    page = seen["demo"]
    assert "start research/train-0" in page["answer"]
    assert {"gpu-4: 3 of 8 GPUs used", "gpu-4: 8 of 8 GPUs used"} <= set(page["changed"])
    before, after = ["zone-a: 3", "zone-b: 3"], ["zone-a: 2", "zone-b: 2", "zone-c: 2"]
    assert ["shop/checkout", *before, *after] in page["zones"]
    assert "PDB shop/checkout allows 1" in page["text"]
    assert "shop/orders-db" in page["text"].split("Blocked")[1]


def test_all_of_1213_nodes_are_drawn_on_one_screen(seen):
    (nodes,) = seen["large"]["maps"]
    assert len(set(nodes)) == 1213
    assert seen["large"]["mapHeight"] < 700


@pytest.mark.parametrize("name", ["demo", "phone", "large", "hostile"])
def test_the_page_needs_nothing_else_and_does_not_scroll_sideways(seen, name):
    assert (seen[name]["active"], seen[name]["fetched"], seen[name]["overflows"]) == (0, 0, False)


def test_the_browser_shows_markup_as_text(seen):
    assert MARKUP in seen["hostile"]["text"]
