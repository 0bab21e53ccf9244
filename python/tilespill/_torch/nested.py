"""Finds and replaces things inside arguments and results."""

import copy
import dataclasses
import operator
from collections.abc import Callable, Iterable
from typing import Any

# Most of what a call is given. They hold nothing, and `replace` leaves them alone.
_ATOMS = frozenset({int, float, bool, str, type(None)})


def collect(value: Any, kind: Any) -> list[Any]:
    """The instances of `kind` in lists, tuples, dicts and dataclasses, in a fixed order."""
    found: list[Any] = []
    _search((value,), kind, found)
    return found


def _search(values: Iterable[Any], kind: Any, found: list[Any]) -> None:
    for value in values:
        if isinstance(value, kind):
            found.append(value)
        elif type(value) in _ATOMS:
            continue
        elif isinstance(value, (list, tuple)):
            _search(value, kind, found)
        elif isinstance(value, dict):
            _search(value.values(), kind, found)
        elif _is_record(value):
            _search(_fields(value).values(), kind, found)


def replace(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """A container in which nothing changes is not copied."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, (list, tuple)):
        items = [each if type(each) in _ATOMS else replace(each, kind, change) for each in value]
        if all(map(operator.is_, items, value)):
            return value
        return type(value)(*items) if hasattr(value, "_make") else type(value)(items)
    if isinstance(value, dict) and value:
        return _with(value, dict(value), kind, change, type(value).__setitem__)
    if _is_record(value):
        return _with(value, _fields(value), kind, change, object.__setattr__)
    return value


def _with(
    value: Any,
    parts: dict[Any, Any],
    kind: Any,
    change: Callable[[Any], Any],
    assign: Callable[[Any, Any, Any], None],
) -> Any:
    result = value
    for key, old in parts.items():
        if (new := replace(old, kind, change)) is not old:
            result = copy.copy(value) if result is value else result
            assign(result, key, new)
    return result


def _is_record(value: Any) -> bool:
    return hasattr(type(value), "__dataclass_fields__")


def _fields(record: Any) -> dict[str, Any]:
    return {each.name: getattr(record, each.name, None) for each in dataclasses.fields(record)}
