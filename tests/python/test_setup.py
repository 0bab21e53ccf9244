"""scripts/setup, on a pretend machine whose PATH holds only the fakes below."""

import ast
import os
import re
import shutil
import subprocess

import pytest

# A package is installed when a file of its name is in $STATE.
FAKES = {
    "id": "echo ${FAKE_UID:-0}",
    "sudo": 'echo sudo >>"$STATE/log"; exec "$@"',
    "cc": """
        case "$*" in --version) echo gcc ;; *-I/opt/dnnl*) ;;
        *-ldnnl*) cat >/dev/null; test -e "$STATE/libdnnl-dev"; exit ;; esac
        test "$1" = --version || cat >/dev/null""",
    "apt-get": """
        case "$*" in *install*) ;; *) exit ;; esac
        sleep "${DELAY:-0}"
        for word; do case $word in lib*) echo "apt $word" >>"$STATE/log"
            test -n "$USELESS" || : >"$STATE/$word" ;; esac; done""",
    "python": """
        case "$*" in '-c ' | '-c import numpy') ;; '-c import '*) test -e "$STATE/${2#import }" ;;
        '-m pip install --quiet '*) shift 4; cat "${GATE:-/dev/null}"
            echo "pip $*" >>"$STATE/log"
            for package; do : >"$STATE/${package%==*}"; done ;;
        *) exit 1 ;; esac""",
}
TOOLS = ["bash", "cat", "dirname", "env", "flock", "mktemp", "rm", "sleep"]


class Machine:
    def __init__(self, root, folder):
        self.folder, self.bin = folder, folder / "bin"
        self.bin.mkdir()
        (folder / "log").touch()
        (folder / "scripts").mkdir()
        self.script = shutil.copy(root / "scripts" / "setup", folder / "scripts")
        for tool in TOOLS:
            (self.bin / tool).symlink_to(shutil.which(tool))
        for name, body in FAKES.items():
            (self.bin / name).write_text(f"#!/bin/sh\n{body}\n")
            (self.bin / name).chmod(0o755)

    def start(self, group, **variables):
        environment = {"PATH": self.bin, "STATE": self.folder, **variables}
        return subprocess.Popen(
            [self.script, group], env=environment, text=True, stderr=subprocess.PIPE
        )

    def setup(self, group, **variables):
        """Returns the exit status and what was said."""
        process = self.start(group, **variables)
        said = process.communicate()[1]
        return process.returncode, said

    def log(self):
        return (self.folder / "log").read_text().splitlines()


@pytest.fixture
def machine(root, tmp_path):
    return Machine(root, tmp_path)


def test_only_what_is_missing_is_installed_and_only_once(machine):
    assert machine.setup("build") == (0, "setup: installing with apt-get: libdnnl-dev\n")
    assert machine.setup("build") == (0, "")
    assert machine.log() == ["apt libdnnl-dev"]


def test_parallel_runs_install_once(machine):
    processes = [machine.start("build", DELAY="0.2") for _ in range(3)]
    for process in processes:
        process.communicate()

    assert [process.returncode for process in processes] == [0, 0, 0]
    assert machine.log() == ["apt libdnnl-dev"]


def test_a_library_given_through_the_flags_counts(machine):
    assert machine.setup("build", CPPFLAGS="-I/opt/dnnl") == (0, "")


def test_a_user_goes_through_sudo(machine):
    assert machine.setup("build", FAKE_UID="1000")[0] == 0
    assert machine.log()[-2:] == ["sudo", "apt libdnnl-dev"]


@pytest.mark.parametrize("absent", ["apt-get", "sudo"])
def test_where_it_cannot_install_it_says_what_to(machine, absent):
    (machine.bin / absent).unlink()

    status, said = machine.setup("build", FAKE_UID="1000")

    assert (status, machine.log()) == (1, [])
    assert "libdnnl-dev" in said


def test_an_install_that_does_not_help_is_an_error(machine):
    status, said = machine.setup("build", USELESS="1")

    assert status == 1
    assert "still not usable: libdnnl-dev" in said


def test_mpi_is_a_group_of_its_own(machine):
    for name in ("mpirun", "ip"):
        (machine.bin / name).symlink_to(machine.bin / "id")
    (machine.bin / "mpicc").write_text('#!/bin/sh\ntest -e "$STATE/libopenmpi-dev"\n')
    (machine.bin / "mpicc").chmod(0o755)

    assert machine.setup("mpi") == (0, "setup: installing with apt-get: libopenmpi-dev\n")


def test_a_given_python_gets_the_packages(machine):
    assert machine.setup("bench", PYTHON="python")[0] == 0
    assert machine.log() == ["pip torch torchvision matplotlib"]
    assert not (machine.folder / ".venv").exists()


def test_spconv_is_installed_only_when_it_is_asked_for(machine):
    assert machine.setup("spconv", PYTHON="python")[0] == 0
    assert machine.log() == ["pip spconv==2.3.8"]


def test_the_tests_get_pytorch_and_the_linters_do_not(machine):
    for name in ("g++", "pkg-config", "cmake", "clang-format", "clang-tidy"):
        (machine.bin / name).symlink_to(machine.bin / "id")
    (machine.folder / "PIL").touch()

    machine.setup("lint", PYTHON="python")
    assert machine.setup("test", PYTHON="python")[0] == 0

    linters, tests = machine.log()
    assert "ruff" in linters
    assert "torch" not in linters
    assert tests == "pip pytest torch torchvision"


def test_pip_does_not_hold_up_apt(machine):
    os.mkfifo(machine.folder / "gate")
    pip = machine.start("timm", PYTHON="python", GATE=machine.folder / "gate")

    with (machine.folder / "gate").open("w"):
        apt = machine.start("build")
        apt.communicate(timeout=60)
    pip.communicate()

    assert machine.log() == ["apt libdnnl-dev", "pip timm"]


def test_the_wheels_tools_are_those_that_pip_would_fetch(root):
    requires = re.search(r"^requires = (.*)", (root / "pyproject.toml").read_text(), re.M)[1]

    for requirement in ast.literal_eval(requires):
        assert f"'{requirement}'" in (root / "scripts" / "setup").read_text()
