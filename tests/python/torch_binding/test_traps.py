"""The ways in which running a module later than it was called could silently go wrong."""

import copy
import threading

import numpy as np
import pytest
import torch
from binding_support import (
    IMAGE,
    Around,
    assert_close,
    assert_matches,
    assert_was_tiled,
    image,
    small_network,
    step,
    tiled,
)
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import tilespill

# Autograd that the recorder cannot see


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -2 * gradient


class Cube(torch.autograd.Function):
    """In the newer style, and with a gradient that is not the true one."""

    @staticmethod
    def forward(x):
        return x**3

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0]


@pytest.mark.parametrize(("apply", "name"), [(Reverse.apply, "Reverse"), (Cube.apply, "Cube")])
def test_a_custom_function_keeps_its_own_backward(apply, name, place):
    model = Around(lambda m, x: m.second(apply(m.first(x))), place)
    assert_matches(model, image(place), untiled=[name])


@pytest.mark.parametrize("register", ["full_backward_hook", "full_backward_pre_hook"])
def test_a_backward_hook_sees_and_changes_the_gradient(register, place):
    seen = []

    def hook(module, first, *rest):
        seen.append((rest[0] if rest else first)[0].clone())
        return (first[0] * 3,)

    model = Around(lambda m, x: m.second(m.first(x).tanh()).tanh(), place)
    getattr(model.second, f"register_{register}")(hook)
    assert_matches(model, image(place), untiled=None)
    assert len(seen) == 2
    assert_close(seen[1], seen[0])


def test_a_tensor_hook_sees_every_use_before_and_after_it(place):
    def function(m, x):
        hidden = m.first(x)
        early = m.second(hidden)
        hidden.register_hook(lambda gradient: gradient * 5)
        return early + hidden.tanh()

    assert_matches(Around(function, place), image(place), untiled=["register_hook"])


def test_a_tensor_kept_by_a_forward_hook_gets_its_values_and_its_gradient(place):
    def run(model):
        kept = []
        model[0].register_forward_hook(lambda module, inputs, output: kept.append(output))
        output = model(x)
        kept[0].retain_grad()
        output.square().sum().backward()
        return kept[0], kept[0].grad

    model, x = small_network(place), image(place)
    assert_close(run(tiled(copy.deepcopy(model))), run(model))


def test_a_late_hook_on_an_output_that_the_module_reads_is_refused():
    model = tiled(Around(lambda m, x: (y := m.first(x), m.second(y))))
    inner, outer = model(image())
    inner.register_hook(lambda gradient: gradient)
    with pytest.raises(tilespill.UnsupportedError, match="register the hook in forward"):
        outer.sum().backward()


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpointed_block_is_tiled_like_the_rest(reentrant, place):
    def function(m, x):
        return checkpoint(lambda h: m.second(h.tanh()), m.first(x), use_reentrant=reentrant).sin()

    assert_matches(Around(function, place), image(place))


def test_a_checkpointed_block_may_hold_an_untiled_operation(place):
    def function(m, x):
        return checkpoint(lambda h: m.second(h.sort(0).values), m.first(x), use_reentrant=False)

    assert_matches(Around(function, place), image(place), untiled=["sort"])


def test_a_tiled_module_may_itself_be_checkpointed(place):
    model, x = Around(lambda m, x: m.second(m.first(x).tanh()), place), image(place)
    for reentrant in (True, False):
        inner = tiled(model)
        actual = step(lambda x, inner=inner, r=reentrant: checkpoint(inner, x, use_reentrant=r), x)
        assert_close(actual, step(lambda x: model(x), x))


# Writes in place


def write_base(m, x):
    y = m.first(x)
    view = y[:, :4]
    y.mul_(2)
    return view + 1


def write_view(m, x):
    y = m.first(x)
    y[:, :4].relu_()
    return m.second(y)


def write_slice(m, x):
    y = m.first(x)
    y[:, :, 3:9] = x[:, :, :6]
    y[:, 1] += 1
    return m.second(y)


def write_detached(m, x):
    y = m.first(x) + 1
    y.detach().zero_()
    return y + x


def write_through_identity(m, x):
    y = m.first(x)
    F.dropout(y, 0.5, training=False).contiguous().float().add_(1)
    return y


def write_after_use(m, x):
    y = m.first(x)
    z = y + 1
    y += x
    return m.second(z) + y


def write_a_copy(m, x):
    y = m.first(x)
    (y + 0).add_(1), y.clone().add_(1), y.mT.reshape(2, -1).add_(1)
    return y


def write_under_no_grad(m, x):
    y = m.first(x)
    with torch.no_grad():
        y.mul_(3)
    return m.second(y)


def add_to_an_ordinary_tensor(m, x):
    total = torch.zeros(IMAGE, device=x.device)
    alias = total[:, :2]
    total += m.first(x)
    total += m.second(x)
    return total, alias + 1


def index_by_a_mask(m, x):
    y = m.first(x)
    y[x > 1] = 0
    return y[x < 0], m.second(y)


WRITERS = [
    *(write_base, write_view, write_slice, write_detached, write_through_identity, write_after_use),
    *(write_a_copy, write_under_no_grad, add_to_an_ordinary_tensor, index_by_a_mask),
]


@pytest.mark.parametrize("function", WRITERS)
def test_a_write_reaches_what_shares_the_memory_and_nothing_else(function, place):
    assert_matches(Around(function, place), image(place), untiled=None)


def test_outputs_that_share_memory_still_do(place):
    whole, part = tiled(Around(lambda m, x: (y := m.first(x), y[:, 2:4]), place))(image(place))
    with torch.no_grad():
        whole.fill_(7)
    assert part.eq(7).all()


# Ordinary tensors that change before the graph runs


@pytest.mark.parametrize("shape", [(8, 1, 1), IMAGE])
@pytest.mark.parametrize(
    "change", [lambda t: t.add_(1), lambda t: t[0].zero_(), lambda t: torch.neg(t, out=t)]
)
def test_an_operand_is_read_as_it_was(shape, change, place):
    def function(m, x):
        offset = torch.ones(shape, device=x.device)
        y = m.first(x) + offset
        change(offset)
        return y + offset

    assert_matches(Around(function, place), image(place), untiled=None)


def test_a_small_operand_may_even_change_behind_the_back_of_pytorch():
    def function(m, x):
        values = np.ones((8, 1, 1), np.float32)
        y = m.first(x) + torch.from_numpy(values)
        values += 1
        return y

    assert_matches(Around(function), image())


def test_a_large_operand_that_another_thread_changes_is_refused():
    def function(m, x):
        y = m.first(x)
        writer = threading.Thread(target=x.add_, args=(1,))
        writer.start()
        writer.join()
        return y

    with pytest.raises(tilespill.UnsupportedError, match="was changed after its use"):
        tiled(Around(function))(image())


def test_a_weight_that_changes_before_the_backward_pass_is_named():
    model = tiled(small_network())
    loss = model(image()).sum()
    with torch.no_grad():
        model[3].weight.add_(1)
    with pytest.raises(RuntimeError, match=r"3\.weight has been modified by an in-place"):
        loss.backward()


def test_running_statistics_are_current_when_the_module_reads_them(place):
    def function(m, x):
        m.norm(m.first(x))  # Nothing uses this result.
        return m.norm(m.second(x)) + m.norm.running_mean.clone().view(8, 1, 1)

    model = Around(function)
    model.norm = nn.BatchNorm2d(8, momentum=None)
    model.first.bias = model.second.bias = None
    assert_matches(model.to(place), image(place), untiled=None)


# Dropout


def dropped(seed, place, **options):
    torch.manual_seed(seed)
    x = torch.ones(IMAGE, device=place, requires_grad=True)
    y = tiled(lambda x: F.dropout(x * 1.5, 0.25), **options)(x)
    assert_was_tiled()
    y.sum().backward()
    assert torch.equal(x.grad, y)
    return y


def test_dropout_follows_the_seed_and_ignores_the_tiling(place):
    first = dropped(1, place)
    assert first.unique().tolist() == [0, 2]
    assert first.eq(0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert torch.equal(dropped(1, place, device_memory="32KiB", devices="cpu-staged"), first)
    assert not torch.equal(dropped(2, place), first)


def test_dropout_draws_when_it_is_called(place):
    def function(x):
        torch.manual_seed(5)
        first = F.dropout(x * 2)
        other = F.dropout(x * 2)
        torch.manual_seed(5)
        again = F.dropout(x * 2)
        torch.manual_seed(6)
        return first, other, again

    first, other, again = tiled(function)(image(place))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_channel_dropout_drops_the_channels_that_pytorch_does(place):
    def function(x):
        torch.manual_seed(3)
        return F.dropout2d(x * 2)

    assert_matches(function, image(place))


# Types and strides


def test_each_operation_has_the_autocast_state_of_its_own_call(place):
    def function(m, x):
        with torch.autocast(place, torch.bfloat16):
            narrow = m.first(x)
            with torch.autocast(place, enabled=False):
                wide = m.second(x)
        assert (narrow.dtype, wide.dtype) == (torch.bfloat16, torch.float32)
        return narrow, wide

    actual, expected = assert_matches(Around(function, place), image(place), tolerance=2e-2)
    assert_close(actual[0][1], expected[0][1], 1e-5)


def test_channels_last_strides_survive_a_convolution(place):
    def function(m, x):
        y = m.first(x).relu()
        return y.permute(0, 2, 3, 1).view(-1, 8), m.second(y)

    model = Around(function, place).to(memory_format=torch.channels_last)
    x = image(place).contiguous(memory_format=torch.channels_last)
    actual, expected = assert_matches(model, x)
    assert actual[0][1].stride() == expected[0][1].stride()
    assert actual[2][0].stride() == expected[2][0].stride()
