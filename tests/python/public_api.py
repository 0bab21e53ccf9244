"""Describes the package's public API, and compares it with public_api.txt.

    PYTHONPATH=python python tests/python/public_api.py

adds to that file what is new. It has no annotations, and nothing that a class inherits from Python
or PyTorch, so it is the same with every version of those.
"""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import pkgutil
import sys
from pathlib import Path

import tilespill

BASELINE = Path(__file__).with_suffix(".txt")
HOW_TO_RECORD = "PYTHONPATH=python python tests/python/public_api.py"

# The package makes these, so their constructors are its own affair.
RETURNED_ONLY = {
    *("Comparison", "Report", "Watch", "SharedArray", "IndiceData"),
    *("Finding", "Ranks", "Summary", "Tape", "Tile", "Value", "View"),
}
PROTOCOLS = {
    *("__call__", "__enter__", "__exit__", "__len__", "__iter__", "__getitem__", "__add__"),
    *("__radd__", "__array_interface__", "__cuda_array_interface__"),
}


def public_modules(package=tilespill):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def describe(*, inherited):
    """Each name's description. Without `inherited`, a class leaves out what a public base has."""
    exports = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in public_modules()
        for name in module.__all__
    }
    homes = {}
    for name, value in exports.items():
        if id(value) not in homes or name == _defined_as(value):
            homes[id(value)] = name

    lines = {}
    for name, value in exports.items():
        if homes[id(value)] != name:
            lines[name] = f"is {homes[id(value)]}"
        elif inspect.isclass(value):
            lines |= _describe_class(name, value, homes, inherited)
        else:
            lines[name] = _describe(value)
    return lines


def _defined_as(value):
    return f"{getattr(value, '__module__', '')}.{getattr(value, '__name__', '')}"


def _is_ours(cls):
    return cls.__module__.startswith("tilespill.")


def _describe_class(name, cls, homes, inherited):
    constructor = next(each for each in cls.__mro__ if "__init__" in vars(each))
    is_callable = _is_ours(constructor) and cls.__name__ not in RETURNED_ONLY
    lines = {name: _signature(cls.__init__, bound=True) if is_callable else "class"}

    bases = [each for each in cls.__mro__[1:-1] if id(each) in homes or not _is_ours(each)]
    for base in bases:
        is_nearest = not any(base in other.__mro__[1:] for other in bases)
        if inherited or is_nearest:
            lines[f"{name}<{homes.get(id(base), base.__name__)}"] = "base"

    shown = {} if inherited else {k: v for base in bases[::-1] for k, v in _members(base).items()}
    for member, text in _members(cls).items():
        if shown.get(member) != text:
            lines[f"{name}.{member}"] = text
    return lines


@functools.cache
def _members(cls):
    if issubclass(cls, enum.Enum):
        return {each.name: f"equals {each.value!r}" for each in cls}
    members = {}
    for owner in filter(_is_ours, reversed(cls.__mro__)):
        members |= dict.fromkeys(_attributes(owner), "attribute")
        members |= {
            name: _describe(value, bound=True)
            for name, value in vars(owner).items()
            if _is_public(name)
        }
    return {name: text for name, text in members.items() if _is_public(name)}


def _is_public(name):
    return not name.startswith("_") or name in PROTOCOLS


def _attributes(cls):
    """Those that the class annotates, and those that its methods assign."""
    (definition,) = (
        each for each in _statements(cls.__module__) if getattr(each, "name", None) == cls.__name__
    )
    yield from inspect.get_annotations(cls)
    for node in ast.walk(definition):
        if (
            isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and ast.unparse(node.value) == "self"
        ):
            yield node.attr


@functools.cache
def _statements(module):
    return ast.parse(inspect.getsource(sys.modules[module])).body


def _describe(value, *, bound=False):
    """A field, a property and a plain attribute are all read in the same way."""
    if isinstance(value, classmethod):
        return _signature(value.__func__, bound=True)
    if inspect.isfunction(value):
        return _signature(value, bound=bound)
    if isinstance(value, staticmethod):
        return _signature(value.__func__, bound=False)
    return "module" if inspect.ismodule(value) else "attribute"


class _Text(str):
    __repr__ = str.__str__


def _signature(function, *, bound):
    def plain(parameter):
        default = parameter.default
        if dataclasses.is_dataclass(default) and default == type(default)():
            default = _Text(f"{type(default).__name__}()")  # Its fields may grow.
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = list(inspect.signature(function).parameters.values())
    return str(inspect.Signature(map(plain, parameters[bound:])))


def keeps(old, new):
    """Whether all that worked under the old description works the same under the new."""
    if old == new or (old == "class" and new.startswith("(")):
        return True
    if not (old.startswith("(") and new.startswith("(")):
        return False
    old, new = (ast.parse(f"def f{each}: pass").body[0].args for each in (old, new))
    old_order, new_order = ([a.arg for a in each.posonlyargs + each.args] for each in (old, new))
    old_keywords, new_keywords = (
        {a.arg for a in each.args + each.kwonlyargs} for each in (old, new)
    )
    old_defaults, new_defaults = map(_defaults, (old, new))
    added = {*new_order, *new_keywords} - {*old_order, *old_keywords}
    return (
        old_order == (new_order if old.vararg else new_order[: len(old_order)])
        and old_keywords <= new_keywords
        and old_defaults.items() <= new_defaults.items()
        and added <= new_defaults.keys()
        and bool(new.vararg or not old.vararg)
        and bool(new.kwarg or not old.kwarg)
    )


def _defaults(arguments):
    positional = zip(
        (arguments.posonlyargs + arguments.args)[::-1], arguments.defaults[::-1], strict=False
    )
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return {each.arg: ast.dump(value) for each, value in (*positional, *keywords) if value}


def recorded():
    return dict(line.split(" ", 1) for line in BASELINE.read_text().splitlines())


def breaks(baseline):
    now = describe(inherited=True)
    return [
        f"{name} was {old}, and is {now.get(name, 'gone')}"
        for name, old in baseline.items()
        if name not in now or not keeps(old, now[name])
    ]


def additions(baseline):
    now = describe(inherited=True)
    wanted = describe(inherited=False) | {name: now[name] for name in baseline.keys() & now.keys()}
    return {name: text for name, text in wanted.items() if baseline.get(name) != text}


if __name__ == "__main__":
    if found := breaks(recorded()):
        sys.exit("\n".join(["Nothing was recorded, since old programs would break:", *found]))
    lines = recorded() | additions(recorded())
    BASELINE.write_text("".join(f"{name} {text}\n" for name, text in sorted(lines.items())))
