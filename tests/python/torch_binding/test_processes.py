"""Ranks, forks, threads, signals, and the memory of a long run."""

import concurrent.futures
import copy
import ctypes
import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from binding_support import assert_close, assert_was_tiled, image, small_network, step, tiled
from torch.utils.data import DataLoader

from command import ROOT
from mpirun import finish, needs_mpi, start

SCRIPT = [sys.executable, Path(__file__).with_name("ranks_script.py")]
VARIABLES = {"PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}


def test_data_parallel_ranks_with_unequal_budgets_average_their_gradients(place, tmp_path):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": os.environ | VARIABLES}
    ranks = [
        subprocess.Popen([*SCRIPT, "data_parallel", rank, tmp_path / "store", place], **options)
        for rank in "01"
    ]
    try:
        for out, err in [each.communicate(timeout=300) for each in ranks]:
            assert out == b"done\n", err.decode()
    finally:
        for each in ranks:
            each.kill()


@needs_mpi
def test_ranks_of_mpirun_share_one_sample():
    pytest.importorskip("mpi4py")
    out, _ = finish(start("-n", 2, *SCRIPT, "one_sample", **VARIABLES))
    assert out.count("done") == 2


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
@pytest.mark.parametrize("starts", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_loader_workers_fork_between_steps(starts, place):
    model = tiled(small_network(place))
    samples = list(torch.randn(8, 8, 48, 56))
    loader = DataLoader(samples, 2, num_workers=4, multiprocessing_context="fork", timeout=120)
    for _ in range(starts):
        batches = list(loader)
        assert torch.equal(torch.cat(batches), torch.stack(samples))
        model(batches[0]).sum().backward()
        assert_was_tiled()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_may_call_a_module_that_its_parent_has_used():
    model, x = tiled(small_network().eval().requires_grad_(False)), image()
    expected = model(x)
    options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 120}
    assert_close(list(DataLoader([x], None, collate_fn=model, **options)), [expected])


def test_threads_may_call_one_module_at_once(place):
    model = small_network(place).eval()
    wrapped, inputs = tiled(model), [image(place) for _ in range(8)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(wrapped, inputs)), list(map(model, inputs)))


@pytest.mark.parametrize("interrupted", ["forward", "backward"])
def test_ctrl_c_stops_a_pass_and_the_module_goes_on(interrupted):
    counts, armed = [], [interrupted == "forward"]

    def progress(done, total):
        if armed[0]:
            counts.append((done, total))
            if len(counts) == 2:
                os.kill(os.getpid(), signal.SIGINT)

    def train():
        loss = model(x).sum()
        armed[0] = True
        loss.backward()

    plain, x = small_network().eval(), image()
    model = tiled(copy.deepcopy(plain), device_memory="32KiB", progress=progress)
    with pytest.raises(KeyboardInterrupt):
        train()
    assert counts[-1][0] < counts[-1][1]
    armed[0] = False
    assert_close(step(model, x), step(plain, x))


def resident_bytes():
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


@pytest.mark.parametrize(("steps", "goes_backward"), [(200, True), (100, False)])
def test_memory_is_flat_with_and_without_backward_passes(steps, goes_backward, place):
    def used_after(count):
        for _ in range(count):
            loss = model(x).square().mean()
            if goes_backward:
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
        return resident_bytes() + (torch.cuda.memory_allocated() if x.is_cuda else 0)

    model, x = tiled(small_network(place)), image(place)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    gc.collect()
    gc.disable()  # A cycle that holds a tape would be a leak to whoever has little memory.
    try:
        before = used_after(20)
        growth = used_after(steps) - before
    finally:
        gc.enable()
    assert_was_tiled()
    assert growth < 8 * x.nbytes  # One saved activation a step would be 100 of them.
