"""Each link leads to a file and a heading that exist, and the README leads to each page."""

import re
from itertools import pairwise

from tests.docs.pages import PAGES, ROOT, tokens


def links(page):
    found = (each.attrs.get("href") or each.attrs.get("src") for each in tokens(page))
    return [each for each in found if each and "://" not in each]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = (b for a, b in pairwise(tokens(page)) if a.type == "heading_open")
    return {re.sub(r"[^\w -]", "", each.content.lower()).replace(" ", "-") for each in headings}


def test_every_link_has_a_target():
    known, broken = {page: anchors(page) for page in PAGES}, []
    for page in PAGES:
        for link in links(page):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in known[target]):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_links_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(PAGES) - linked == {ROOT / "README.md"}
