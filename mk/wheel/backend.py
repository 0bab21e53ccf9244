"""The package's build backend: setuptools for the Python files, and make for the libraries.

Each setting is a variable of make's: `pip install . --config-settings CUDA=0`.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from setuptools import build_meta

import notices

Settings = dict[str, str] | None

# OpenMP must keep its soname to be shared with PyTorch, and MPI must be that of the launcher.
OPENMP = "libgomp.so.1"
NOT_RENAMED = [OPENMP, "libmpi*"]

build_sdist = build_meta.build_sdist
prepare_metadata_for_build_wheel = build_meta.prepare_metadata_for_build_wheel
prepare_metadata_for_build_editable = build_meta.prepare_metadata_for_build_editable


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Points at the checkout, where the package finds build/ by itself."""
    make("all", config_settings)
    return str(build_meta.build_editable(wheel_directory, None, metadata_directory))


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        tree = unpack(build_python(scratch / "python"))
        libraries = tree / "tilespill" / "_lib"
        make("wheel-libraries", {**(config_settings or {}), "WHEEL_LIBDIR": str(libraries)})
        needs = resolve_needs(next(libraries.glob("libtilespill.so.*")))
        mark_as_binary(tree)

        tree = unpack(repair(pack(tree, scratch / "bare"), scratch / "repaired"))
        carried = [needs[original_name(copy)] for copy in tree.glob("tilespill.libs/*")]
        for name, path in needs.items():
            if name.startswith(OPENMP):
                shutil.copy(path, tree / "tilespill" / "_lib" / OPENMP)
                carried.append(path)
        notices.write(sorted(carried), next(tree.glob("*.dist-info")) / "licenses" / "bundled")

        wheel = pack(tree, scratch / "finished")
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def run(*command: str | Path) -> None:
    # auditwheel looks on PATH for patchelf, which an environment that is not activated lacks.
    path = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    if subprocess.run(command, env=os.environ | {"PATH": path}).returncode != 0:
        sys.exit(f"tilespill: this failed, as said above: {' '.join(map(str, command))}")


def make(goal: str, settings: Settings) -> None:
    if not shutil.which("make"):
        sys.exit("tilespill: please install what Debian calls: make gcc")
    # BUILD is named because conda's compilers export another meaning of it.
    variables = {"BUILD": "build", **(settings or {})}
    jobs = [] if "-j" in os.environ.get("MAKEFLAGS", "") else [f"-j{len(os.sched_getaffinity(0))}"]
    run("make", *jobs, goal, *(f"{name}={value}" for name, value in variables.items()))


def build_python(folder: Path) -> Path:
    """The pure wheel. It is staged in `folder`, since build/lib would keep deleted modules."""
    folder.mkdir()
    (folder / "setup.cfg").write_text(f"[build]\nbuild_base = {folder}\n")
    os.environ["DIST_EXTRA_CONFIG"] = str(folder / "setup.cfg")
    return folder / str(build_meta.build_wheel(str(folder)))


def mark_as_binary(tree: Path) -> None:
    platform = re.sub(r"\W", "_", sysconfig.get_platform())
    file = next(tree.glob("*.dist-info/WHEEL"))
    text = file.read_text().replace("Root-Is-Purelib: true", "Root-Is-Purelib: false")
    file.write_text(text.replace("py3-none-any", f"py3-none-{platform}"))


def resolve_needs(library: Path) -> dict[str, Path]:
    """The files that the loader would load with `library`, by name."""
    listing = subprocess.run(["ldd", library], check=True, text=True, capture_output=True).stdout
    if missing := re.findall(r"(\S+) => not found", listing):
        sys.exit(f"tilespill: the loader cannot find {', '.join(missing)}; set LD_LIBRARY_PATH")
    paths = [Path(path).resolve() for path in re.findall(r"=> (/.*) \(0x", listing)]
    return {path.name: path for path in paths}


def original_name(copy: Path) -> str:
    """Takes out the hash that auditwheel puts in."""
    return re.sub(r"-[0-9a-f]{8}(?=\.)", "", copy.name)


def repair(wheel: Path, folder: Path) -> Path:
    """Adds what the libraries need beyond manylinux, under names that clash with no other copy."""
    excluded = [f"--exclude={name}" for name in NOT_RENAMED]
    run(sys.executable, "-m", "auditwheel", "repair", "-z0", *excluded, "-w", folder, wheel)
    return next(folder.glob("*.whl"))


def unpack(wheel: Path) -> Path:
    folder = wheel.parent / "unpacked"
    run(sys.executable, "-m", "wheel", "unpack", "-d", folder, wheel)
    return next(folder.iterdir())


def pack(tree: Path, folder: Path) -> Path:
    folder.mkdir()
    run(sys.executable, "-m", "wheel", "pack", "-d", folder, tree)
    return next(folder.glob("*.whl"))
