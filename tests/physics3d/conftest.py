import pytest

pytest.importorskip("mujoco")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    """MuJoCo writes its warnings to a file in the working directory."""
    monkeypatch.chdir(tmp_path)
