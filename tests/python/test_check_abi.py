"""scripts/check-abi lets the C API grow, and notices each way to break it."""

import shutil
import subprocess
import sys

import pytest


@pytest.fixture
def check(root, tmp_path):
    shutil.copytree(root / "include", tmp_path / "include")
    shutil.copy(root / "tests" / "abi" / "baseline.txt", tmp_path)

    def run(header, old, new, *flags):
        path = tmp_path / "include" / "tilespill" / header
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
        command = [sys.executable, root / "scripts" / "check-abi", *flags]
        command += ["--include", tmp_path / "include", "--baseline", tmp_path / "baseline.txt"]
        return subprocess.run(command, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("header", "old", "new", "named"),
    [
        ("tensor.h", "int32_t ordinal;", "int32_t gpu;", "field ts_tensor.ordinal"),
        ("conv.h", "int64_t groups;", "int64_t first; int64_t groups;", "ts_conv_options.groups"),
        ("conv.h", "int64_t transposed;", "double transposed;", "ts_conv_options.transposed"),
        ("conv.h", "int64_t transposed;", "int64_t transposed; int32_t odd;", "padding ts_conv"),
        ("context.h", "} ts_budget;", "uint64_t more; } ts_budget;", "size ts_budget"),
        ("status.h", "TS_ERR_FILE = 4", "TS_ERR_FILE = 40", "constant TS_ERR_FILE"),
        ("graph.h", "typedef int32_t ts_value", "typedef int64_t ts_value", "type ts_value"),
        ("pointwise.h", "double probability", "float probability", "function ts_graph_dropout"),
        ("context.h", "uint64_t tiles_done", "double tiles_done", "type ts_progress_fn"),
    ],
)
def test_a_break_is_named_and_cannot_be_recorded(check, header, old, new, named):
    result = check(header, old, new, "--record")

    assert result.returncode == 1
    assert any(line.startswith("gone") and named in line for line in result.stdout.splitlines())


def test_a_field_at_the_end_passes_once_it_is_recorded(check):
    result = check("conv.h", "int64_t transposed;", "int64_t transposed; int64_t more;")
    assert (result.returncode, "gone" in result.stdout) == (1, False)
    assert "field ts_conv_options.more: int64_t at 144" in result.stdout

    assert check("conv.h", "more;", "more;", "--record").returncode == 0
    assert check("conv.h", "*out_shape", "*renamed").returncode == 0


def test_a_library_must_export_the_baseline_and_nothing_else(check, tmp_path):
    library = tmp_path / "libtilespill.so"
    source = "void ts_version(void) {} void ts_private(void) {}"
    subprocess.run(
        ["cc", "-shared", "-x", "c", "-", "-o", library], input=source, text=True, check=True
    )

    printed = check("conv.h", "groups", "groups", library).stdout

    assert "should not export ts_private" in printed
    assert "no longer exports ts_conv_forward" in printed
    assert "ts_version" not in printed
