"""A program that follows a release's manual keeps working."""

import inspect
import json

import pytest
from public_names import RECORD, REFERENCE, interface, packages, reference, still_takes

RECORDED = json.loads(RECORD.read_text("utf-8"))


def test_every_released_name_still_takes_the_same_calls():
    now = interface(whole=True)
    assert [name for name in RECORDED if name not in now] == []
    assert {name: now[name] for name, before in RECORDED.items() if not still_takes(now[name], before)} == {}


def test_nothing_is_public_by_accident():
    unrecorded = {name: takes for name, takes in interface().items() if RECORDED.get(name, "") != takes}
    assert unrecorded == {}, "If these are meant to be public, run `python tests/public_names.py`."
    assert REFERENCE.read_text("utf-8") == reference(), "Run `python tests/public_names.py`."


def test_every_function_and_class_says_what_it_is_for():
    named = {name: getattr(package, name) for package in packages() for name in package.__all__}
    described = {name: x.__doc__ for name, x in named.items() if isinstance(x, type) or inspect.isroutine(x)}
    assert [name for name, text in described.items() if not text or text.startswith(f"{name}(")] == []


@pytest.mark.parametrize(
    ("now", "fits"),
    [
        ("a b=1 * c=2", True),
        ("a b=1 d=0 * e=0 c=2", True),
        ("a b=1 c=2", True),
        ("a d=0 b=1 * c=2", False),
        ("a * b=1 c=2", False),
        ("a b=2 * c=2", False),
        ("z b=1 * c=2", False),
        ("a b=1 * c=2 d", False),
        ("a b=1", False),
    ],
)
def test_which_changes_count_as_breaks(now, fits):
    assert still_takes(now.split(), ["a", "b=1", "*", "c=2"]) == fits
