"""Train with the defaults, matches and report included, and then play 200 games.

Usage: games_learning.py AGENT GAME
"""

import functools
import json
import sys
import time

import numpy as np

import worldwright as ww
from worldwright.cli import main

LINES = [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {0, 3, 6}, {1, 4, 7}, {2, 5, 8}, {0, 4, 8}, {2, 4, 6}]
RNG = np.random.default_rng(0)


@functools.cache
def move_values(own, other):
    def value(cell):
        if any(line <= own | {cell} for line in LINES):
            return 1
        return -max(move_values(other, own | {cell}).values(), default=0)

    return {cell: value(cell) for cell in range(9) if cell not in own | other}


def perfect_tic_tac_toe(obs):
    values = move_values(*(frozenset(np.flatnonzero(plane).tolist()) for plane in obs["observation"].reshape(9, 2).T))
    return RNG.choice([cell for cell in values if values[cell] == max(values.values())])


def perfect_nim(obs):
    """Leave piles whose exclusive or is zero (Bouton, 1901), or else play at random."""
    piles, legal = np.asarray(obs["observation"]), np.flatnonzero(obs["action_mask"])
    total = np.bitwise_xor.reduce(piles)
    return RNG.choice([m for m in legal if piles[m // 4] ^ total == piles[m // 4] - m % 4 - 1] or legal)


if __name__ == "__main__":
    agent, game = sys.argv[1:]
    opponent = {
        "TicTacToe-v0": perfect_tic_tac_toe,
        "ConnectFour-v0": ww.agents.TreeSearch(200),
        "nim": perfect_nim,
    }.get(game)
    if game == "nim":
        main(["new", game := "nim.py", "--style", "game"])
    began = time.perf_counter()
    policy = ww.train(game, agent, progress=False).policy
    figures = {"seconds": time.perf_counter() - began, "training_cpu_seconds": time.process_time()}
    for depth in (64, 0):
        result = ww.evaluate(game, policy.searching(depth), 200, seed=1000, opponent=opponent)
        figures |= {f"{name} {depth}": 200 * share for name, share in result.info.items()}
        figures[f"return {depth}"] = result.mean_return
    print(json.dumps(figures))
