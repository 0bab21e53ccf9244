"""docs/api.md, and scripts/api-reference, which writes it."""

import re
import subprocess
import sys

import pytest

import manual
from command import ROOT

HEADER = """/** @file
 *  Widgets. */
#include <stdint.h>

#define TS_MAX_WIDGETS 4 /**< In a box. */

/** A box; it holds {some}. */
typedef struct ts_box {
    uint64_t struct_size;
    /** A comment before
     *  a field. */
    int64_t a, b;
    int (*open)(void *user); /**< Gives 2 * a | b. */
} ts_box;

#define TS_BOX_INIT TS_STRUCT_INIT_(ts_box)

/** Fills a ts_box.
 *  Ownership: free *out. */
TS_API ts_status ts_box_fill(int32_t count,
                             ts_box **out);
"""


def generate(root, *flags):
    script = [sys.executable, ROOT / "scripts" / "api-reference", root, *flags]
    return subprocess.run(script, text=True, capture_output=True)


@pytest.fixture
def header(tmp_path):
    for folder in ("docs", "include/tilespill"):
        (tmp_path / folder).mkdir(parents=True)
    path = tmp_path / "include/tilespill/box.h"
    path.write_text(HEADER)
    return path


def test_the_reference_is_up_to_date():
    done = generate(ROOT, "--check")
    assert done.returncode == 0, done.stderr


def test_the_reference_has_every_public_function():
    headers = "".join(path.read_text() for path in (ROOT / "include/tilespill").glob("*.h"))
    functions = set(re.findall(r"^TS_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    assert "ts_conv_forward" in functions
    assert functions <= set(manual.read(manual.REFERENCE).anchors)


def test_comments_become_text_and_fields_become_rows(header, tmp_path):
    assert generate(tmp_path).returncode == 0

    page = (tmp_path / "docs/api.md").read_text()
    assert "| `TS_MAX_WIDGETS 4` | In a box. |\n" in page
    assert "A box; it holds {some}.\nStart it from `TS_BOX_INIT`.\n" in page
    assert "| `int64_t a, b` | A comment before a field. |\n" in page
    assert "| `int (*open)(void *user)` | Gives 2 \\* a \\| b. |\n" in page
    assert f"ts_status ts_box_fill(int32_t count,\n{' ' * 22}ts_box **out);\n" in page
    assert "Fills a [`ts_box`](#ts_box).\n- **Ownership:** free `*out`.\n" in page


def test_a_changed_comment_makes_the_page_stale(header, tmp_path):
    generate(tmp_path)
    assert generate(tmp_path, "--check").returncode == 0

    header.write_text(HEADER.replace("Fills", "Loads"))

    assert "is stale" in generate(tmp_path, "--check").stderr


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("TS_API void ts_box_free(ts_box *box);", "ts_box_free has no description"),
        ("typedef int (*ts_box_fn)(void *user);", "ts_box_fn has no description"),
        ("extern int ts_boxes;", "cannot read: extern int ts_boxes;"),
    ],
)
def test_what_it_cannot_describe_is_refused(header, tmp_path, line, complaint):
    header.write_text(f"{HEADER}{line}\n")

    done = generate(tmp_path)

    assert done.returncode == 1
    assert complaint in done.stderr
