"""The traits as a type checker sees them."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = """
from trait_worlds import BothWays, Grid, Slider

from worldwright.agents import QLearningAgent
from worldwright.traits import BoxContinuousActionEnv

agent = QLearningAgent(25, 4)
agent.train(Grid(), 10)
agent.train(BothWays(), 10)
steered: BoxContinuousActionEnv = Slider()
agent.train(Slider(), 10)  # rejected
steered = Grid()  # rejected
"""


def test_mypy_rejects_a_tabular_agent_on_an_environment_with_no_state_index(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    # Libraries are left unread, which saves a minute and changes nothing here.
    command = [sys.executable, "-m", "mypy", "program.py", "--follow-imports=silent", "--no-site-packages"]
    environment = os.environ | {"MYPYPATH": os.pathsep.join(str(ROOT / folder) for folder in ("src", "tests"))}
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    rejected = [number for number, line in enumerate(PROGRAM.splitlines(), 1) if "rejected" in line]
    assert [int(number) for number in re.findall(r"program.py:(\d+): error", output)] == rejected
    assert 'expected "DiscreteEnv |' in output
