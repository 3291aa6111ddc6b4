"""Programs written for EvoGym 2.0.0, and the designer's exports, there and here. It fails if their numbers differ.

EvoGym needs Python 3.10: `python3.10` on PATH, or EVOGYM_PYTHON.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import OURS, compare, peer, print_table, work

from worldwright.designer._drafts import file_of, first_draft

TOLERANCE = 1e-7  # voxels


def exports(folder: Path) -> list[Path]:
    """The starter world; and a body with a cut connection beside a ball in a bowl, which loads in one order only."""
    cut = first_draft([[3, 1], [2, 4]], [[0, 0, 1], [1, 2, 3]])
    bowl = [[10, 1, 1], [11, 1, 1], [12, 1, 1], [10, 2, 1], [12, 2, 1]]
    cut["objects"] += [{"name": "ball", "cells": [[11, 2, 2]], "cuts": []}, {"name": "bowl", "cells": bowl, "cuts": []}]
    files = [folder / "starter.json", folder / "cut.json"]
    for file, draft in zip(files, [first_draft(), cut | {"metadata": {"direction": "left"}}], strict=True):
        file.write_text(file_of(json.loads(json.dumps(draft)))[0])
    return files


def main() -> None:
    evogym = peer("evogym", "evogym==2.0.0 setuptools<80", python=os.environ.get("EVOGYM_PYTHON", "python3.10"))
    with tempfile.TemporaryDirectory() as scratch:
        worlds, pythons = exports(Path(scratch)), {"evogym": evogym, "ours": OURS}
        files = {name: Path(scratch, f"{name}.npz") for name in pythons}
        speeds = compare(
            {n: work(python, "soft/soft_programs.py", n, files[n], *worlds) for n, python in pythons.items()}
        )
        theirs, ours = (dict(np.load(file)) for file in files.values())
    gaps: dict[str, float] = {}
    for key, values in theirs.items():
        name = key.partition("/")[0]
        gaps[name] = max(gaps.get(name, 0.0), np.abs(values - ours[key]).max())
    rows = []
    for name, gap in gaps.items():
        there, here = (speeds[side].get(name) for side in pythons)
        rows.append(
            [name, f"{gap:.0e}", *([f"{there:,.0f}", f"{here:,.0f}", f"{here / there:.1f}x"] if here else [""] * 3)]
        )
    print_table(["Program", "Largest difference", "EvoGym, steps per CPU-second", "Ours", "Ratio"], rows)
    if not max(gaps.values()) < TOLERANCE:
        sys.exit("The numbers differ from EvoGym's.")
