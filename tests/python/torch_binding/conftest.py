import pytest
import torch

import tilespill

pytest.register_assert_rewrite("binding_support")
from binding_support import PLACES  # noqa: E402


@pytest.fixture(autouse=True)
def _same_start():
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    yield
    tilespill.configure(device_memory=None, devices=None)


@pytest.fixture(params=PLACES)
def place(request):
    """Where the module lies, which is also the device that tilespill gets."""
    tilespill.configure(devices=request.param)
    return request.param


@pytest.fixture
def real():
    """spconv's own CPU build, on one thread: with more, it now and then adds to the wrong row."""
    module = pytest.importorskip("spconv.pytorch", reason="spconv is not installed")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with torch.no_grad():
        yield module
    torch.set_num_threads(threads)
