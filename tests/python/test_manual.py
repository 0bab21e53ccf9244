"""Every fenced block of the manual is compiled, run or checked."""

import json
import os
import re
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch

import manual
import manual_shell
import mpirun
import tilespill
from command import COMMAND, ROOT
from manual_setups import C_FRAME, PYTHON, C, Setup

BLOCKS = [block for page in manual.PAGES for block in manual.read(page).blocks]
DECLARATIONS = [
    block for block in BLOCKS if (block.page, block.language) == (manual.REFERENCE, "c")
]
LANGUAGES = ("c", "python", "sh", "json", "text")


def each_block(language, setups=None):
    def case(block):
        on_ranks = (setups or {}).get(block.section, Setup()).on_ranks
        marks = [mpirun.needs_mpi] if on_ranks or re.search("^mpirun ", block.code, re.M) else []
        return pytest.param(block, id=str(block), marks=marks)

    blocks = (block for block in BLOCKS if block.language == language and block not in DECLARATIONS)
    return pytest.mark.parametrize("block", [case(block) for block in blocks])


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compile_c(source, *flags, with_mpi=False):
    if with_mpi:
        # The wrapper that lies beside the tests' mpirun.
        wrapper = Path(os.environ["TS_TEST_MPIRUN"]).with_name("mpicc")
        headers, libraries = (
            subprocess.check_output([wrapper, f"--showme:{what}"], text=True).split()
            for what in ("incdirs", "link")
        )
        flags += (*(f"-isystem{folder}" for folder in headers), "-ltilespill-mpi", *libraries)
    strict = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}"]
    Path("snippet.c").write_text(source)
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, *strict, "snippet.c", *flags], check=True)


def numbered(block):
    return f'#line {block.line + 1} "{block.page}"\n{block.code}'


def test_every_block_has_a_language_that_is_tested():
    assert [str(block) for block in BLOCKS if block.language not in LANGUAGES] == []


@pytest.mark.parametrize(("language", "setups"), [("c", C), ("python", PYTHON)])
def test_every_setup_has_its_snippet(language, setups):
    assert setups.keys() <= {block.section for block in BLOCKS if block.language == language}


def test_the_declarations_of_the_reference_agree_with_the_headers():
    with_mpi = "TS_TEST_MPIRUN" in os.environ
    source = "#include <tilespill/tilespill.h>\n" + "#include <tilespill/mpi.h>\n" * with_mpi
    source += "".join(
        numbered(each) for each in DECLARATIONS if with_mpi or "MPI_" not in each.code
    )
    compile_c(source + "int main(void) { return 0; }\n", f"-L{COMMAND.parent}", with_mpi=with_mpi)


@each_block("c", C)
def test_c(block):
    setup, source = C.get(block.section, Setup()), numbered(block)
    if "int main(" not in source:
        include = re.compile("^#include .*", re.M)
        includes = "\n".join([*include.findall(source), "#include <tilespill/tilespill.h>"])
        source = C_FRAME % (vars(setup) | {"includes": includes, "code": include.sub("", source)})
    library = [f"-L{COMMAND.parent}", f"-Wl,-rpath,{COMMAND.parent}", "-ltilespill"]

    compile_c(setup.shrunk(source), *library, with_mpi=setup.on_ranks)

    if setup.on_ranks:
        mpirun.finish(mpirun.start("-n", 2, "./a.out"))
    else:
        subprocess.run(["./a.out"], check=True, timeout=600)


@each_block("python", PYTHON)
def test_python(block):
    setup = PYTHON.get(block.section, Setup())
    code = "\n" * block.line + setup.shrunk(block.code)
    if setup.on_ranks:
        Path("snippet.py").write_text(f"{setup.before}\n{code}\n{setup.after}\n")
        job = mpirun.start("-n", 2, sys.executable, "snippet.py", PYTHONPATH=str(ROOT / "python"))
        mpirun.finish(job)
        return

    names = {"__name__": "__main__"}
    try:
        with warnings.catch_warnings(), torch.random.fork_rng([]):
            torch.manual_seed(0)
            exec(setup.before, names)
            exec(compile(code, ROOT / block.page, "exec"), names)
            exec(setup.after, names)
    finally:
        names.clear()
        tilespill.configure(device_memory=None)


@each_block("sh")
def test_shell(block):
    manual_shell.follow(block.code)


@each_block("json")
def test_json(block):
    assert isinstance(json.loads(block.code), dict)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("apt install tilespill", "no handler for apt"),
        ("make tset", "no target tset"),
        ("make no-such-goal", "no target no-such-goal"),
        ("make install PERFIX=/opt", "no makefile reads PERFIX"),
        ("make test && make tset", "one command a line"),
        ("sbatch examples/absent.sbatch", "there is no examples/absent"),
    ],
)
def test_a_wrong_or_unknown_command_is_caught(line, complaint):
    with pytest.raises(AssertionError, match=complaint):
        manual_shell.follow(line)
