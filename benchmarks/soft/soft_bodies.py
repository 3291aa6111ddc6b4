"""The bodies that every contender is given. It needs NumPy alone, so that the peer can import it."""

import numpy as np


def bodies(size: int, count: int, seed: int = 0) -> list:
    """Random square bodies. They keep drawing cells until they are connected and have an actuator."""
    rng, found = np.random.RandomState(seed), []
    while len(found) < count:
        body = rng.choice(5, (size, size), p=[0.2 if size <= 5 else 0.1, *[0.2 if size <= 5 else 0.225] * 4])
        if _is_connected(body > 0) and (body >= 3).any():
            found.append(body)
    return found


def _is_connected(filled: np.ndarray) -> bool:
    reached = np.zeros_like(filled)
    reached.flat[filled.argmax()] = True
    for _ in range(filled.size):
        wider = np.pad(reached, 1)
        reached = filled & (reached | wider[:-2, 1:-1] | wider[2:, 1:-1] | wider[1:-1, :-2] | wider[1:-1, 2:])
    return bool((reached == filled).all())
