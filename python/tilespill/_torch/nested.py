"""Finds and replaces things inside arguments and results."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any


def collect(value: Any, kind: Any, found: list[Any] | None = None) -> list[Any]:
    """The instances of `kind` in lists, tuples, dicts and dataclasses, in a fixed order."""
    found = [] if found is None else found
    if isinstance(value, kind):
        found.append(value)
    elif isinstance(value, (list, tuple)):
        for each in value:
            collect(each, kind, found)
    elif isinstance(value, dict):
        for each in value.values():
            collect(each, kind, found)
    elif _is_record(value):
        for field in dataclasses.fields(value):
            collect(getattr(value, field.name, None), kind, found)
    return found


def replace(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """A container in which nothing changes is not copied."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, (list, tuple)):
        items = [replace(each, kind, change) for each in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(*items) if hasattr(value, "_make") else type(value)(items)
    if isinstance(value, dict):
        return _with(value, dict(value), kind, change, type(value).__setitem__)
    if _is_record(value):
        parts = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
        return _with(value, parts, kind, change, object.__setattr__)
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
