"""Shared arrays, and packed folders with what can go wrong while they are written."""

import copy
import multiprocessing
import os
import pickle
import resource
import signal
import time

import numpy as np
import pytest

import tilespill
from tilespill import ArgumentError, FileError, RankError
from tilespill.data import Store, pack, shared

FORK = multiprocessing.get_context("fork")
TYPES = ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def recordings(lengths=(5, 0, 9)):
    return [np.arange(6 * n, dtype=np.float32).reshape(n, 2, 3) + n for n in lengths]


def assert_holds(store, arrays):
    assert len(store) == len(arrays)
    for kept, given in zip(store, arrays, strict=True):
        np.testing.assert_array_equal(kept, given.astype(store.dtype), strict=True)


def saved(path, array):
    np.save(path, array)
    return shared(path)


def test_a_shared_array_and_its_slices_pickle_as_references(tmp_path):
    values = np.arange(34 << 18, dtype=np.float32).reshape(-1, 4, 256)
    array = saved(tmp_path / "a.npy", values)

    assert array.nbytes == 34 << 20
    for cut in (lambda a: a, lambda a: a[::-2, 1], lambda a: a.T[3:], lambda a: a.view("i4")):
        for protocol in (2, pickle.HIGHEST_PROTOCOL):
            sent = pickle.dumps(cut(array), protocol)
            assert len(sent) < 4096
        assert np.array_equal(pickle.loads(sent), cut(values))
        assert np.shares_memory(pickle.loads(sent), array)


def test_what_is_computed_from_a_shared_array_is_the_callers_own(tmp_path):
    values = np.arange(12.0).reshape(3, 4)
    array = saved(tmp_path / "a.npy", values)
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1

    results = [array + 0, array[[0, 1, 2]], array.copy(), copy.deepcopy(array)]
    sent = pickle.dumps(results)
    assert type(array.sum()) is np.float64
    (tmp_path / "a.npy").unlink()

    assert all(each.flags.writeable for each in results)
    assert all(np.array_equal(each, values) for each in pickle.loads(sent))


def test_a_reference_survives_a_change_of_directory_but_not_of_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sent = pickle.dumps(saved("a.npy", np.arange(4))[1:])
    monkeypatch.chdir("/")
    assert pickle.loads(sent).tolist() == [1, 2, 3]

    np.save(tmp_path / "a.npy", np.arange(2))

    with pytest.raises(FileError, match="has changed since"):
        pickle.loads(sent)


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", ">f8", "<f2"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rows", [0, 5])
def test_a_shared_array_is_what_numpy_loads(tmp_path, dtype, order, rows):
    values = (np.arange(rows * 6).reshape(rows, 2, 3) % 5).astype(dtype, order)
    array = pickle.loads(pickle.dumps(saved(tmp_path / "a.npy", values)))

    assert array.dtype.kind == values.dtype.kind
    np.testing.assert_array_equal(array, values)


def test_what_is_not_an_array_is_named(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones(3))
    np.save(tmp_path / "ragged.npy", np.array([[1], [1, 2]], object))
    np.save(tmp_path / "one.npy", 1.0)
    np.save(tmp_path / "cut.npy", np.ones(100))
    os.truncate(tmp_path / "cut.npy", 500)
    kinds = {"a.npz": "zip archive", "ragged.npy": "pickled", "one.npy": "one number"}
    for name, words in (kinds | {"cut.npy": "cut off", "no.npy": "No such", ".": "folder"}).items():
        with pytest.raises(FileError, match=words):
            shared(tmp_path / name)


@pytest.mark.parametrize("seed", range(25))
def test_any_arrays_come_back_and_numpy_reads_the_folder(tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame, dtype = rng.integers(1, 5, rng.integers(4)), np.dtype(rng.choice(TYPES))
    axis = int(rng.integers(-len(frame) - 1, len(frame) + 1))
    arrays = []
    for length in rng.integers(0, 7, rng.integers(1, 6)):
        array = np.moveaxis(rng.integers(0, 127, (2 * length, *frame))[::-2], 0, axis)
        forms = [dtype, dtype.newbyteorder()]
        arrays.append(np.flip(array.astype(forms[rng.integers(2)], rng.choice(list("CFK"))), -1))

    store = pack(iter(arrays), tmp_path / "new" / "store", axis=axis)

    assert_holds(store, arrays)
    assert (store.dtype, store.lengths.tolist()) == (dtype, [a.shape[axis] for a in arrays])
    frames, starts, kept_axis = (
        np.load(f"{store.path}/{n}.npy") for n in ("frames", "starts", "axis")
    )
    assert np.array_equal(np.moveaxis(frames, 0, kept_axis), np.concatenate(arrays, axis))
    assert starts.tolist() == [0, *np.cumsum(store.lengths)]
    assert os.listdir(tmp_path / "new") == ["store"]


def test_a_folder_of_the_first_release_opens(tmp_path):
    """Users keep such folders, so this test must never change."""
    np.save(tmp_path / "frames.npy", np.array([[1, 2], [3, 4], [5, 6]], np.float32))
    np.save(tmp_path / "starts.npy", np.array([0, 2, 2, 3], np.int64))
    np.save(tmp_path / "axis.npy", np.int64(1))

    assert [each.tolist() for each in Store(tmp_path)] == [[[1, 3], [2, 4]], [[], []], [[5], [6]]]


def test_a_sequence_is_written_and_compared_to_its_last_chunk(tmp_path):
    array = np.arange(3 * 500_001, dtype=np.int32).reshape(3, -1)
    assert_holds(pack([array], tmp_path / "store", axis=1), [array])

    array[2, -1] = 0

    with pytest.raises(FileError, match="sequence 0 differs"):
        pack([array], tmp_path / "store", axis=1)


def test_sequences_may_all_be_empty(tmp_path):
    store = pack(recordings([0, 0]), tmp_path / "store")

    assert [each.shape for each in store] == [(0, 2, 3)] * 2
    with pytest.raises(IndexError, match="no sequence 2; there are 2"):
        store[2]


@pytest.mark.parametrize(
    ("arrays", "options", "words"),
    [
        ([], {}, "no sequences"),
        ([np.ones(3, "f4"), np.ones(3)], {}, "sequence 1 is float64, but sequence 0 is float32"),
        ([np.ones((3, 4)), np.ones((3, 5))], {}, "1 is 3x5, but sequence 0 is 3x4.*along axis 0"),
        ([np.ones((3, 4)), []], {"axis": 1}, "sequence 1 is 0, but sequence 0 is 3x4"),
        ([np.ones(3)], {"axis": 1}, "axis is 1, but sequence 0 is 3"),
        (np.ones(3), {}, "sequence 0 is scalar"),
        ([np.ones(3, bool)], {}, "dtype bool.*convert with dtype="),
        ([[1.0], None], {}, "sequence 1 has dtype object"),
        ([[[1], [1, 2]]], {}, "sequence 0 cannot be made an array"),
        ([np.ma.masked_equal([1, 2], 1)], {}, "has a mask"),
        ({"a": np.ones(3)}, {}, "arrays is a dict"),
        ([np.ones(3)], {"timeout_s": 0}, "timeout_s is 0"),
    ],
)
def test_bad_arrays_are_named_and_leave_nothing(tmp_path, arrays, options, words):
    with pytest.raises(ArgumentError, match=words):
        pack(arrays, tmp_path / "store", **options)

    assert os.listdir(tmp_path) == []


def test_mixed_types_are_converted_when_asked(tmp_path):
    arrays = [np.ones(3, "f4"), np.arange(2), np.array([True])]

    assert_holds(pack(arrays, tmp_path / "store", dtype="f4"), arrays)


def test_a_packed_folder_is_never_written_again_nor_taken_for_other_data(tmp_path):
    folder, arrays = tmp_path / "store", recordings()
    pack(arrays, folder)
    written = (folder / "frames.npy").stat()
    others = [arrays[:2], arrays * 2, arrays[::-1], [a + 1 for a in arrays]]
    others += [[a.view("i4") for a in arrays], [a.reshape(-1, 3, 2) for a in arrays]]

    assert_holds(pack(arrays, folder), arrays)
    assert_holds(pack(lambda: pytest.fail("it loaded the data again"), folder), arrays)
    for other in others:
        with pytest.raises(FileError, match="packed from other data"):
            pack(other, folder)
    assert (folder / "frames.npy").stat().st_mtime_ns == written.st_mtime_ns


def test_only_an_empty_folder_is_replaced(tmp_path, monkeypatch):
    for name in ("mine", "empty", "here"):
        (tmp_path / name).mkdir(0o700)
    (tmp_path / "mine" / "frames.npy").write_text("precious")
    (tmp_path / "link").symlink_to("empty")
    (tmp_path / "broken").symlink_to("nowhere")
    monkeypatch.chdir(tmp_path / "here")
    refusals = {"mine": "other files", "mine/frames.npy": "is a file", "here": "working directory"}
    refusals |= {"broken": "link to nothing", "mine/frames.npy/x": "Not a directory"}

    for name, words in refusals.items():
        with pytest.raises(FileError, match=words):
            pack(recordings(), tmp_path / name)
    pack(recordings(), f"{tmp_path}/link/")

    assert (tmp_path / "mine" / "frames.npy").read_text() == "precious"
    assert_holds(Store(tmp_path / "empty"), recordings())
    assert (tmp_path / "empty").stat().st_mode & 0o777 == 0o700
    assert sorted(os.listdir(tmp_path)) == ["broken", "empty", "here", "link", "mine"]


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("frames.npy", lambda path: os.truncate(path, 300), "is cut off"),
        ("starts.npy", lambda path: os.truncate(path, 130), "is cut off"),
        ("frames.npy", os.unlink, "No such file"),
        ("starts.npy", lambda path: np.save(path, [0, 9, 5, 14]), "does not rise"),
        ("starts.npy", lambda path: np.save(path, [0, 5, 5, 15]), "to the 14 frames"),
        ("starts.npy", lambda path: np.save(path, [0.0, 14.0]), "not a list of int64"),
        ("axis.npy", lambda path: np.save(path, 3), "is 3, but there are 3 axes"),
    ],
)
def test_a_damaged_folder_is_named_and_left_alone(tmp_path, name, damage, words):
    folder = tmp_path / "store"
    pack(recordings(), folder)
    damage(folder / name)
    before = {path: path.read_bytes() for path in folder.iterdir()}

    for use in (Store, lambda path: pack(recordings(), path)):
        with pytest.raises(FileError, match=f"{name}.*{words}.*pack it again"):
            use(folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def start(function, *arguments):
    process = FORK.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def ending(process):
    process.join(30)
    return process.exitcode


def test_four_ranks_write_once_and_all_get_the_whole(tmp_path):
    together, loads = FORK.Barrier(4), FORK.Value("i")

    def load():
        with loads.get_lock():
            loads.value += 1
        time.sleep(0.1)
        return recordings()

    def rank():
        together.wait(30)
        assert_holds(pack(load, tmp_path / "store"), recordings())

    ranks = [start(rank) for _ in range(4)]

    assert ([ending(each) for each in ranks], loads.value) == ([0] * 4, 1)
    assert os.listdir(tmp_path) == ["store"]


def test_a_waiting_rank_takes_over_from_a_writer_that_is_killed(tmp_path):
    folder, halfway = tmp_path / "store", FORK.Event()

    def stall():
        yield from recordings([7])
        halfway.set()
        time.sleep(60)

    writer = start(pack, stall, folder)
    assert halfway.wait(30)
    waiter = start(pack, recordings(), folder)
    with pytest.raises(RankError, match="still packing"):
        pack(recordings(), folder, timeout_s=0.01)
    assert not folder.exists()

    writer.kill()

    assert (ending(writer), ending(waiter)) == (-signal.SIGKILL, 0)
    assert_holds(Store(folder), recordings())
    assert os.listdir(tmp_path) == ["store"]


def test_a_kill_at_any_moment_leaves_all_or_nothing(tmp_path):
    arrays = recordings([3000] * 8)
    begun = time.perf_counter()
    assert ending(start(pack, arrays, tmp_path / "timed")) == 0
    for index, delay in enumerate(np.linspace(0, min(time.perf_counter() - begun, 0.1), 12)):
        folder = tmp_path / str(index) / "store"
        writer = start(pack, arrays, folder)
        time.sleep(delay)
        writer.kill()
        writer.join()

        if folder.exists():
            assert_holds(Store(folder), arrays)
        assert_holds(pack(arrays, folder), arrays)
        assert not list(folder.parent.glob("*partial*"))


@pytest.mark.parametrize("rival_lengths", [(5, 0, 9), (9, 0, 5)])
def test_without_a_working_lock_the_first_to_finish_wins(tmp_path, rival_lengths):
    folder = tmp_path / "store"

    def overtaken():
        yield from recordings()
        (tmp_path / ".store.tilespill-lock").unlink()
        pack(recordings(rival_lengths), folder)

    if rival_lengths == (5, 0, 9):
        assert_holds(pack(overtaken, folder), recordings())
    else:
        with pytest.raises(FileError, match="packed from other data"):
            pack(overtaken, folder)
    assert_holds(Store(folder), recordings(rival_lengths))
    assert os.listdir(tmp_path) == ["store"]


def test_a_write_that_fails_leaves_nothing(tmp_path):
    def limited():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))
        with pytest.raises(FileError, match="raise ulimit -f"):
            tilespill.data.pack(recordings([2000, 2000]), tmp_path / "store")

    assert ending(start(limited)) == 0
    assert os.listdir(tmp_path) == []
