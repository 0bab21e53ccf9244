"""Each way to install, from unbuilt sources into a new environment. These need a package index."""

import sys
from pathlib import Path

import pytest

from outside import USE, Word, folders_of, output

pytestmark = pytest.mark.slow

# All but one of the builds are kept short.
SHORT = ["--config-settings=CUDA=0", "--config-settings=CFLAGS=-O0"]


def install(venv: Path, *what: Word) -> None:
    output(sys.executable, "-m", "venv", venv)
    output(venv / "bin" / "python", "-m", "pip", "install", "numpy")
    output(venv / "bin" / "python", "-m", "pip", "install", "--no-cache-dir", *what)


def check_that_it_stands_alone(venv: Path) -> None:
    maps = output(venv / "bin" / "python", USE)
    for name in ("libtilespill", "libdnnl"):
        assert [folder.is_relative_to(venv) for folder in folders_of(name, maps)] == [True], name


def test_from_a_git_url(source: Path, tmp_path: Path) -> None:
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        output(*git, *words)

    install(tmp_path / "venv", f"git+{source.as_uri()}")

    check_that_it_stands_alone(tmp_path / "venv")


def test_from_an_sdist(source: Path, tmp_path: Path) -> None:
    output(sys.executable, "-m", "build", "--sdist", "-o", tmp_path, source)

    install(tmp_path / "venv", *SHORT, next(tmp_path.glob("*.tar.gz")))

    check_that_it_stands_alone(tmp_path / "venv")


def test_from_a_folder(source: Path, tmp_path: Path) -> None:
    install(tmp_path / "venv", *SHORT, source)
    source.rename(tmp_path / "gone")

    check_that_it_stands_alone(tmp_path / "venv")


def test_editable(source: Path, tmp_path: Path) -> None:
    install(tmp_path / "venv", *SHORT, "--editable", source)

    maps = output(tmp_path / "venv" / "bin" / "python", USE)
    assert folders_of("libtilespill", maps) == [source / "build"]
