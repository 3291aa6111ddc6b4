import pytest

pytest.importorskip("mujoco")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    """Starters and runs are written to the working directory."""
    monkeypatch.chdir(tmp_path)
