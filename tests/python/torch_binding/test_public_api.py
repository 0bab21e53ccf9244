"""The Python API only ever grows: public_api.txt has what programs may rely on."""

import inspect

import pytest

import public_api
import tilespill
from public_api import HOW_TO_RECORD, additions, breaks, keeps, recorded


def test_nothing_that_is_recorded_has_gone_or_changed():
    found = breaks(recorded())
    assert not found, "\n".join(["Old programs would break:", *found])


def test_everything_public_is_recorded():
    new = [f"{name} {text}" for name, text in additions(recorded()).items()]
    advice = f"Make these private, or keep them for ever: `{HOW_TO_RECORD}` records them."
    assert not new, "\n".join([advice, *new])


def test_a_public_module_exports_all_that_it_defines():
    for module in public_api.public_modules():
        for name, value in vars(module).items():
            is_own = callable(value) and inspect.getmodule(value) is module
            assert not is_own or name.startswith("_") or name in module.__all__, (module, name)


def test_a_removal_a_change_and_an_addition_are_each_noticed(monkeypatch):
    monkeypatch.setattr(tilespill, "__all__", [*set(tilespill.__all__) - {"map"}, "new"])
    monkeypatch.setattr(tilespill, "new", lambda size=1: None, raising=False)
    monkeypatch.setattr(tilespill, "report", lambda call: None)

    assert [each.split()[0] for each in breaks(recorded())] == ["tilespill.map", "tilespill.report"]
    assert additions(recorded())["tilespill.new"] == "(size=1)"


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("(a)", "(a, b=1, *, c=2)", True),
        ("(a, *, b=1, c=2)", "(a=0, b=1, *, d=3, c=2)", True),
        ("(*a, **b)", "(*c, d=1, **e)", True),
        ("(a)", "(a, b)", False),
        ("(a)", "(a, *, b)", False),
        ("(a)", "(b)", False),
        ("(a)", "(a, /)", False),
        ("(a=1)", "(a=2)", False),
        ("(a=1)", "(a)", False),
        ("(a=1)", "(*, a=1)", False),
        ("(a, b)", "(b, a)", False),
        ("(*, a=1)", "()", False),
        ("(*a)", "(b=1, *a)", False),
        ("(*a)", "()", False),
        ("(**a)", "()", False),
        ("attribute", "()", False),
    ],
)
def test_a_signature_is_kept_only_if_every_old_call_means_the_same(old, new, is_kept):
    assert keeps(old, new) == is_kept
