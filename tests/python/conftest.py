"""Points the tests at one build, and gives them its devices.

`make test-python` sets TS_TEST_BUILD (the build folder) and TS_TEST_CUDA (what the device "cuda"
is: standins, real or none).
"""

import ctypes
import os
import signal
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("TS_TEST_BUILD", "build")

# The options of whoever runs the tests must not reach them, or the commands that they start.
for option in ("DEVICE_MEMORY", "HOST_MEMORY", "THREADS", "TRACE", "SPILL_DIR"):
    os.environ.pop(f"TILESPILL_{option}", None)
os.environ["TILESPILL_DEVICES"] = "cpu"
os.environ["TILESPILL_CHECK_PLANS"] = "1"
os.environ["TILESPILL_LIBRARY"] = str(BUILD / "libtilespill.so")

# A shell starts background jobs with SIGINT ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The stand-ins forward to the first real cuDNN in the process. Make that the toolkit's: the one
# that a test's `import torch` brings may be too new to work without a driver, as 9.28 is.
if os.environ.get("TS_TEST_CUDA") == "standins":
    ctypes.CDLL(os.environ["TILESPILL_CUDNN"]).cudnnGetVersion()


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(params=["cpu", "cpu-staged", "cuda"])
def device(request):
    if request.param == "cuda" and os.environ.get("TS_TEST_CUDA", "none") == "none":
        pytest.skip("the build has no CUDA device, or pytest was not started by make")
    return request.param
