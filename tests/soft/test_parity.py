"""Against episodes recorded from Evolution Gym, and the two engines against each other."""

import jax
import numpy as np
import pytest
from evogym_reference import MECHANISMS, TASKS, angle_columns, load_trace, replay

pytestmark = pytest.mark.usefixtures("_optimised")
FULL_TURN = 2 * 3.1415926  # Evolution Gym's digits


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


def is_sign_noise(points):
    """By step: whether rounding decides the sum that signs the orientation.

    It does for a mirror-symmetric object. So does a point that starts at the centre, whose term may be up to 1.
    """
    arms = points - points.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(arms, axis=2, keepdims=True)
    arms /= np.maximum(lengths, 1e-6)
    total = (arms[..., 0] * arms[:1, :, 1] - arms[..., 1] * arms[:1, :, 0]).sum(axis=1)
    return np.abs(total) < 1e-9 + (lengths[0] < 1e-12).sum()


def assert_rewards_follow_the_angle(rewards, angles):
    """Flipper's reward is the change in its angle.

    At reset the angle would be 0, but a cosine that rounds to over 1 is replaced by 0.99999, as in Evolution Gym.
    So rounding alone decides that angle, up to the arc cosine of that.
    """
    np.testing.assert_allclose(rewards[1:], np.diff(np.unwrap(angles))[1:], rtol=0, atol=1e-8)
    at_reset = (angles[1] - rewards[0] + np.pi) % (2 * np.pi) - np.pi
    assert abs(at_reset) <= np.arccos(0.99999)


def assert_matches(trace, env, found, points):
    for column in angle_columns(env):
        ours, theirs = found["obs"][:, column], trace["obs"][:, column]
        noisy = is_sign_noise(points)
        error = np.abs((ours - theirs + np.pi) % (2 * np.pi) - np.pi)
        unsigned = np.abs(np.minimum(ours, FULL_TURN - ours) - np.minimum(theirs, FULL_TURN - theirs))
        assert error[~noisy].max(initial=0) < 1e-8
        assert unsigned[noisy].max() < 5e-3
        if str(trace["task"]) == "Flipper-v0":
            assert unsigned[1:].max() < 1e-8
            assert_rewards_follow_the_angle(found["rewards"], ours)
            # Those two pin all but the sign, which is noise here. Every other reward is compared as it is.
            unsure = noisy[:-1] | noisy[1:]
            found["rewards"][unsure] = trace["rewards"][unsure]
        ours[:] = theirs
    for name, values in found.items():
        np.testing.assert_allclose(values, trace[name], rtol=0, atol=1e-8, err_msg=name)


@pytest.mark.parametrize("name", MECHANISMS + TASKS)
def test_the_kernel_reproduces_the_trace(name, float64):
    trace = load_trace(name)
    env, found, points = replay(trace)
    assert found["obs"].shape[1:] == env.observation_space.shape
    assert_matches(trace, env, found, points)


@pytest.mark.parametrize("name", ["BridgeWalker-v0", "Carrier-v1", "ground_plane"])
def test_the_twin_reproduces_the_trace(name, float64):
    trace = load_trace(name)
    assert_matches(trace, *replay(trace, engine="jax"))
