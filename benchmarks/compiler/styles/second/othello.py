import gymnasium as gym
import numpy as np

N = 6
FULL = (1 << N * N) - 1
NOT_LEFT = FULL ^ sum(1 << N * r for r in range(N))
NOT_RIGHT = FULL ^ sum(1 << N * r + N - 1 for r in range(N))
SHIFTS = [(1, NOT_LEFT), (-1, NOT_RIGHT), (N, FULL), (-N, FULL), (N + 1, NOT_LEFT), (N - 1, NOT_RIGHT), (1 - N, NOT_LEFT), (-N - 1, NOT_RIGHT)]


def shift(bits, by, mask):
    return (bits << by if by > 0 else bits >> -by) & mask


def flips(own, other, move):
    total = 0
    for direction in SHIFTS:
        line, at = 0, shift(move, *direction)
        while at & other:
            line, at = line | at, shift(at, *direction)
        total |= line if at & own else 0
    return total


def moves(own, other):
    return [i for i in range(N * N) if not (own | other) >> i & 1 and flips(own, other, 1 << i)]


def play(own, other, i):
    turned = flips(own, other, 1 << i)
    return own | turned | 1 << i, other ^ turned


def negamax(own, other, depth):
    if depth == 0 or not (legal := moves(own, other)):
        return bin(own).count("1") - bin(other).count("1"), None
    return max((-negamax(*reversed(play(own, other, i)), depth - 1)[0], i) for i in legal)


class Task(gym.Env):
    def __init__(self):
        self.action_space = gym.spaces.Discrete(N * N)
        self.observation_space = gym.spaces.Dict({"observation": gym.spaces.MultiBinary((2, N, N)), "action_mask": gym.spaces.MultiBinary(N * N)})

    def observe(self):
        planes = [[int(bit) for bit in format(bits, f"0{N * N}b")[::-1]] for bits in (self.me, self.them)]
        mask = np.zeros(N * N, np.int8)
        mask[moves(self.me, self.them) or [0]] = 1
        return {"observation": np.reshape(planes, (2, N, N)).astype(np.int8), "action_mask": mask}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.me, self.them = 1 << 14 | 1 << 21, 1 << 15 | 1 << 20
        return self.observe(), {}

    def step(self, action):
        self.me, self.them = play(self.me, self.them, int(action))
        while (reply := negamax(self.them, self.me, 1)[1]) is not None:
            self.them, self.me = play(self.them, self.me, reply)
            if moves(self.me, self.them):
                break
        over = not moves(self.me, self.them)
        return self.observe(), np.sign(self.me.bit_count() - self.them.bit_count()) * over, over, False, {}
