"""Windows and loaders, against NumPy's slices."""

import collections
import gc
import itertools
import multiprocessing
import os
import pickle

import numpy as np
import pytest

from tilespill import ArgumentError, OutOfMemoryError, data, lowlevel

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*use of fork:DeprecationWarning", "ignore:This DataLoader will create"
)


def sliced(arrays, length, stride=1, axis=0):
    return [
        array.take(range(first, first + length), axis)
        for array in arrays
        for first in range(0, array.shape[axis] - length + 1, stride)
    ]


def assert_same(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), np.asarray(expected), strict=True)


def order_of(loader):
    return [index for *_, indices in loader for index in indices.tolist()]


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """103 windows, and the same as slices."""
    arrays = [np.random.default_rng(n).random((3, n, 5), np.float32) for n in (60, 7, 0, 8, 56)]
    store = data.pack(arrays, tmp_path_factory.mktemp("walk"), axis=1)
    return data.Windows(store, 8), np.stack(sliced(arrays, 8, axis=1))


@pytest.mark.parametrize("seed", range(30))
def test_windows_and_batches_are_numpys_slices(tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame = rng.integers(1, 5, rng.integers(4))
    axis, length, stride = (int(n) for n in rng.integers([0, 1, 1], [len(frame) + 1, 6, 8]))
    lengths = rng.permutation([0, length - 1, length, *rng.integers(0, 30, 3)])
    dtype = rng.choice(["u1", "f2", "f4", "f8", "i8"])
    arrays = [rng.integers(0, 250, np.insert(frame, axis, n)).astype(dtype) for n in lengths]
    labels = [rng.integers(2**62, size=(2, n)) for n in lengths]
    label_at = None if seed % 3 == 0 else int(rng.integers(-length, length))
    expected = np.stack(sliced(arrays, length, stride, axis))
    targets = np.stack(sliced(labels, length, stride, 1))
    targets = targets if label_at is None else targets[..., label_at]

    windows = data.Windows(
        data.pack(arrays, tmp_path / "x", axis=axis),
        length,
        stride,
        labels=data.pack(labels, tmp_path / "y", axis=1),
        label_at=label_at,
    )

    assert len(windows) == len(expected)
    for (window, label), *right in zip(windows, expected, targets, strict=True):
        assert_same(window, right[0])
        assert_same(label, right[1])
    x, y = next(iter(torch.utils.data.DataLoader(windows, len(windows))))
    assert_same(x, expected)
    assert_same(y, targets)
    places = [(i, at) for i, n in enumerate(lengths) for at in range(0, n - length + 1, stride)]
    assert [windows.locate(index) for index in range(len(windows))] == places
    loader = data.Loader(windows, int(rng.integers(1, 9)), shuffle=True, indices=True, threads=3)
    for x, y, indices in loader:
        assert_same(x, expected[indices.numpy()])
        assert_same(y, targets[indices.numpy()])
    assert sorted(order_of(loader)) == list(range(len(expected)))


@pytest.mark.parametrize(("dtype", "order"), [(">f8", "C"), (">i2", "F"), ("f4", "F"), ("?", "C")])
def test_plain_files_give_rows_and_windows(tmp_path, dtype, order):
    values = np.random.default_rng(0).integers(0, 3, (9, 2, 3)).astype(dtype, order)
    np.save(tmp_path / "x.npy", values)
    np.save(tmp_path / "y.npy", np.arange(9) % 2 == 0)
    x, y = data.shared(tmp_path / "x.npy"), data.shared(tmp_path / "y.npy")
    native = values.astype(values.dtype.newbyteorder("="))

    ((rows, labels),) = data.Loader(data.Rows(x, labels=y), 1000)

    assert_same(rows, native)
    assert_same(labels, np.arange(9) % 2 == 0)
    assert_same(data.Windows(x, 4, 2)[-1], native[4:8])


def test_threads_share_large_batches_of_a_file_larger_than_memory(tmp_path):
    frames = 2 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 4096
    holes = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.int64, (frames, 512))
    windows = data.Windows(data.shared(tmp_path / "x.npy"), 300)
    loader = data.Loader(windows, 8, shuffle=True, indices=True, threads=3, host_memory="24MiB")
    firsts = next(iter(loader))[1].numpy()
    holes[firsts + 299, 511] = firsts

    loader.set_epoch(0)
    batch, _ = next(iter(loader))

    assert_same(batch[:, 299, 511], firsts)
    assert batch.sum() == firsts.sum()
    assert firsts.max() * 4096 > 2**31
    assert loader.host_bytes <= 24 << 20


def test_sequences_that_are_all_too_short_have_no_windows_and_a_loader_says_so(tmp_path):
    windows = data.Windows(data.pack([np.ones(299), np.ones(0)], tmp_path / "x"), 300)

    assert (len(windows), list(windows)) == (0, [])
    with pytest.raises(ArgumentError, match="length is 300, but the longest sequence has 299"):
        data.Loader(windows)


@pytest.mark.parametrize(("ranks", "batch_size"), [(1, 10), (4, 5), (4, 25), (7, 1), (110, 2)])
def test_ranks_are_dealt_to_as_by_pytorchs_sampler(walk, ranks, batch_size):
    windows, _ = walk
    whole = order_of(data.Loader(windows, 50, shuffle=True, seed=5, indices=True))
    for rank in {0, ranks // 2, ranks - 1}:
        options = {"shuffle": True, "seed": 5, "rank": rank, "ranks": ranks, "indices": True}
        dealt = [whole[i] for i in torch.utils.data.DistributedSampler(whole, ranks, rank, False)]
        full = len(whole) // (ranks * batch_size) * batch_size

        loader = data.Loader(windows, batch_size, **options)
        assert (order_of(loader), len(loader)) == (dealt, -(-len(dealt) // batch_size))
        uneven = data.Loader(windows, batch_size, uneven=True, **options)
        assert order_of(uneven) == whole[rank::ranks]
        if full:
            dropping = data.Loader(windows, batch_size, drop_last=True, **options)
            assert order_of(dropping) == dealt[:full]


def test_the_launchers_variables_give_the_rank(walk, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "50")

    assert order_of(data.Loader(walk[0], indices=True)) == [1, 51, 101]


def test_the_order_follows_the_seed_and_the_epoch_and_can_be_resumed(walk):
    def loader(batch_size=10, **options):
        return data.Loader(walk[0], batch_size, shuffle=True, indices=True, **options)

    first, again = loader(), loader(7, threads=1, prefetch=5)
    epochs = [order_of(first) for _ in range(3)]

    assert [order_of(again) for _ in range(3)] == epochs
    assert len({tuple(order) for order in [*epochs, order_of(loader(seed=1))]}) == 4
    first.set_epoch(1, first_batch=4)
    assert [order_of(first), order_of(first)] == [epochs[1][40:], epochs[2]]


def test_every_order_of_a_few_items_is_about_as_likely(tmp_path):
    rows = data.Rows(data.pack([np.arange(4)], tmp_path / "x"))
    loader = data.Loader(rows, 4, shuffle=True, threads=1)

    counts = collections.Counter(tuple(next(iter(loader)).tolist()) for _ in range(1200))

    chi_square = sum((counts[order] - 50) ** 2 / 50 for order in itertools.permutations(range(4)))
    assert chi_square < 49.7  # The 99.9th percentile, at 23 degrees of freedom.


@pytest.mark.parametrize("slots", [1, 2, 4])
def test_batches_that_are_kept_never_change_and_outlive_their_loader(walk, slots):
    windows, expected = walk
    budget = data.Loader(windows, 4).host_bytes // 4 * slots
    loader = data.Loader(windows, 4, host_memory=budget)
    assert (loader.host_bytes, loader.pinned) == (budget, False)

    views = [batch.numpy()[:, 1] for batch in loader]
    batches = list(loader)
    del loader
    gc.collect()

    assert np.array_equal(np.concatenate(views), expected[:, 1])
    assert_same(torch.cat(batches), expected)


def test_a_plain_loop_copies_no_batch_a_second_time(walk):
    loader = data.Loader(walk[0], 4)

    addresses = [batch.data_ptr() for batch in loader]

    assert max(addresses) - min(addresses) < loader.host_bytes


def test_a_budget_below_one_batch_names_one_that_works(walk):
    windows, expected = walk
    with pytest.raises(OutOfMemoryError, match="the budget is 1 KiB") as caught:
        data.Loader(windows, 50, host_memory="1KiB")

    loader = data.Loader(windows, 50, host_memory=str(caught.value).partition("at least ")[2])

    assert_same(torch.cat(list(loader)), expected)


def test_a_loop_that_another_has_overtaken_is_refused(walk):
    loader = data.Loader(walk[0], 4)
    first, second = iter(loader), iter(loader)

    assert_same(next(second), walk[1][:4])
    with pytest.raises(ArgumentError, match="begun another epoch"):
        next(first)


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_pytorchs_workers_read_windows(walk, method):
    windows, expected = walk
    loader = torch.utils.data.DataLoader(windows, 16, num_workers=2, multiprocessing_context=method)

    assert isinstance(windows, torch.utils.data.Dataset)
    assert_same(torch.cat(list(loader)), expected)


def test_a_subclass_that_changes_its_items_is_never_passed_over(tmp_path):
    class Negated(data.Windows):
        def __getitem__(self, index):
            return -super().__getitem__(index)

    windows = Negated(data.pack([np.arange(3)], tmp_path / "x"), 2)

    assert next(iter(torch.utils.data.DataLoader(windows, 2))).tolist() == [[0, -1], [-1, -2]]
    with pytest.raises(ArgumentError, match="own __getitem__"):
        data.Loader(windows)


def test_windows_pickle_as_a_reference_however_many_sequences_there_are(tmp_path):
    store = data.pack(np.arange(6000).reshape(2000, 3), tmp_path / "x")

    sent = pickle.dumps(data.Windows(store, 2, labels=store))
    del store

    assert len(sent) < 4096
    assert [part.tolist() for part in pickle.loads(sent)[-1]] == [[5998, 5999], 5999]


@pytest.mark.parametrize("rounds", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_workers_forked_between_steps_do_not_hang(walk, rounds):
    """A child could inherit a lock that one of the loader's threads is holding."""
    windows, expected = walk
    ours = data.Loader(windows, 1, threads=4, prefetch=100)
    theirs = torch.utils.data.DataLoader(
        windows, 26, num_workers=4, multiprocessing_context="fork", timeout=60
    )
    with lowlevel.Context("cpu") as context:
        for _ in range(rounds):
            x, y = next(iter(ours)), torch.empty(1, 1, 8, 5)
            lowlevel.conv_forward(context, x, torch.ones(1, 3, 1, 1), output=y)
            assert_same(torch.cat(list(theirs)), expected)


def test_a_forked_child_reads_a_batch_and_makes_its_own_loader(walk):
    windows, expected = walk
    loader = data.Loader(windows, 4)
    batch = next(iter(loader))

    def child():
        assert_same(batch, expected[:4])
        with pytest.raises(ArgumentError, match="forked child; make another"):
            iter(loader)
        assert_same(next(iter(data.Loader(windows, 5))), expected[:5])

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0


def test_bad_arguments_are_named(walk, tmp_path):
    windows, _ = walk
    store = data.pack([np.ones(5), np.ones(6)], tmp_path / "x")

    def labelled(name, *lengths):
        return data.Windows(store, 2, labels=data.pack(map(np.ones, lengths), tmp_path / name))

    mistakes = {
        "length is 0": lambda: data.Windows(store, 0),
        "stride is -1": lambda: data.Windows(store, 2, -1),
        "label_at is 2; give -2 to 1": lambda: data.Windows(store, 2, label_at=2),
        "store is a list.*pack": lambda: data.Windows([np.ones(5)], 2),
        "array is a slice": lambda: data.Rows(store[0]),
        "sequence 0 has 5 frames, but 6 labels": lambda: labelled("a", 6, 5),
        "labels has 10 entries for 11 frames": lambda: labelled("b", 10),
        "labels has 3 sequences, but the data has 2": lambda: labelled("c", 5, 6, 1),
        "dataset is a Store": lambda: data.Loader(store),
        "batch_size is 0": lambda: data.Loader(windows, 0),
        "rank is 4; give 0 to 3": lambda: data.Loader(windows, rank=4, ranks=4),
        "give both or neither": lambda: data.Loader(windows, rank=1),
        "drop_last leaves no batch": lambda: data.Loader(windows, 104, drop_last=True),
        "device is 'gpu'": lambda: data.Loader(windows, device="gpu"),
        "cannot be pickled": lambda: pickle.dumps(data.Loader(windows)),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(ArgumentError, match=words):
            mistake()
    with pytest.raises(IndexError, match="no item 103; there are 103"):
        windows[103]


@pytest.mark.skipif(os.environ.get("TS_TEST_CUDA") != "real", reason="it needs a real GPU")
def test_batches_reach_a_busy_gpu_unchanged(walk):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    windows, expected = walk
    loader = data.Loader(windows, 4, device="cuda")
    batches = []

    for batch in loader:
        torch.cuda._sleep(10_000_000)  # The next copy waits behind this.
        batches.append(batch)

    assert loader.pinned
    assert_same(torch.cat(batches).cpu(), expected)
