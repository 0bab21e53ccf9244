"""One wheel, made from the objects that make has built, and installed outside the checkout."""

import importlib.metadata
import os
import re
import sys
import tarfile
from pathlib import Path

import pytest

from outside import ROOT, USE, Word, folders_of, output, run

PIP = [sys.executable, "-m", "pip"]
WITH_MPI = "TS_TEST_MPIRUN" in os.environ
# What manylinux lets a wheel expect of a machine, of the libraries that this one might need.
EVERYWHERE = re.compile(r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|z)\.so")


@pytest.fixture(scope="module")
def wheel(build: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("dist")
    options = ["--no-build-isolation", "--check-build-dependencies", "--no-index"]
    setting = f"--config-settings=BUILD={os.path.relpath(build, ROOT)}"
    output(*PIP, "wheel", *options, setting, "--wheel-dir", folder, ROOT)
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def site(wheel: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("site")
    output(*PIP, "install", "--no-index", "--no-compile", "--target", folder, wheel)
    return folder


@pytest.fixture(scope="module")
def needs(build: Path) -> dict[str, str]:
    """The system's files that the checkout's library needs and a bare machine lacks, by stem."""
    found = re.findall(r"(\S+) => (\S+)", output("ldd", build / "libtilespill.so"))
    return {name.partition(".")[0]: path for name, path in found if not EVERYWHERE.match(name)}


@pytest.fixture(scope="module")
def bare_machine(needs: dict[str, str]) -> list[Word]:
    """The start of a command that cannot load any of `needs`."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if (refusal := run(*unshare, "true")).returncode != 0:
        pytest.skip(f"no mount namespace can be had: {refusal.stderr}")
    mounts = "".join(f"mount --bind /dev/null {path} && " for path in needs.values())
    return [*unshare, "sh", "-c", f'{mounts} exec "$@"', "sh"]


def test_one_wheel_serves_every_python(wheel: Path) -> None:
    assert re.fullmatch(r"tilespill-[\d.]+-py3-none-manylinux.*\.whl", wheel.name)


def test_it_has_every_file_of_the_package(site: Path) -> None:
    def files(folder: Path) -> set[Path]:
        paths = {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}
        return {path for path in paths if not {"__pycache__", "_lib"} & set(path.parts)}

    assert files(site / "tilespill") == files(ROOT / "python" / "tilespill")


def test_it_tiles_a_pytorch_model(site: Path) -> None:
    code = """if True:
        import copy, torch, tilespill, tilespill.spconv.v1
        model = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3), torch.nn.Tanh())
        tiled = tilespill.tile(copy.deepcopy(model), devices="cpu", device_memory="1MiB")
        x = torch.randn(1, 8, 256, 256)
        torch.testing.assert_close(tiled(x), model(x))
        print(open("/proc/self/maps").read())"""

    maps = output(sys.executable, "-c", code, PYTHONPATH=str(site))

    assert folders_of("libtilespill", maps) == [site / "tilespill" / "_lib"]


def test_it_needs_no_other_package(site: Path) -> None:
    code = "from tilespill import lowlevel; print(lowlevel.version())"
    (package,) = importlib.metadata.distributions(path=[str(site)])

    assert output(sys.executable, "-S", "-c", code, PYTHONPATH=str(site)).strip() == package.version
    assert package.requires == ['torch>=2.4; extra == "torch"']


def test_each_library_has_its_licence(site: Path, needs: dict[str, str]) -> None:
    (licences,) = site.glob("*.dist-info/licenses")

    assert {folder.name for folder in licences.glob("bundled/lib*")} == set(needs)
    for name in needs:
        assert list((licences / "bundled" / name).iterdir()), name
    dnnl = "".join(text.read_text() for text in licences.glob("bundled/libdnnl/*"))
    assert "TERMS AND CONDITIONS FOR USE, REPRODUCTION, AND DISTRIBUTION" in dnnl
    assert (licences / "LICENSE").exists()


def test_it_works_on_a_machine_without_its_libraries(
    site: Path, needs: dict[str, str], bare_machine: list[Word]
) -> None:
    maps = output(*bare_machine, sys.executable, USE, PYTHONPATH=str(site))

    for name in ["libtilespill", *needs]:
        assert [folder.is_relative_to(site) for folder in folders_of(name, maps)] == [True], name


def test_the_checkouts_library_does_not(site: Path, build: Path, bare_machine: list[Word]) -> None:
    library = str(build / "libtilespill.so")

    result = run(
        *bare_machine, sys.executable, USE, PYTHONPATH=str(site), TILESPILL_LIBRARY=library
    )

    assert re.search(r"LibraryError: cannot load .*libdnnl", result.stderr)


def test_the_systems_openmp_comes_before_the_spare(site: Path, needs: dict[str, str]) -> None:
    maps = output(sys.executable, USE, "torch-last", PYTHONPATH=str(site))

    assert Path(needs["libgomp"]).resolve().parent in folders_of("libgomp", maps)
    assert site / "tilespill" / "_lib" not in folders_of("libgomp", maps)


def test_pytorch_lends_its_openmp_and_keeps_its_onednn(site: Path, tmp_path: Path) -> None:
    loader = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": str(tmp_path / "loader")}

    maps = output(sys.executable, USE, "torch-first", PYTHONPATH=str(site), **loader)

    log = "".join(file.read_text() for file in tmp_path.iterdir())
    bindings = re.findall(r"binding file (\S+) \S+ to (\S+) \S+ \w+ symbol `(GOMP_|dnnl_)", log)
    openmp = {(Path(user).name, owner) for user, owner, kind in bindings if kind == "GOMP_"}
    assert {"libtilespill.so.0", "libtorch_cpu.so"} <= {user for user, _ in openmp}
    assert len({owner for _, owner in openmp}) == 1
    for user, owner, kind in bindings:
        if kind == "dnnl_":
            assert user.startswith(str(site)) == owner.startswith(str(site)), (user, owner)
    assert len(folders_of("libgomp", maps)) == 1


@pytest.mark.skipif(not WITH_MPI, reason="MPI is 0, or pytest was not started by make")
def test_ranks_use_the_systems_mpi(site: Path) -> None:
    code = """if True:
        from tilespill import lowlevel as ts
        with ts.Ranks.world() as ranks, ts.Context(devices="cpu", ranks=ranks):
            print(f"{ranks.own} of {ranks.count}\\n", end="")"""
    mpirun = [ROOT / "tests" / "mpi" / "run", "-n", "2"]

    said = output(*mpirun, sys.executable, "-c", code, PYTHONPATH=str(site))

    assert sorted(said.splitlines()) == ["0 of 2", "1 of 2"]
    assert not list(site.rglob("libmpi*")) + list(site.rglob("libopen-*"))


def test_the_sdist_has_all_but_the_repositorys_own_files(source: Path, tmp_path: Path) -> None:
    files = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}

    output(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", tmp_path, source)

    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        packed = {name.partition("/")[2] for name in sdist.getnames()}
    assert {name for name in files - packed if not name.startswith((".ci/", ".git"))} == set()
