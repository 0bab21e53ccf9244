"""The programs in examples/failures cure their failures, and check their own results."""

import multiprocessing
import os
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from examples import measuring

FOLDER = Path(measuring.__file__).parent / "failures"
NAMES = sorted(path.stem for path in FOLDER.glob("*.py"))


def as_a_program(command, log):
    for stream in sys.stdout, sys.stderr:
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), stream.fileno())
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


def run(folder, name, *flags):
    """Each gets a new process, from a server that has done the slow imports."""
    server = multiprocessing.get_context("forkserver")
    server.set_forkserver_preload(["pytest", "torchvision"])
    command = [str(each) for each in (FOLDER / f"{name}.py", *flags)]
    process = server.Process(target=as_a_program, args=(command, folder / "log"))
    process.start()
    process.join()
    output = (folder / "log").read_text()
    assert process.exitcode == 0, output
    assert re.search(r"the usual way.* \d+.*B .*(measured|computed)", output), output
    assert re.search(r"tilespill.* \d+.*B .*measured", output), output
    assert " agree" in output
    return output


@pytest.mark.parametrize("size", ["small", pytest.param("full", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", NAMES)
def test_an_example_shows_both_ways_and_their_results_agree(name, size, tmp_path):
    output = run(tmp_path, name, "--size", size)
    if name == "growing_metric":
        file, line = re.search(r"watch named (.*):(\d+)", output).groups()
        assert "rotations[:, joint] = " in Path(file).read_text().splitlines()[int(line) - 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("growing_metric", (100, 31, 3)),
        ("indice_pairs", (9000, 3)),
        ("skeleton_network", (5, 3, 40, 25, 2)),
        ("varying_images", (50, 70, 3)),
    ],
)
def test_an_example_takes_data_from_a_file(name, shape, tmp_path):
    values = np.random.default_rng(0).random(shape)
    if name == "varying_images":
        Image.fromarray((255 * values).astype(np.uint8)).save(path := tmp_path / "data.png")
    else:
        np.save(path := tmp_path / "data.npy", values)
    assert "differ" not in run(tmp_path, name, "--size", "small", "--data", path)


@pytest.mark.parametrize("actual", [[1.0, 1.1], [1.0, float("nan")], [1.0]])
def test_results_that_differ_end_an_example_with_a_message(actual):
    with pytest.raises(SystemExit, match="scores differ"):
        measuring.agree("scores", torch.tensor(actual), torch.ones(2), 1e-4)


def test_a_file_of_the_wrong_shape_is_named_with_the_right_one(tmp_path):
    np.save(tmp_path / "points.npy", np.zeros((7, 2)))
    with pytest.raises(SystemExit, match=r"points.npy has the shape \(7, 2\); give \[n, 3\]"):
        measuring.check_shape(tmp_path / "points.npy", "[n, 3]", lambda shape: shape[1] == 3)


def test_the_meter_tells_what_a_block_has_left_from_what_it_has_freed():
    with measuring.Meter() as meter:
        kept = np.ones(64 << 20, np.uint8)
        np.ones(64 << 20, np.uint8)
    assert meter.left == pytest.approx(kept.nbytes, rel=0.1)
    assert meter.peak >= meter.left
