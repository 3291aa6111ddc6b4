"""Run by test_compiled.py, since the number of devices is fixed when JAX starts."""

import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from worlds import Counter, Noise, Slider, play, same_tree, variant

import worldwright as ww
from worldwright.agents import PPO

one = jax.devices()[:1]
assert len(ww.batch(Noise(), 8).reset(jax.random.key(0))[0].sharding.device_set) == 2
assert ww.batch(Noise(), 7).mesh is None
actions = np.zeros((20, 8), int)
assert same_tree(play(ww.batch(Noise(), 8), actions), play(ww.batch(Noise(), 8, devices=one), actions))

move = ww.kernel(lambda position, speed: position + speed)
kernelled = type(variant(Slider, transition=lambda self, world, action, key: move(world, self.speed)))
envs = ww.batch([kernelled(speed, 0.0) for speed in (0.125, 0.25, 0.5, 1.0)])
assert play(envs, np.ones((2, 4, 1)))[1].obs[1].ravel().tolist() == [0.25, 0.5, 1.0, 2.0]
assert play(ww.batch(Counter, 4), np.ones((2, 4), int))[1].obs[1, :, 0].tolist() == [2] * 4


def train(out, stop_at=None, **options):
    def callback(record):
        record.update_env(speed=0.2)
        if record.steps == stop_at:
            raise InterruptedError

    agent = PPO(num_envs=4, rollout_steps=8, epochs=1, minibatches=1, hidden=(8,))
    return ww.train(Slider(), agent, 128, out=Path(sys.argv[1], out), callback=callback, progress=False, **options)


whole = train("whole", eval_episodes=2)
with pytest.raises(InterruptedError):
    train("broken", stop_at=64)
assert same_tree(whole.policy, train("broken", resume=True, eval_episodes=0).policy)
