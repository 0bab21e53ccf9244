"""The ctypes declarations agree with the headers, as the C compiler reads them."""

import ctypes
import dataclasses
import os
import re
import shlex
import subprocess

import pytest

from tilespill._native import abi, library
from tilespill.lowlevel import Summary

STRUCTS = {
    "ts_tensor": abi.Tensor,
    "ts_part": abi.Part,
    "ts_budget": abi.Budget,
    "ts_context_options": abi.ContextOptions,
    "ts_conv_options": abi.ConvOptions,
    "ts_report": abi.Report,
    "ts_watcher_options": abi.WatcherOptions,
    "ts_finding": abi.Finding,
    "ts_pass_options": abi.PassOptions,
    "ts_pool_options": abi.PoolOptions,
    "ts_resize_options": abi.ResizeOptions,
    "ts_pad_options": abi.PadOptions,
    "ts_norm_options": abi.NormOptions,
    "ts_axis_need": abi.AxisNeed,
    "ts_custom_rule": abi.CustomRule,
    "ts_custom_view": abi.CustomView,
    "ts_custom_tile": abi.CustomTile,
    "ts_custom_op": abi.CustomOp,
    "ts_sequences_info": abi.SequencesInfo,
    "ts_pack_options": abi.PackOptions,
    "ts_windows_options": abi.WindowsOptions,
    "ts_loader_options": abi.LoaderOptions,
    "ts_loader_info": abi.LoaderInfo,
    "ts_batch": abi.Batch,
    "ts_voxels_options": abi.VoxelsOptions,
    "ts_voxels_info": abi.VoxelsInfo,
    "ts_pairs_options": abi.PairsOptions,
    "ts_pairs_info": abi.PairsInfo,
}
ENUMS = [abi.Status, abi.Dtype, abi.Layout, abi.Memory, abi.Format, abi.ResizeMode, abi.PadMode]
ENUMS += [abi.VoxelReduction, abi.PairsKind, abi.Sharing, abi.Trim, abi.FindingKind]
SCALARS = {
    ctypes.c_int32: "int32_t",
    ctypes.c_int64: "int64_t",
    ctypes.c_uint64: "uint64_t",
    ctypes.c_double: "double",
}


@pytest.fixture
def compiler_agrees(root):
    def check(claims):
        lines = ["#include <stddef.h>", "#include <tilespill/tilespill.h>"]
        lines += [f'_Static_assert({claim}, "{claim}");' for claim in claims]
        command = [*shlex.split(os.environ.get("CC", "cc")), "-std=c11", "-fsyntax-only"]
        command += ["-I", root / "include", "-x", "c", "-"]
        result = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
        assert result.returncode == 0, result.stderr

    return check


@pytest.fixture
def headers(root):
    """Those of libtilespill; mpi.h belongs to a library of its own."""
    paths = (root / "include" / "tilespill").glob("*.h")
    text = "".join(path.read_text() for path in paths if path.name != "mpi.h")
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def claims_about(name, struct):
    yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
    for field, kind in struct._fields_:
        member = f"(({name} *)0)->{field}"
        yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
        yield f"sizeof({member}) == {ctypes.sizeof(kind)}"
        while issubclass(kind, ctypes.Array):
            member, kind = f"{member}[0]", kind._type_
            yield f"sizeof({member}) == {ctypes.sizeof(kind)}"
        if kind in SCALARS:
            yield f"_Generic({member}, {SCALARS[kind]}: 1, default: 0)"


@pytest.mark.parametrize("name", STRUCTS)
def test_a_struct_has_the_compilers_layout(name, compiler_agrees):
    compiler_agrees(claims_about(name, STRUCTS[name]))


def test_every_struct_is_declared(headers):
    in_headers = set(re.findall(r"\bstruct (ts_\w+) {", headers))
    assert {name for name in in_headers if not name.startswith("ts_npy")} == set(STRUCTS)


def test_constants_have_the_headers_values(compiler_agrees):
    values = {member.name: member.value for enum in ENUMS for member in enum}
    values |= {n: value for n, value in vars(abi).items() if n.isupper() and type(value) is int}
    compiler_agrees(f"TS_{name} == {value}" for name, value in values.items())


def test_every_enumerator_is_declared(headers):
    declared = {member.name for enum in ENUMS for member in enum}
    assert set(re.findall(r"\bTS_(\w+) = \d", headers)) == declared


def c_type(declaration):
    """What matters of a type for a call: any pointer is alike, and an enum is an int."""
    if "*" in declaration:
        return "pointer"
    name = declaration.split()[0]
    return "int32_t" if name.startswith("ts_") else name


def test_every_function_is_declared_with_its_types(headers):
    found = re.findall(r"^TS_API ([^(]*)\b(ts_\w+)\(([^)]*)\)", headers, re.M)
    in_headers = {
        name: [c_type(result), *(c_type(each) for each in arguments.split(",") if each != "void")]
        for result, name, arguments in found
        if not name.startswith("ts_npy_")
    }
    names = SCALARS | {None: "void"}
    declared = {f: [names.get(t, "pointer") for t in types] for f, types in abi.FUNCTIONS.items()}
    assert declared == in_headers


def test_every_failing_status_has_its_own_exception():
    assert set(library.EXCEPTIONS) == set(abi.Status) - {abi.Status.OK}
    assert len(set(library.EXCEPTIONS.values())) == len(library.EXCEPTIONS)


def test_the_summary_has_every_field_of_the_report():
    names = [field.name for field in dataclasses.fields(Summary)]
    assert ["struct_size", *names] == [name for name, _ in abi.Report._fields_]
