"""What the tests of the installed package share. `make test-wheel` sets TS_TEST_BUILD."""

import os
import shutil
from pathlib import Path

import pytest

from outside import ROOT, output


@pytest.fixture(scope="session")
def build() -> Path:
    return ROOT / os.environ.get("TS_TEST_BUILD", "build")


@pytest.fixture
def source(tmp_path: Path) -> Path:
    """A copy of the working tree, with nothing built."""
    if not (ROOT / ".git").exists():
        pytest.skip("the tests are not in a git checkout")
    listing = output("git", "-C", ROOT, "ls-files", "-z", "-co", "--exclude-standard")
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    return tmp_path / "source"
