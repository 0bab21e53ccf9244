"""Runs the manual's shell commands where that is cheap and local, and checks the others."""

import functools
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import PIL.Image

import manual
import mpirun
from command import COMMAND, ROOT, save, small_integers

ASSIGNMENT = re.compile(r"([A-Z][A-Z0-9_]*)=")


def write_operands():
    points = np.random.default_rng(0).random((200, 3), np.float32)
    save(X=small_integers(1, 3, 32, 32), W=small_integers(4, 3, 3, 3), B=small_integers(4))
    save(POINTS=points, scan=points)
    PIL.Image.new("RGB", (32, 24)).save("photo.jpg")


@functools.cache
def make_targets():
    """From make's own tables. It is given a goal that does not exist, so it runs nothing."""
    variables = {"PATH": os.environ["PATH"]}  # Without the flags of a make that runs the tests.
    tables = subprocess.run(
        ["make", "-pqrR", "no-such-goal"], cwd=ROOT, env=variables, capture_output=True, text=True
    ).stdout
    return set(re.findall(r"(?<!# Not a target:\n)^([\w./-]+):(?!=)", tables, re.MULTILINE))


def is_in_makefiles(pattern):
    texts = (text for path, text in manual.sources().items() if re.match(r"Makefile|mk/", path))
    return any(re.search(pattern, text) for text in texts)


def check_variable(word):
    name = ASSIGNMENT.match(word)[1]
    assert is_in_makefiles(rf"\$\({name}\)"), f"no makefile reads {name}"


def make(*words):
    for word in words:
        if ASSIGNMENT.match(word):
            check_variable(word)
        elif not word.startswith("-"):
            # A build without CUDA has no runs on it.
            target = re.sub(r"\.on-cuda$", ".on-cpu", word)
            assert target in make_targets(), f"make has no target {word}"


def tilespill(*words):
    subprocess.run([COMMAND, *words], check=True, timeout=600)


def launch(*words):
    """On two ranks, with the mpirun options that the page gives."""
    assert words[0] == "-n"
    built = {"tilespill": [COMMAND], "build/tilespill": [COMMAND]}
    built["build/examples/mpi/train"] = [COMMAND.parent / "examples/mpi/train"]
    (program,) = built.keys() & words
    side = [] if built[program] == [COMMAND] else [32]
    line = [part for word in words[2:] for part in built.get(word, [word])]
    mpirun.finish(mpirun.start("-n", 2, *line, *side))


def srun(*words):
    """Only what it would start is run."""
    tilespill(*words[words.index("tilespill") + 1 :])


def python(first, *words):
    if first == "-c":
        subprocess.run([sys.executable, first, *words], check=True)
    else:
        script(first, *words)


def script(path, *_):
    assert path in manual.sources(), f"there is no {path}"


def set_up(*groups):
    for group in groups:
        assert f"\n#   {group} " in manual.sources()["scripts/setup"], f"there is no group {group}"


def pip(verb, *words):
    assert verb in ("install", "wheel")
    for word in filter(ASSIGNMENT.match, words):
        check_variable(word)


def cc(*words):
    """tests/install/run builds in this way."""
    (package,) = (word.removesuffix(")") for word in words if word.endswith(")"))
    assert f"mk/install/{package}.pc.in" in manual.sources()


HANDLERS = {
    "build/tilespill": tilespill,
    "cc": cc,
    "make": make,
    "mpirun": launch,
    "pip": pip,
    "python": python,
    "sbatch": script,
    "scripts/setup": set_up,
    "srun": srun,
    "tilespill": tilespill,
}


def follow(code):
    subprocess.run(["bash", "-n"], input=code, text=True, check=True)
    write_operands()
    for line in code.replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        assert not {"|", "&&", "||", ";", ">", "<"} & set(words), f"{line}: give one command a line"
        while words and words[0].startswith("PYTHONPATH="):
            del words[0]
        if words:
            assert words[0] in HANDLERS, f"manual_shell.py has no handler for {words[0]}"
            HANDLERS[words[0]](*words[1:])
