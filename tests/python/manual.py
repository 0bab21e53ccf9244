"""Reads the manual's pages, and the sources that they speak of."""

import collections
import functools
import re
from dataclasses import dataclass

from command import ROOT

PAGES = ["README.md", "CONTRIBUTING.md"]
PAGES += sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))
REFERENCE = "docs/api.md"

SOURCE_FOLDERS = (
    ".ci",
    "bench",
    "examples",
    "include",
    "mk",
    "python",
    "sched",
    "scripts",
    "tests",
)
FENCE = re.compile(r"^ *(```+|~~~+)(.*)")


@dataclass(frozen=True)
class Block:
    section: str  # such as "docs/c.md#tensors"
    line: int  # of the opening fence
    language: str
    code: str

    @property
    def page(self):
        return self.section.partition("#")[0]

    def __str__(self):
        return f"{self.page}:{self.line}"


@dataclass(frozen=True)
class Page:
    prose: str
    anchors: list
    blocks: list

    @property
    def spans(self):
        """All that is in backticks."""
        return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", self.prose)]


def parse(name, text):
    prose, anchors, blocks, seen = [], [], [], collections.Counter()
    lines = enumerate(text.splitlines(keepends=True), start=1)
    for number, line in lines:
        if fence := FENCE.match(line):
            code = ""
            for _, inside in lines:
                if inside.strip() == fence[1]:
                    break
                code += inside
            else:
                raise ValueError(f"{name}:{number}: the block is not closed")
            section = f"{name}#{anchors[-1]}" if anchors else name
            blocks.append(Block(section, number, fence[2].strip(), code))
            continue
        prose.append(line)
        if heading := re.match(r"#+ (.*)", line):
            # GitHub's rule.
            anchor = re.sub(r"[^\w\- ]", "", heading[1].lower()).replace(" ", "-")
            anchors.append(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return Page("".join(prose), anchors, blocks)


@functools.cache
def read(name):
    return parse(name, (ROOT / name).read_text("utf-8"))


@functools.cache
def sources():
    """The text of each file that is neither built nor a page of the manual, by its path."""
    paths = [ROOT / "Makefile", ROOT / "pyproject.toml"]
    paths += (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*"))
    return {
        str(path.relative_to(ROOT)): path.read_text("utf-8", "replace")
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }
