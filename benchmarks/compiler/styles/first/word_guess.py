import string

import gymnasium as gym
import numpy as np

WORDS = "crane slate pious mound light brick vapor jelly fuzzy whelp adobe quirk nymph glove stare toast".upper().split()


class Task(gym.Env):
    def __init__(self):
        self.action_space = gym.spaces.Discrete(len(WORDS))
        self.observation_space = gym.spaces.MultiDiscrete([4] * 26 + [len(WORDS) + 1])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.secret = self.np_random.choice(WORDS)
        self.known = dict.fromkeys(string.ascii_uppercase, 0)
        self.pattern, self.guesses = "." * 5, []
        return self._obs(), {}

    def _obs(self):
        candidates = [w for w in WORDS if all(p in (".", ch) for p, ch in zip(self.pattern, w)) and w not in self.guesses]
        return np.array(list(self.known.values()) + [len(candidates)])

    def step(self, action):
        guess = WORDS[action]
        self.guesses += [guess]
        marks = ""
        for i, ch in enumerate(guess):
            mark = 3 if self.secret[i] == ch else 2 if self.secret.count(ch) else 1
            self.known[chr(ord(ch))] = max(self.known[ch], mark)
            marks += " -yG"[mark]
            if mark == 3:
                self.pattern = self.pattern[:i] + ch + self.pattern[i + 1 :]
        won = marks == "G" * 5
        return self._obs(), won + 0.02 * len(marks.replace("-", "")), won or len(self.guesses) == 6, False, {"marks": f"{guess.lower():>6}:{marks}"}
