"""How the package finds the shared library. Each case needs an interpreter of its own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tilespill.lowlevel import version

LIBRARY = Path(os.environ["TILESPILL_LIBRARY"])
PRINT_VERSION = "import tilespill.lowlevel as ts; print(ts.version())"


@pytest.fixture
def checkout(root, tmp_path):
    """The package in a checkout where nothing is built."""
    shutil.copytree(root / "python", tmp_path / "python")
    return tmp_path


def run(checkout, code, **variables):
    environment = os.environ | {"TILESPILL_LIBRARY": "", "PYTHONPATH": str(checkout / "python")}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment | variables, text=True, capture_output=True)


def test_the_package_and_the_library_have_one_version(root):
    assert (
        re.search(r'^version = "(.*)"', (root / "pyproject.toml").read_text(), re.M)[1] == version()
    )


def test_the_checkouts_build_is_found(checkout):
    (checkout / "build").symlink_to(LIBRARY.parent)

    assert run(checkout, PRINT_VERSION).stdout.strip() == version()


def test_a_wheels_own_library_comes_before_the_checkouts(checkout):
    own = checkout / "python" / "tilespill" / "_lib"
    for folder in (checkout / "build", own):
        folder.symlink_to(LIBRARY.parent)

    found = run(checkout, "from tilespill._native.library import locate; print(locate())").stdout

    assert Path(found).parent == own


def test_the_systems_loader_is_asked_last(checkout):
    search_path = f"{LIBRARY.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}"

    assert run(checkout, PRINT_VERSION, LD_LIBRARY_PATH=search_path).stdout.strip() == version()


@pytest.mark.parametrize("wrong", ["/nowhere/libtilespill.so", "libm.so.6"])
def test_a_wrong_variable_is_an_error_even_beside_a_good_build(checkout, wrong):
    (checkout / "build").symlink_to(LIBRARY.parent)

    complaint = run(checkout, PRINT_VERSION, TILESPILL_LIBRARY=wrong).stderr

    assert f"LibraryError: cannot load {wrong}" in complaint


def test_neither_numpy_nor_pytorch_is_imported(checkout):
    code = f"{PRINT_VERSION}; import sys; assert not {{'numpy', 'torch'}} & set(sys.modules)"

    result = run(checkout, code, TILESPILL_LIBRARY=str(LIBRARY))

    assert result.returncode == 0, result.stderr
