import subprocess
import sys

import gymnasium
import pytest
from worlds import Slider

import worldwright as ww
from worldwright.sources import registry
from worldwright.sources.source import resolve

SOURCE = """
from dataclasses import dataclass
from worlds import Slider

@dataclass
class Settings:
    label: str = "é"

class Base(Slider):
    pass

class Mine(Base):
    pass
"""


@pytest.mark.parametrize("encoded", [SOURCE.encode(), SOURCE.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_gives_its_one_environment(tmp_path, encoded):
    (path := tmp_path / "my envé.py").write_bytes(encoded)
    env = ww.make(path, speed=2)
    assert (type(env).__name__, env.speed) == ("Mine", 2.0)
    assert type(ww.make(str(path))) is type(env)
    assert type(ww.make(f"{path}:Base")).__name__ == "Base"


def test_an_edited_file_is_read_again_and_ambiguity_is_named(tmp_path):
    (path := tmp_path / "env.py").write_text(SOURCE, "utf-8")
    ww.make(path)
    path.write_text(SOURCE + "class Other(Base): pass\n", "utf-8")
    with pytest.raises(ValueError, match=r"defines Mine, Other\. Say which one"):
        ww.make(path)
    with pytest.raises(ValueError, match="Did you mean 'Mine'"):
        ww.make(f"{path}:mine")


def test_import_strings_and_gymnasium_ids():
    assert type(ww.make("worlds:Slider")) is Slider
    assert ww.make("gym:Pendulum-v1", g=3.0).unwrapped.g == 3


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("cartpole", {}, "Did you mean 'CartPole-v1'"),
        ("Blackjack-v1", {}, "Did you mean 'gym:Blackjack-v1'"),
        ("gym:CartPol-v1", {}, "CartPole"),
        ("nowhere.py", {}, "There is no file"),
        ("no_such_package.envs:Thing", {}, "There is no module"),
        ("CartPole-v1", {"gravty": 1}, "Did you mean 'gravity'"),
    ],
)
def test_what_cannot_be_made_is_explained(source, arguments, message):
    with pytest.raises(ValueError, match=message):
        ww.make(source, **arguments)


def test_register_serves_make_and_gymnasium(monkeypatch):
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    ww.register("Quick-v0", Slider, kwargs={"speed": 0.5})
    try:
        assert ww.make("Quick-v0").speed == gymnasium.make("worldwright/Quick-v0").unwrapped.env.speed == 0.5
        with pytest.raises(ValueError, match="already registered"):
            ww.register("Quick-v0", Slider)
    finally:
        del gymnasium.registry["worldwright/Quick-v0"]


def test_other_packages_add_ids_through_entry_points(tmp_path):
    (info := tmp_path / "extra-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[worldwright.envs]\nExtra-v0 = extra_envs:build\n")
    (tmp_path / "extra_envs.py").write_text("def build(size): return size + 1")
    check = "import sys, worldwright as ww; print(ww.registered()['Extra-v0'], 'extra_envs' in sys.modules, "
    check += "ww.make('Extra-v0', size=1), 'jax' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", check], cwd=tmp_path, text=True)
    assert output == "From the package extra False 2 False\n"


def test_a_data_file_goes_to_what_opens_its_suffix(tmp_path, monkeypatch):
    (tmp_path / "level_reader.py").write_text(
        "from worlds import Slider\ndef read(path, scale=1): return Slider(scale * float(path.read_text()))"
    )
    (tmp_path / "first.LEVEL").write_text("0.25")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(registry.openers, ".level", "level_reader:read")
    assert ww.make("first.LEVEL", scale=2).speed == 0.5
    assert (resolve("first.LEVEL").name, *resolve("first.LEVEL").recipe) == ("first", str(tmp_path / "first.LEVEL"), {})
    with pytest.raises(ValueError, match="Did you mean 'scale'"):
        ww.make("first.LEVEL", scal=2)
