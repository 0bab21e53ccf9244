"""`tilespill conv` on files as NumPy writes them, and on files that are something else."""

import io
import os
import pickle
import resource
from pathlib import Path

import numpy as np
import pytest

from command import (
    CONV,
    FAILED,
    assert_same,
    convolve,
    reference,
    refusal,
    run,
    run_json,
    save,
    small_integers,
)

X = small_integers(2, 3, 9, 7)
W = small_integers(4, 3, 3, 2)
WIDE_TYPES = ["f2", "f4", "f8", "i2", "i4", "i8", "u2", "u4", "u8"]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(x=X, w=W)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version(version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, X, version=version)
    assert_same(convolve(), reference(X, W))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", *(o + t for o in "<>" for t in WIDE_TYPES)])
def test_every_type_and_byte_order(dtype):
    # Values that the same bits of the other signedness would get wrong.
    kind, size = np.dtype(dtype).kind, np.dtype(dtype).itemsize
    x = ((X + 3) * 2.0 ** (8 * size - 3) if kind == "u" else X).astype(dtype)
    w = (W + 3 if kind == "u" else W).astype(dtype)
    y = convolve("--dtype float32", x=x, w=w)
    assert_same(y, reference(x, w))


def test_fortran_order(device):
    x, w = np.asfortranarray(X, ">f8"), np.asfortranarray(W)
    assert_same(convolve(f"--devices {device}", x=x, w=w), reference(X, W))
    assert b"'fortran_order': True" in Path("x.npy").read_bytes()


def test_the_output_has_the_bytes_that_numpy_would_write():
    expected = io.BytesIO()
    np.save(expected, convolve())
    assert Path("y.npy").read_bytes() == expected.getvalue()


def test_the_output_may_replace_the_input():
    run("conv x.npy w.npy -o x.npy --devices cpu-staged")
    assert_same(np.load("x.npy"), reference(X, W))
    assert sorted(os.listdir()) == ["w.npy", "x.npy"]


def test_a_failure_keeps_the_old_output():
    save(y=np.arange(3))
    refusal(f"{CONV} --device-memory 1", FAILED)
    assert np.load("y.npy").tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda file: np.savez(file, x=X), [".npz", "unzip"]),
        (lambda file: np.savez_compressed(file, x=X), [".npz", "unzip"]),
        (lambda file: pickle.dump(X, file), ["pickle", "numpy.save"]),
        (lambda file: np.savetxt(file, X[0, 0]), ["not a .npy file", "numpy.save"]),
        (X.tofile, ["not a .npy file", "numpy.save"]),
        (lambda file: np.save(file, {"x": X}), ["Python objects", "array of numbers"]),
        (lambda file: np.save(file, X + 1j), ["complex", "a.real"]),
        (lambda file: np.save(file, X.astype(str)), ["strings", "astype"]),
        (lambda file: np.save(file, np.zeros(2, "M8[s]")), ["dates", "astype"]),
        (lambda file: np.save(file, np.zeros(2, "f4,i4")), ["structured", "one field"]),
        (lambda file: np.save(file, np.zeros([1] * 9)), ["9 axes", "at most 8"]),
    ],
)
def test_what_cannot_be_read_is_named(write, words):
    with open("x.npy", "wb") as file:
        write(file)
    refusal(CONV, FAILED, '"x.npy"', *words)


@pytest.mark.parametrize("size", [0, 40, 128, 128 + W.nbytes - 1])
def test_a_cut_off_file_says_so(size):
    os.truncate("w.npy", size)
    refusal(CONV, FAILED, '"w.npy"', "cut off")
    assert run_json(CONV, FAILED)["error"]["kind"] == "file"


def test_a_pipe_is_neither_read_nor_replaced():
    os.mkfifo("stream")
    refusal("conv stream w.npy -o y.npy", FAILED, '"stream" is a pipe')
    refusal("conv x.npy w.npy -o stream", FAILED, '"stream" is a pipe')
    assert Path("stream").is_fifo()


def test_an_output_over_the_file_size_limit_is_an_error_and_not_a_signal():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    assert "ulimit -f" in run(f"{CONV} --padding 200", FAILED, preexec_fn=limit).stderr


def test_an_output_larger_than_the_disk_is_refused_up_front():
    refusal(f"{CONV} --padding 2000000", FAILED, '"y.npy" needs', "free some space")
