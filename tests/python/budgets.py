"""Finds the smallest budget for a call, as a user would: by reading the error."""

import re

import pytest

from tilespill import OutOfMemoryError
from tilespill.lowlevel import Context, parse_budget


def smallest_budget(device, call):
    with Context(device, device_memory=1) as context, pytest.raises(OutOfMemoryError) as refusal:
        call(context)
    advice = re.search(r"at least ((?:(?!at least).)+)\.$", str(refusal.value))
    assert advice, refusal.value
    return parse_budget(advice[1])


def run_within(device, budget, call):
    """Returns the call's summary."""
    with Context(device, device_memory=budget) as context:
        call(context)
        summary = context.summary()
    assert summary.peak_device_bytes <= budget
    return summary
