"""Every code block of the manual runs, top to bottom. Long work is cut short, and nothing else is stood in for."""

import dataclasses
import functools
import io
import re
import shlex
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import pytest

from worldwright.agents import imitation
from worldwright.batching.hosted.choice import Work
from worldwright.checker import check as _check
from worldwright.cli import _design, _evolve, main
from worldwright.playing.evaluate import Match
from worldwright.runs import config as _config
from worldwright.runs import train as _train
from worldwright.runs.jobs import InlineExecutor
from worldwright.runs.reports import report as _report
from worldwright.runs.sweeps import sweep as _sweep

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# A run evaluates, and compiles a class unasked, only on these pages. Each takes longer than a cut-short run does.
ABOUT_RESULTS = {"README", "tutorial", "training", "results", "recipes", "sweeps"}
ABOUT_COMPILING = {"README", "tutorial", "compiler"}


def blocks_of(page):
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


class OneTrialHere(InlineExecutor):
    """Runs a sweep's first trial, and gives its result for all the others."""

    def __init__(self, workers):
        self.first = None

    def submit(self, job):
        self.first = self.first or super().submit(job)
        job.args[1].mkdir(exist_ok=True)  # the trial's folder
        return super().submit(self.first.result)


def open_and_save(designer):
    """What a person does in the designer, and then Ctrl-C."""
    threading.Thread(target=super(type(designer), designer).serve_forever, daemon=True).start()
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with browser.open(designer.url + "api/opening") as reply:
        request = reply.read()
    browser.open(
        urllib.request.Request(designer.url + "api/save", request, {"Content-Type": "application/json"})
    ).close()
    designer.shutdown()


@pytest.fixture
def _cut_short(monkeypatch, page):
    def unevaluated(config):
        return dataclasses.replace(choose(config), eval_episodes=0)

    def briefly(context, checks):
        context.effort = min(context.effort, 0.03)
        run_checks(context, checks)

    def few_and_short(match, *arguments, **options):
        return play(dataclasses.replace(match, episodes=min(match.episodes, 4), max_steps=10), *arguments, **options)

    loop, run_checks, evolve = _train.Loop, _check.run_checks, _evolve.evolve
    choose, play = _config.RunConfig.with_chosen_settings, Match.play
    if page.stem not in ABOUT_RESULTS:
        monkeypatch.setattr(_config.RunConfig, "with_chosen_settings", unevaluated)
    if page.stem not in ABOUT_COMPILING:
        monkeypatch.setattr(Work, "pays", lambda *_: False)
    monkeypatch.setattr(Match, "play", few_and_short)
    monkeypatch.setattr(imitation, "_UPDATES", 100)
    monkeypatch.setattr(imitation, "_MORE_UPDATES", 100)
    monkeypatch.setattr(
        _train, "Loop", lambda envs, agent, policy, seed, steps, at: loop(envs, agent, policy, seed, 1, at)
    )
    monkeypatch.setattr(_config, "surveyed", lambda task, *_: dataclasses.replace(task, steps=1))
    monkeypatch.setattr(_check, "run_checks", briefly)
    monkeypatch.setattr(_report, "LONGEST_SHOWN_EPISODE", 3)
    monkeypatch.setattr(_evolve, "evolve", lambda **options: evolve(**options | SMALL_EVOLUTION))
    monkeypatch.setattr(_sweep, "ProcessExecutor", OneTrialHere)
    monkeypatch.setattr(_design.Designer, "serve_forever", open_and_save)
    monkeypatch.setattr(_design.Designer, "warm_up", lambda _: None)
    monkeypatch.setattr(_design.webbrowser, "open", lambda _: None)
    monkeypatch.setattr(sys, "stdin", io.StringIO("1\nq\n"))


SMALL_EVOLUTION = {"generations": 1, "population": 2}


def exit_code(words):
    if words[0] == "make":
        return subprocess.run([*words, "--dry-run"], cwd=ROOT, capture_output=True).returncode
    assert words[0] == "worldwright", f"{words[0]} cannot be run here, so write it in a sentence."
    try:
        return main(words[1:])
    except SystemExit as exit:  # after --help
        return exit.code


@pytest.mark.usefixtures("_cut_short")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    if page.stem in ("robots", "task-families"):
        request.getfixturevalue("_opengl")
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    scope, unused = {"__name__": "__main__"}, set()
    for language, block in blocks_of(page):
        unused = {name for name in unused if name not in block}
        if file := re.match(r"# (\S+\.(?:toml|py))\n", block):
            Path(file[1]).write_text(block, "utf-8")
            unused.add(file[1])
        elif language == "python":
            exec(compile(block, page.name, "exec"), scope)
        else:
            assert language == "sh"
            for line in block.replace("\\\n", "").splitlines():
                assert exit_code(shlex.split(line, comments=True)) == 0, line
    assert not unused, "No later block reads these."


def test_links_lead_somewhere():
    @functools.cache
    def headings(page):
        titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in PAGES:
        for target, heading in re.findall(
            r'(?:\]\(|(?:src|href)=")(?!https?:)([^)#"]*)#?([^)"]*)', page.read_text("utf-8")
        ):
            assert (path := page.parent / target if target else page).exists(), f"{page.name} links to {target}"
            assert not heading or heading in headings(path), f"{page.name} links to {target}#{heading}"


def test_the_readme_shows_its_example_as_it_is():
    shown = next(block for language, block in blocks_of(ROOT / "README.md") if language == "python")
    assert shown in (ROOT / "examples" / "bakery.py").read_text("utf-8")


def test_the_readme_lists_every_page():
    assert [
        page.name
        for page in ROOT.glob("docs/*.md")
        if f"(docs/{page.name}" not in (ROOT / "README.md").read_text("utf-8")
    ] == []
