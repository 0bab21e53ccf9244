"""`tilespill pairs` and `tilespill plan pairs`, against a dictionary of coordinates."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from command import FAILED, ROOT, USAGE, refusal, run, run_json, save

SCAN = ROOT.parent / "shared/data/points/room_rgbd.npy"
PAIRS = "pairs p.npy -o out.npy"
SUBMANIFOLD = f"{PAIRS} --kernel 3 --submanifold"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def coordinates(count, axes=3, low=-6):
    rng = np.random.default_rng(count)
    rows = np.c_[rng.integers(0, 2, count), rng.integers(low, low + 12, (count, axes))]
    return rng.permutation(np.unique(rows, axis=0)).astype(np.int32)


def voxelise(points, size):
    cells = np.floor(points / np.asarray(size, points.dtype)).astype(np.int64)
    return np.unique(np.c_[np.zeros(len(cells), np.int64), cells], axis=0)


def reference(sites, kernel, stride=None, padding=0, dilation=1, transposed=False, extent=None):
    """The number of outputs, and for each offset its set of (input, output) rows."""
    kernel = np.broadcast_to(kernel, sites.shape[1] - 1)
    reached = []
    for place in itertools.product(*map(range, kernel)):
        shift = np.multiply(place, dilation) - (padding if stride else kernel // 2 * dilation)
        at, rest = np.divmod(sites[:, 1:] - shift, stride or 1)
        if transposed:
            at, rest = sites[:, 1:] * stride + shift, 0 * rest
        valid = ~rest.any(1) & (((at >= 0) & (at < extent)).all(1) if extent else True)
        targets = map(tuple, np.c_[sites[:, 0], at][valid].tolist())
        reached.append(dict(zip(np.flatnonzero(valid).tolist(), targets, strict=True)))
    outputs = sorted({t for r in reached for t in r.values()}) if stride else sites.tolist()
    rows = {tuple(site): row for row, site in enumerate(outputs)}
    return len(rows), [{(i, rows[t]) for i, t in r.items() if t in rows} for r in reached]


def check(options, sites, **geometry):
    result = run_json(f"{PAIRS} {options}")
    outputs, expected = reference(sites, **geometry)
    assert (result["voxels"], result["outputs"]) == (len(sites), outputs)
    assert result["pairs"] == sum(map(len, expected))
    lists = np.load("out.npy")
    assert (lists.shape, lists.dtype) == ((2, len(expected), len(sites)), np.int32)
    for offset, pairs in enumerate(expected):
        assert set(zip(*lists[:, offset, : len(pairs)].tolist(), strict=True)) == pairs
        assert (lists[:, offset, len(pairs) :] == -1).all()
    return result


@pytest.mark.parametrize(
    ("options", "geometry"),
    [
        ("--submanifold", {}),
        ("--stride 2 --padding 1", {"stride": 2, "padding": 1}),
    ],
)
def test_pairs_match_the_reference_inside_the_budget(device, options, geometry):
    sites = coordinates(2000)
    save(p=sites)
    options = f"--kernel 3 {options} --devices {device} --device-memory 64KiB"
    result = check(options, sites, kernel=3, **geometry)
    peaks = [report["peak_device_bytes"] for report in result["reports"].values()]
    assert max(peaks) <= result["peak_device_bytes"] <= 64 << 10
    assert result["peak_device_bytes"] > 0 or device == "cpu"


@pytest.mark.parametrize(
    ("axes", "options", "geometry"),
    [
        (2, "--kernel 2x5 --submanifold --dilation 2", {"kernel": (2, 5), "dilation": 2}),
        (4, "--kernel 2 --stride 2,2,2,1", {"kernel": 2, "stride": (2, 2, 2, 1)}),
        (3, "--kernel 3 --stride 2 --transposed", {"kernel": 3, "stride": 2, "transposed": True}),
        (3, "--kernel 3 --stride 2 --extent 12", {"kernel": 3, "stride": 2, "extent": 5}),
    ],
)
def test_every_option_reaches_the_kernel(axes, options, geometry):
    sites = coordinates(300, axes, low=0)
    save(p=sites)
    check(options, sites, **geometry)


@pytest.mark.parametrize("dtype", ["u1", ">i2", "<i8", ">u8"])
def test_coordinates_have_any_integer_type_and_order(dtype):
    sites = coordinates(300, low=0)
    save(p=np.asfortranarray(sites.astype(dtype)))
    check("--kernel 3 --submanifold", sites, kernel=3)


@pytest.mark.parametrize(
    ("dtype", "option", "size"),
    [
        (np.float32, "", 0.02),
        (np.float32, "--voxel-size 5e-2", 0.05),
        (np.float64, "--voxel-size 0.05,0.05,0.1", (0.05, 0.05, 0.1)),
    ],
)
def test_points_are_put_in_voxels(dtype, option, size):
    points = np.random.default_rng(1).normal(0, 0.1, (3000, 3)).astype(dtype)
    save(p=points)
    result = check(f"--kernel 3 --submanifold {option}", voxelise(points, size), kernel=3)
    assert result["points"] == 3000 > result["voxels"]


@pytest.mark.skipif(not SCAN.exists(), reason=f"{SCAN} is absent")
def test_a_real_scan_fits_one_mebibyte():
    Path("p.npy").symlink_to(SCAN)
    options = "--voxel-size 0.02 --kernel 3 --submanifold --devices cpu-staged --device-memory 1MiB"
    result = check(options, voxelise(np.load(SCAN), 0.02), kernel=3)
    assert result["voxels"] == 29601
    assert 0 < result["peak_device_bytes"] <= 1 << 20


@pytest.mark.parametrize("empty", [np.zeros((0, 3), np.float32), np.zeros((0, 4), np.int32)])
def test_no_points_give_an_empty_result(empty):
    save(p=empty)
    check("--kernel 3 --stride 2", np.zeros((0, 4), int), kernel=3, stride=2)


def test_the_text_has_the_counts_and_quiet_has_nothing():
    save(p=np.array([[0, 0, 0, 4095], [0, 0, 1, 0], [0, 0, 1, 1], [3, 0, 1, 1]]))
    text = run(SUBMANIFOLD).stdout
    assert text.startswith("4 voxels on 3 axes\n4 outputs, 6 pairs at 27 offsets\npeak memory: ")
    assert text.endswith("wrote out.npy: 2x27x4 int32\n")
    assert run(f"{SUBMANIFOLD} -q").stdout == ""


def test_the_first_bad_row_is_named():
    sites = coordinates(900).astype(np.int64)
    sites[417] = sites[533] = sites[209]
    save(p=sites)
    assert "533" not in refusal(SUBMANIFOLD, FAILED, "209", "417")
    sites[417], sites[533] = 1 << 30, 1 << 31
    save(p=sites)
    assert "533" not in refusal(SUBMANIFOLD, FAILED, "417", "63 bits")
    points = np.zeros((900, 3), np.float32)
    points[[417, 533], 1] = np.nan
    save(p=points)
    assert "533" not in refusal(SUBMANIFOLD, FAILED, "417")
    assert run_json(SUBMANIFOLD, FAILED)["error"]["kind"] == "argument"


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.zeros((9, 6), np.float32), ["9x6", "[:, :3]"]),
        (np.zeros((9, 2), np.int32), ["9x2", "batch"]),
        (np.zeros((2, 9, 3), np.float32), ["2x9x3"]),
        (np.float32(1), ["a scalar"]),
    ],
)
def test_other_shapes_are_refused(array, words):
    save(p=array)
    refusal(SUBMANIFOLD, FAILED, *words)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("pairs --kernel 3 --submanifold", ["missing POINTS.npy"]),
        (f"{PAIRS} --submanifold", ["missing --kernel"]),
        (f"{PAIRS} --kernel 3", ["--submanifold", "--stride 2"]),
        (f"{PAIRS} --kernel 0 --submanifold", ["--kernel", '"0"']),
        (f"{PAIRS} --kernel 3,3 --submanifold", ["--kernel", "3 spatial axes"]),
        (f"{SUBMANIFOLD} --stride 2", ["--submanifold", "--stride"]),
        (f"{SUBMANIFOLD} --padding 1", ["--submanifold", "--padding"]),
        (f"{SUBMANIFOLD} -o -", ["--output", "stream"]),
        *(
            (f"{SUBMANIFOLD} --voxel-size={size}", ["--voxel-size", f'"{size}"'])
            for size in ["0", "-1", "nan", "inf", "2cm", "0,02", "1,1", "1,1,1,", "1," * 9 + "1"]
        ),
        (f"{SUBMANIFOLD} --voxel-size 0x1", ["--voxel-size", '"0x1"']),
        ("pairs c.npy --kernel 3 --submanifold --voxel-size 1", ["--voxel-size", "integers"]),
        ("plan pairs --kernel 3 --submanifold", ["POINTS.npy or --input"]),
        ("plan pairs p.npy --input 9x4 --kernel 3 --submanifold", ["POINTS.npy or --input"]),
        ("plan pairs p.npy c.npy --kernel 3 --submanifold", ['"c.npy"']),
        ("plan pairs p.npy --kernel 3 --submanifold --assume-outputs 5", ["--assume-outputs"]),
    ],
)
def test_a_wrong_command_line_says_what_to_change(line, words):
    save(p=np.zeros((9, 3), np.float32), c=coordinates(9))
    refusal(line, USAGE, *words)


def test_a_budget_that_is_too_small_names_the_need_of_its_step():
    save(p=coordinates(2000))
    line = f"{SUBMANIFOLD} --devices cpu-staged --device-memory"
    budget = "1KiB"
    for step in ("bounds", "mark_pairs", "find_pairs"):
        message = refusal(f"{line} '{budget}'", FAILED, step, "--device-memory")
        budget = re.search(r"at least (.*?)\. ", message)[1]
    assert run_json(f"{line} '{budget}'")["pairs"] > 0


def test_a_plan_of_ten_million_voxels_stays_in_its_budget():
    line = "plan pairs --input 10000000x4 --kernel 3 --devices cpu-staged --device-memory 16MiB"
    plan = run_json(f"{line} --submanifold --svg plan.svg")
    assert not plan["ran"]
    assert plan["voxels"] == plan["outputs"] == 10**7
    assert 0 < plan["peak_device_bytes"] <= 16 << 20 < plan["pairs_bytes"] < plan["tiles"] << 24
    assert Path("plan.svg").read_text().rstrip().endswith("</svg>")

    plan = run_json(f"{line} --stride 2 --assume-outputs 4000000 --assume-pairs 33000000")
    assert (plan["outputs"], plan["pairs"]) == (4_000_000, 33_000_000)
    assert "assumed: 10000000 voxels" in run(f"{line} --submanifold").stdout


def test_a_plan_takes_only_the_shape_of_a_file():
    save(p=np.full((5000, 3), np.nan, np.float32))
    options = "--voxel-size 0.1 --kernel 3 --submanifold --devices cpu-staged --device-memory 64KiB"
    of_file = run_json(f"plan pairs p.npy {options}")
    of_shape = run_json(f"plan pairs --input 5000x3 {options}")
    for key in ("points", "voxels", "pairs", "tiles", "peak_device_bytes"):
        assert of_file[key] == of_shape[key] > 0
