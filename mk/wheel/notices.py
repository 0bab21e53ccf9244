"""The licence texts of the libraries that a wheel carries, from the packages that supplied them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

Origin = tuple[str, list[Path]]
"""A package's name and version, and its licence files."""


def write(libraries: list[Path], folder: Path) -> None:
    """Gives each library a folder of texts, and lists where all came from in ORIGINS."""
    folder.mkdir(parents=True)
    lines = []
    for library in libraries:
        package, texts = from_dpkg(library) or from_rpm(library) or from_prefix(library)
        lines.append(f"{library.name}: {package}\n")
        if not texts:
            print(
                f"tilespill: no licence text was found for {library}; add it before you pass "
                "this wheel on",
                file=sys.stderr,
            )
        own = folder / library.name.partition(".")[0]
        own.mkdir()
        for text in texts:
            shutil.copyfile(text, own / text.name)
    (folder / "ORIGINS").write_text("".join(lines))


def ask(*command: str | Path) -> str:
    """Empty if the program is absent or fails."""
    if not shutil.which(command[0]):
        return ""
    result = subprocess.run(command, text=True, capture_output=True)
    return result.stdout.strip() if result.returncode == 0 else ""


def from_dpkg(library: Path) -> Origin | None:
    # dpkg may know a file of /usr/lib by its older name, in /lib.
    names = [str(library), str(library).removeprefix("/usr")]
    owner = next(filter(None, (ask("dpkg-query", "--search", name) for name in names)), "")
    if not owner:
        return None
    package = owner.splitlines()[-1].partition(": ")[0]
    source = ask("dpkg-query", "--show", "-f", "${source:Package} ${source:Version}", package)
    texts = [Path("/usr/share/doc", package.partition(":")[0], "copyright")]
    if texts[0].is_file():
        # Debian's files refer to the common licences, and do not repeat them.
        cited = re.findall(r"/usr/share/common-licenses/[\w.-]*\w", texts[0].read_text("latin-1"))
        texts += map(Path, set(cited))
    return f"the deb {package}, whose source package is {source}", list(filter(Path.is_file, texts))


def from_rpm(library: Path) -> Origin | None:
    package = ask("rpm", "-qf", "--qf", "%{NEVRA}, whose source package is %{SOURCERPM}", library)
    if not package:
        return None
    texts = map(Path, ask("rpm", "-qf", "--licensefiles", library).splitlines())
    return f"the rpm {package}", list(filter(Path.is_file, texts))


def from_prefix(library: Path) -> Origin:
    """Where `make install` leaves them: PREFIX/share/doc/dnnl for PREFIX/lib/libdnnl.so."""
    name = library.name.partition(".")[0].removeprefix("lib")
    files = (library.parents[1] / "share" / "doc" / name).glob("*")
    texts = [file for file in files if re.match("LICEN[CS]E|COPYING|THIRD-PARTY", file.name)]
    return "not from a system package", list(filter(Path.is_file, texts))
