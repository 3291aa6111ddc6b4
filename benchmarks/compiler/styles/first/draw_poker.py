import functools
import itertools
import operator
import random
from collections import Counter

import numpy as np
from gymnasium import spaces

RANKS, SUITS = "23456789TJQKA", "shdc"


@functools.total_ordering
class Card:
    def __init__(self, text):
        self.rank, self.suit = RANKS.index(text[0]), text[1]

    def __eq__(self, other):
        return (self.rank, self.suit) == (other.rank, other.suit)

    def __lt__(self, other):
        return self.rank < other.rank

    def __hash__(self):
        return hash((self.rank, self.suit))

    def __str__(self):
        return RANKS[self.rank] + self.suit

    def __int__(self):
        return 4 * self.rank + SUITS.find(self.suit)


def strength(hand):
    groups = sorted(Counter(card.rank for card in hand).items(), key=operator.itemgetter(1, 0), reverse=True)
    ranks, counts = zip(*groups)
    straight = len(ranks) == 5 and all(a - b == 1 for a, b in itertools.pairwise(ranks))
    flush = len({card.suit for card in hand}) == 1
    table = {(4, 1): 7, (3, 2): 6, (3, 1, 1): 3, (2, 2, 1): 2, (2, 1, 1, 1): 1}
    return max(table.get(counts, 0), 8 * (straight and flush), 5 * flush, 4 * straight), ranks


class Task:
    """Draw poker against the house. It has Gymnasium's methods and no base."""

    action_space = spaces.MultiBinary(5)
    observation_space = spaces.MultiBinary(52)

    def __init__(self):
        self.rng = random.Random()

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = random.Random(seed)
        self.deck = [Card("".join(pair)) for pair in itertools.product(RANKS, SUITS)]
        self.rng.shuffle(self.deck)
        self.hand, self.draws = sorted(self.deck.pop() for _ in range(5)), 0
        return self.encode(), {}

    def encode(self):
        out = np.zeros(52, "int8")
        out[list(map(int, self.hand))] = 1
        return out

    def step(self, action):
        kept = list(itertools.compress(self.hand, action))
        missing = 5 - len(kept)
        self.hand, self.deck = sorted(kept + self.deck[:missing]), self.deck[missing:]
        self.draws += 1
        if self.draws < 3:
            return self.encode(), 0, False, False, {}
        house = max(itertools.combinations(self.rng.sample(self.deck, 6), 5), key=strength)
        mine, theirs = strength(self.hand), strength(house)
        return self.encode(), (mine > theirs) - (mine < theirs), True, False, {"hand": " ".join(map(str, self.hand))}
