"""Ranks over an mpi4py communicator."""

import importlib.util
import sys
from types import SimpleNamespace

import pytest

import tilespill
from command import ROOT
from mpirun import finish, needs_mpi, start
from tilespill.lowlevel import Ranks

needs_mpi4py = pytest.mark.skipif(
    importlib.util.find_spec("mpi4py") is None, reason="mpi4py is not installed"
)

PROGRAM = """
import numpy as np
from mpi4py import MPI
from tilespill import ArgumentError, lowlevel as ts

def refusal(communicator):
    try:
        ts.Ranks.of(communicator)
    except ArgumentError as error:
        return str(error)

world = MPI.COMM_WORLD
group = world.Split(color=world.rank // 2, key=-world.rank)
with ts.Ranks.of(group) as ranks, ts.Context("cpu", threads=1, ranks=ranks) as context:
    assert (ranks.own, ranks.count) == (group.rank, group.size)
    whole = np.arange(8.0 * group.size, dtype=np.float32).reshape(1, 1, -1) + world.rank // 2
    x = ts.Part(whole[..., 8 * group.rank :][..., :8], 2, 8 * group.rank, whole.size)
    y = np.zeros_like(whole)
    ts.conv_forward(context, x, np.ones((1, 1, 3), np.float32), ts.ConvOptions(padding=1), output=y)
    assert (y.ravel() == np.convolve(whole.ravel(), np.ones(3), "same")).all()

assert "MPI_COMM_NULL" in refusal(MPI.COMM_NULL)
MPI.Finalize()
assert "not running" in refusal(world)
print("done")
"""


@needs_mpi
@needs_mpi4py
def test_each_group_of_a_split_shares_its_own_sample():
    process = start("-n", 3, sys.executable, "-c", PROGRAM, PYTHONPATH=str(ROOT / "python"))

    assert finish(process)[0].count("done") == 3


@needs_mpi
def test_another_mpi_is_refused_before_its_handle_is_used(monkeypatch):
    version = "MPICH Version:      4.1.2\nMPICH Release date: Wed Jun  7 15:22:45 CDT 2023\n"
    theirs = SimpleNamespace(Comm=SimpleNamespace, Get_library_version=lambda: version)
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", theirs)

    with pytest.raises(tilespill.LibraryError, match=r"MPICH Version: 4\.1\.2.*Open MPI"):
        Ranks.of(SimpleNamespace())


def test_anything_but_a_communicator_is_refused():
    with pytest.raises(TypeError, match="mpi4py"):
        Ranks.of(0)
