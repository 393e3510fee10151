"""The manual's links lead somewhere, and its worked examples work."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    page
    for pattern in ("*.md", "docs/*.md", "benchmarks/*.md", "tests/data/formats/*.md")
    for page in ROOT.glob(pattern)
)


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors_of(page):
    """Return the anchors that GitHub gives the page's headings."""
    tokens = tokens_of(page)
    headings = [tokens[at + 1] for at, token in enumerate(tokens) if token.type == "heading_open"]
    texts = ("".join(child.content for child in heading.children) for heading in headings)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def broken_links(page):
    for token in tokens_of(page):
        for child in token.children or ():
            link = child.attrGet("href") or child.attrGet("src")
            if not link or "://" in link:
                continue
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_anchor_is_a_broken_link(tmp_path):
    (tmp_path / "b.md").write_text("## The `max_size` rule, again\n```sh\n# comment\n```\n")
    good = ["b.md", "b.md#the-max_size-rule-again", "#top", "https://example.com/c.md"]
    bad = ["c.md", "b.md#comment", "#bottom"]
    page = tmp_path / "a.md"
    page.write_text("# Top\n" + " ".join(f"[text]({link})" for link in good + bad))

    assert list(broken_links(page)) == bad


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))

    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_source_cites_only_pages_that_exist():
    files = [
        *ROOT.glob("bot/**/*.py"),
        *ROOT.glob("benchmarks/*.py"),
        *ROOT.glob("deploy/*/*.yaml"),
    ]
    cited = {page for file in files for page in re.findall(r"\bdocs/[\w-]+\.md", file.read_text())}

    assert cited
    assert [page for page in cited if not (ROOT / page).exists()] == []


def add_lines(path, diff):
    """Apply a diff of one line of context, followed by the lines to add."""
    context, *added = (line[1:] for line in diff.splitlines(keepends=True))
    text = path.read_text()
    assert text.count(f"\n{context}") == 1
    path.write_text(text.replace(f"\n{context}", f"\n{context}{''.join(added)}"))


def test_the_new_lever_and_the_new_kind_pass_their_tests(tmp_path):
    for package in ("bot", "renderers", "tests/support"):
        shutil.copytree(ROOT / package, tmp_path / package)
    page = (ROOT / "docs/extending.md").read_text()
    files = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL))
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    lever, *kind = re.findall(r"```diff\n(.*?)```", page, re.DOTALL)
    add_lines(tmp_path / "bot/levers/__init__.py", lever)
    for diff in kind:
        add_lines(tmp_path / "bot/kinds/__init__.py", diff)

    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests/levers", "tests/kinds"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )

    assert "2 passed" in result.stdout, result.stdout + result.stderr
