import jax
import pytest

pytest.importorskip("mujoco")


@pytest.fixture(autouse=True, scope="module")
def _compile_quickly():
    """These programs run for a moment, and their physics is MuJoCo's."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    """MuJoCo writes its warnings to a file in the working directory."""
    monkeypatch.chdir(tmp_path)
