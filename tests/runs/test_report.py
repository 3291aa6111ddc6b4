"""What a report says, on a page and in a notebook."""

import html
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import worldwright as ww
from worldwright.agents import PPO
from worldwright.cli import main
from worldwright.runs.reports import charts, diagnosis
from worldwright.runs.reports.outcome import RANDOM, Outcome

TASK = """
import gymnasium, numpy as np

class Pump(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 9, (1,)), gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, fee=1.0):
        self.fee = fee

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.price = 0, self.np_random.uniform(1, 2)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        terms = {"<i>sales": self.price * float(action[0]), "fee": -self.fee}
        terms |= {"bonus": 3.0} if self.steps == 30 else {}
        obs = np.full(1, self.steps / 9, np.float32)
        return obs, sum(terms.values()), self.steps == 31, False, {"reward_terms": terms}

def half(obs):
    return np.array([0.5])
"""
OFFLINE = ["--disable-gpu", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
AGENT = PPO(num_envs=4, rollout_steps=62, epochs=4, minibatches=2, hidden=(8,), learning_rate=0.03)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    (file := tmp_path_factory.mktemp("it's mine") / "pump.py").write_text(TASK)
    options = {"eval_env_args": {"fee": 2.0}, "eval_episodes": 5, "baseline": f"{file}:half", "workers": 0}
    return ww.train(file, AGENT, 5000, out=file.parent / "run", progress=False, check=False, **options)


def text_of(page):
    return html.unescape(" ".join(re.sub(r"<[^>]*>", " ", page.read_text("utf-8").partition("<body")[2]).split()))


def test_a_report_opens_with_a_verdict_and_says_why(run):
    text, sales = text_of(run.report), run.evaluation.info_sums["reward_terms/<i>sales"]
    assert re.search(
        r"Mean return [\d.-]+ over 5 greedy episodes \(95% interval .*better than random play .*better than the b",
        text[:400],
    )
    assert sales - 62 + 3 == pytest.approx(run.evaluation.mean_return, abs=1e-3)
    assert f"reward_terms/<i>sales {sales:.2f} reward_terms/bonus 3.00 reward_terms/fee -62.00" in text
    for words in ("stopped improving", "standard deviation", "Terminated: 5 of 5", "Saturated actions: action stayed"):
        assert words in text


def test_the_reports_commands_work_and_replay_its_worst_episode(run, capsys):
    commands = [
        shlex.split(html.unescape(line)) for line in re.findall("<code>(.*?)</code>", run.report.read_text("utf-8"))
    ]
    evaluate, _, go_on, worst, *_ = (words[1:] for words in commands)
    assert main([*evaluate, "--episodes", "5"]) == main(worst) == 0
    said = capsys.readouterr().out
    assert f"Mean return {run.evaluation.mean_return:,.2f}" in said
    assert f"Return {run.evaluation.returns.min():,.2f} in 31 steps" in said
    copy = shutil.copytree(run.path, run.path.with_name("longer"))
    assert main([str(copy) if word == str(run.path) else word for word in go_on]) == 0
    assert "better than the baseline" in text_of(copy / "report.html")


def rows(**metrics):
    return [{"steps": 100 * (i + 1)} | {name: values[i] for name, values in metrics.items()} for i in range(50)]


def test_progress_and_faults_are_named_from_the_metrics(run):
    noise, time = np.random.default_rng(0).normal(size=50), np.arange(50)
    for returns, words in [
        (time, "still improving"),
        (np.minimum(time, 20), "stopped"),
        (-time, "worse"),
        (0 * time, "stopped"),
    ]:
        assert words in diagnosis.progress(rows(**{"return": returns + noise}))
    matches = [row | {"versus/random": 0.9} if i % 5 == 4 else row for i, row in enumerate(rows(kl=0 * time))]
    assert diagnosis.progress(matches, "versus/random") == "It had stopped improving against random play."

    def named(**changes):
        healthy = {"return": time + noise, "entropy": 1.4 - time / 50, "explained_variance": time / 50, "kl": 0 * time}
        found = diagnosis.faults(rows(**healthy | changes), Outcome(run.policy, 0, run.evaluation))
        return [fault.partition(":")[0] for fault in found if "Saturated" not in fault]

    assert named() == []
    assert named(entropy=1.4 - time / 3) == ["Collapsed entropy"]
    assert named(explained_variance=noise / 50) == ["The critic explains nothing"]
    assert named(kl=0 * time + 0.5) == ["Updates are too large"]
    assert 0.5 < run.metrics[-1]["explained_variance"] <= 1


def test_a_group_is_said_to_have_learned_nothing_only_if_its_matches_agree(run):
    level = Outcome(run.policy, 0, run.evaluation, rivals={RANDOM: run.evaluation})
    noise = np.random.default_rng(0).normal(size=50)

    def said(score):
        metrics = {"return/red": noise, "return/blue": -noise, "versus/random/red": 0 * noise + score}
        long = [row | {"steps": 1000 * row["steps"], "episodes": 100} for row in rows(**metrics)]
        return diagnosis.conclusion(charts.of_group(long, "red"), level, "versus/random")

    assert "learned nothing that beats random play. Most likely the actions" in said(run.evaluation.mean_return)
    assert "learned nothing" not in said(run.evaluation.interval[1] + 1)


def test_a_report_fits_a_phone(run):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.set_content(run.report.read_text("utf-8"))
        assert page.evaluate("[document.documentElement.scrollWidth, document.querySelectorAll('i').length]") == [
            360,
            0,
        ]


def test_results_display_themselves_in_a_notebook(tmp_path, monkeypatch):
    nbclient, notebooks = pytest.importorskip("nbclient"), pytest.importorskip("nbformat").v4
    (tmp_path / "pump.py").write_text(TASK)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    cells = [
        "import worldwright as ww, pump\nclass Mine(pump.Pump): ...\nww.check(Mine, effort=0.02)",
        "from worldwright.agents import PPO\n"
        "agent = PPO(num_envs=2, rollout_steps=8, epochs=1, minibatches=1, hidden=(4,))\n"
        "run = ww.train(Mine, agent, 64, eval_episodes=2, workers=0, check=False)\nrun",
        "run.evaluation",
        "ww.compare(Mine, {'<b>ppo': run, 'half': pump.half}, 2)",
        "ww.rollout(Mine, pump.half).show()",
    ]
    book = notebooks.new_notebook(cells=[notebooks.new_code_cell(cell) for cell in cells])
    client = nbclient.NotebookClient(book, timeout=600, resources={"metadata": {"path": tmp_path}})
    client.config.KernelManager.transport = "tcp" if os.name == "nt" else "ipc"
    client.execute()
    shown = ["".join(output.get("data", {}).get("text/html", "") for output in cell.outputs) for cell in book.cells]
    wanted = ["Mine: ", '<progress value="1.0" max="1">', "95% interval", "&lt;b&gt;ppo", "data:image/gif"]
    assert [words in page for words, page in zip(wanted, shown, strict=True)] == [True] * 5
    assert "data:image/png" in shown[1]
    assert [output.text for cell in book.cells for output in cell.outputs if output.get("name") == "stderr"] == []
    assert Path(tmp_path, "runs/Mine/report.html").exists()
