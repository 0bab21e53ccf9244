"""The watch names the lines whose autograd graphs survive, and no others."""

import collections
import contextlib
import gc
import inspect
import linecache
import random

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils.checkpoint import checkpoint

import tilespill
from tilespill._torch.lines import UserCode

pytestmark = pytest.mark.filterwarnings("ignore::tilespill.MemoryWarning")


def losses(model=None):
    """The losses of a training loop whose shapes vary, each after its backward pass."""
    torch.manual_seed(0)
    model = model or nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4))
    optimiser = torch.optim.SGD(model.parameters(), 0.01)
    while True:
        loss = model(torch.randn(int(torch.randint(1, 9, ())), 4)).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss


def watched(loop, count=20, **options):
    """The findings about graphs, for a generator that yields at the end of each step."""
    with tilespill.watch(**options) as w:
        for _ in zip(range(count), loop, strict=False):
            w.step()
    return [each for each in w.findings if each.kind == "graph"]


def sources(findings):
    lines = [each.name.rsplit(":", 1) for each in findings]
    return sorted(linecache.getline(file, int(number)).strip() for file, number in lines)


def running_total(start=0, every=1):
    total = 0
    for step, loss in enumerate(losses()):
        if step >= start and step % every == 0:
            total += loss
        yield


@pytest.mark.parametrize("start", [0, 1, 2, 3, 4, 5, 6, 7, 100])
def test_a_running_total_is_named_within_20_steps_of_its_start(start):
    findings = watched(running_total(start), start + 20)
    assert sources(findings) == ["total += loss"]
    assert ".item()" in findings[0].message
    assert "Do not detach the loss" in findings[0].message


def test_a_line_is_warned_of_once_from_the_users_own_file():
    with pytest.warns(tilespill.MemoryWarning) as caught:
        watched(running_total(), 100)
    assert [each.filename for each in caught if "total += loss" in str(each.message)] == [__file__]


def test_a_leak_of_every_tenth_step_is_named():
    assert sources(watched(running_total(every=10), 300)) == ["total += loss"]


def test_a_graph_that_holds_itself_is_named_and_its_cure_works():
    def loop(prepare):
        angles = torch.randn(6, 5 * 9, requires_grad=True)
        while True:
            rotations = prepare(angles).sin().view(6, 5, 3, 3)
            for j in range(1, 5):
                rotations[:, j] = rotations[:, j] @ rotations[:, j - 1]
            yield rotations.norm().item()

    findings = watched(loop(lambda angles: angles))
    assert sources(findings) == ["rotations[:, j] = rotations[:, j] @ rotations[:, j - 1]"]
    assert "holds itself" in findings[0].message
    assert watched(loop(torch.detach), 50) == []


def test_each_of_several_leaks_is_named_with_its_own_cure():
    def loop():
        kept, average, sums = [], 0, torch.zeros(2)
        for loss in losses():
            kept.append(loss * 2)
            average = 0.9 * average + 0.1 * loss
            sums[0] += loss
            yield

    messages = {sources([each])[0]: each.message for each in watched(loop())}
    assert "Something keeps" in messages.pop("kept.append(loss * 2)")
    assert "is joined" in messages.pop("average = 0.9 * average + 0.1 * loss")
    assert "is joined" in messages.pop("sums[0] += loss")
    assert not messages


def test_a_kept_output_is_named_with_the_line_that_called_the_model():
    weight = torch.ones(3, requires_grad=True)

    def model():
        return weight.exp()

    def loop():
        outputs = []
        while True:
            outputs.append(model())
            yield

    findings = watched(loop())
    assert sources(findings) == ["return weight.exp()"]
    assert "outputs.append(model())" in findings[0].message


def test_the_result_of_a_custom_function_is_named_where_it_is_used():
    class Twice(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: 2 * x)

    def loop():
        kept, weight = [], torch.ones((), requires_grad=True)
        while True:
            kept.append(Twice.apply(weight))
            kept[-1].backward()
            yield

    assert sources(watched(loop())) == ["kept[-1].backward()"]


@pytest.mark.parametrize("side", [24, pytest.param(256, marks=pytest.mark.slow)])
def test_a_thousand_healthy_steps_of_varying_shapes_bring_no_warning(side):
    torch.manual_seed(0)
    shapes = random.Random(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.Conv2d(8, 1, 1))
    optimiser = torch.optim.Adam(model.parameters())
    history, best = [], None
    with tilespill.watch() as w:
        for _ in range(1000):
            x = torch.randn(2, 3, shapes.randint(8, side), shapes.randint(8, side))
            loss = model(x).square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            history.append(loss.detach())
            best = loss if best is None or loss < best else best
            w.step()
    assert [each for each in w.findings if each.kind != "limit"] == []
    assert history[-1] < history[0] / 10


def recent_losses(count):
    recent = collections.deque(maxlen=count)
    for loss in losses():
        recent.append(loss)
        yield


def truncated_recurrence(count):
    cell, state = nn.GRUCell(2, 3), torch.zeros(1, 3)
    while True:
        for _ in range(count):
            state = cell(torch.randn(1, 2), state)
            yield
        state.sum().backward()
        state = state.detach()


@pytest.mark.parametrize("loop", [recent_losses, truncated_recurrence])
def test_graphs_may_live_for_fewer_steps_than_the_option_says(loop):
    assert watched(loop(11), 150) == []
    assert len(watched(loop(30), 150)) == 1
    assert watched(loop(30), 150, steps=31) == []


def test_the_node_of_a_parameter_may_be_kept_as_distributed_training_does():
    def loop():
        accumulators = []
        while True:
            accumulators.append(torch.ones(1, requires_grad=True).exp().grad_fn.next_functions)
            yield

    assert watched(loop()) == []


def test_what_only_a_python_cycle_holds_is_no_leak():
    def loop():
        for loss in losses():
            cycle = [loss]
            cycle.append(cycle)
            yield

    gc.disable()
    try:
        assert watched(loop()) == []
    finally:
        gc.enable()


def test_the_watch_changes_no_result():
    def gradients():
        torch.manual_seed(0)
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        for reentrant in (False, True):
            x = torch.randn(2, 5, 8, requires_grad=True)
            y = checkpoint(layer, x, use_reentrant=reentrant).clone()
            first, _ = y.unbind()
            with torch.no_grad():
                y.mul_(2)
            assert first.shape == (5, 8)  # It has no gradient function to give any more.
            y[:, 0].relu_()
            (y.square().sum() + torch.func.grad(lambda t: t.sin().sum())(x).sum()).backward()
        return [each.grad for each in layer.parameters()]

    with tilespill.watch():
        traced = gradients()
    assert all(map(torch.equal, traced, gradients()))


def test_a_compiled_function_stays_whole_and_its_leak_is_named():
    graphs = []

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    def model(x):
        return x.sin().sum()

    def loop():
        total, x = 0, torch.ones(3, requires_grad=True)
        while True:
            total += model(x)
            yield

    assert sources(watched(loop(), 40)) == ["total += model(x)"]
    assert len(graphs) <= 2


class Passing(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("block", [Passing, lambda: torch.device("cpu")])
def test_a_step_may_end_inside_the_block_of_another_mode(block):
    with contextlib.suppress(KeyError), tilespill.watch() as w:
        for _ in zip(range(21), running_total(), strict=False):
            with block():
                w.step()
        raise KeyError  # In a step that is traced.
    assert "total += loss" in sources(each for each in w.findings if each.kind == "graph")
    assert _get_current_function_mode_stack() == []


def test_the_default_device_may_change_in_a_traced_step():
    torch.set_default_device("cpu")
    try:
        with tilespill.watch():
            torch.set_default_device("meta")
            assert torch.ones(1).is_meta
    finally:
        torch.set_default_device(None)
    assert _get_current_function_mode_stack() == []


def test_without_graphs_pytorch_is_left_alone():
    with tilespill.watch(graphs=False):
        assert _get_current_function_mode_stack() == []
    assert watched(running_total(), graphs=False) == []


@pytest.mark.parametrize(("own", "innermost"), [("mine", "mine"), ("other", "test_watch_graphs")])
def test_installed_code_is_the_users_only_in_the_package_that_watches(own, innermost):
    def installed(package):
        scope = {}
        exec(compile("call = lambda f: f()", f"/env/site-packages/{package}/a.py", "exec"), scope)
        return scope["call"]

    code = UserCode(f"/env/site-packages/{own}/train.py")
    frame = installed("mine")(lambda: installed("metrics")(inspect.currentframe))
    files = [line.file for line in code.lines(frame)]
    assert any(innermost in each for each in files[:2])
    assert not any("metrics" in each for each in files)
    assert any("/mine/" in each for each in files) == (own == "mine")
