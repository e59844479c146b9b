"""The Markdown files' links lead somewhere, and the manual's index has every page."""

import re
from collections import Counter
from urllib.parse import unquote

from harness.environment import ROOT

FOLDERS = ["backends", "bench", "deploy", "docs", "examples", "python", "tests"]
PAGES = [*ROOT.glob("*.md"), *(page for name in FOLDERS for page in (ROOT / name).rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [unquote(target) for target in targets if not re.match(r"[a-z]+:", target)]


def anchors(page):
    """As GitHub makes them. A heading that repeats gets -1, -2 and so on."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert (ROOT / "README.md", "docs/README.md") in found
    broken = [(page, link) for page, link in found if not leads_somewhere(page, link)]
    assert [f"{page.relative_to(ROOT)}: {link}" for page, link in broken] == []


def test_the_index_has_every_page():
    index = ROOT / "docs" / "README.md"
    pages = {page.name for page in index.parent.glob("*.md")} - {index.name}
    assert pages - set(links(index)) == set()
