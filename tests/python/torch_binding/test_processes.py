"""Ranks, forks, the memory of a long run, and its end."""

import copy
import ctypes
import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from binding_support import assert_close, assert_several_tiles, image, small_network, step, tiled
from torch.utils.data import DataLoader

import tilespill
from command import ROOT
from forks import assert_child_succeeds, ignores_fork_warnings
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
        assert_several_tiles()


@ignores_fork_warnings
def test_a_forked_worker_may_call_a_module_that_its_parent_has_used():
    model, x = tiled(small_network().eval().requires_grad_(False)), image()
    expected = model(x)
    options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 120}
    assert_close(list(DataLoader([x], None, collate_fn=model, **options)), [expected])


@ignores_fork_warnings
def test_a_child_that_is_forked_during_another_threads_pass_trains_on_its_own():
    has_begun, may_end = threading.Event(), threading.Event()

    def progress(done, total):
        if threading.current_thread() is not threading.main_thread():
            has_begun.set()
            may_end.wait(60)

    def child():
        torch.set_num_threads(1)  # As PyTorch needs after a fork.
        with pytest.raises(tilespill.ArgumentError, match="after fork"):
            parents_loss.backward()
        assert_close(step(model, x), expected)
        assert_several_tiles()

    plain, x = small_network().eval(), image()
    expected = step(copy.deepcopy(plain), x)
    model = tiled(plain, progress=progress)
    parents_loss = model(x).sum()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(model, x)
        try:
            assert has_begun.wait(60)
            assert_child_succeeds(child)
        finally:
            may_end.set()
        assert_close(running.result(), expected[0][0])
    parents_loss.backward()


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
    assert_several_tiles()
    assert growth < 8 * x.nbytes  # One saved activation a step would be 100 of them.


LIVE_OBJECTS = """
import sys, torch, tilespill
from tilespill import data, spconv

store = data.pack([torch.randn(8, 400, 64).numpy()], sys.argv[1], axis=1)
batches = iter(data.Loader(data.Windows(store, 64), 2, prefetch=50))
watch = tilespill.watch().__enter__()
model = tilespill.tile(torch.nn.Conv2d(8, 8, 3), device_memory="128KiB")
loss = model(next(batches)).sum()
assert tilespill.report().to_dict()["tiles"] > 1
sparse = spconv.SubMConv2d(4, 4, 3, indice_key="key")(
    spconv.SparseConvTensor(torch.ones(3, 4), torch.eye(3, dtype=torch.int32), [2, 2], 2)
)
watch.step()
sys.exit(7)
"""


def test_the_interpreter_ends_cleanly_in_the_middle_of_a_step(tmp_path):
    command = [sys.executable, "-c", LIVE_OBJECTS, tmp_path / "store"]
    environment = os.environ | VARIABLES | {"MALLOC_PERTURB_": "165"}
    done = subprocess.run(command, env=environment, text=True, capture_output=True, timeout=300)
    assert (done.returncode, done.stderr) == (7, "")
