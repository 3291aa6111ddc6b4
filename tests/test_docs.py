"""The Python in the manual's pages runs, top to bottom."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    "docs/agents.md",
    "docs/batching.md",
    "docs/checker.md",
    "docs/economies.md",
    "docs/environments.md",
    "docs/games.md",
    "docs/mazes.md",
    "docs/rigid-bodies.md",
    "docs/multi-agent.md",
    "docs/robots.md",
    "docs/styles.md",
    "docs/task-families.md",
    "docs/training.md",
    "docs/wrappers.md",
]


def python_in(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "__main__"}
    assert python_in(page)
    for block in python_in(page):
        exec(compile(block, page, "exec"), scope)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r'(?:\]\(|src=")(?!https?:|#)([^)#"]+)', page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
