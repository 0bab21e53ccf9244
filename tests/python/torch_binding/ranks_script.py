"""What each rank of test_processes.py runs. The first argument names the function."""

import copy
import sys

import torch
from binding_support import (
    Around,
    assert_close,
    assert_several_tiles,
    gradients,
    small_network,
    step,
    tiled,
)

import tilespill


def data_parallel(rank, store, place):
    """One convolution serves two sizes, and the ranks' budgets differ."""
    rank = int(rank)
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    model = Around(
        lambda m, x: (
            m.second(m.first(x).tanh()).square().mean() + m.first(x[..., ::2, ::2]).square().mean()
        ),
        place,
    )
    plain = copy.deepcopy(model)
    wrapped = tiled(model, device_memory=("64KiB", "160KiB")[rank], devices=place)
    wrapped = torch.nn.parallel.DistributedDataParallel(wrapped)
    for batches in torch.randn(3, 2, 2, 8, 32, 32).to(place):
        wrapped(batches[rank]).backward()
        assert_several_tiles()
        (sum(map(plain, batches)) / 2).backward()
        assert_close(gradients(model), gradients(plain))
    torch.distributed.destroy_process_group()


def one_sample():
    from mpi4py import MPI

    model, x = small_network(), torch.randn(1, 8, 192, 56)
    expected = step(copy.deepcopy(model), x)
    assert_close(step(tiled(model, device_memory="64KiB", comm=MPI.COMM_WORLD), x), expected)
    assert tilespill.report().to_dict()["bytes_sent"] > 0

    torch.manual_seed(MPI.COMM_WORLD.rank)
    dropped = tiled(lambda x: torch.nn.functional.dropout(x * 2), comm=MPI.COMM_WORLD)(x)
    assert torch.equal(*MPI.COMM_WORLD.allgather(dropped))


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    globals()[sys.argv[1]](*sys.argv[2:])
    print("done")
