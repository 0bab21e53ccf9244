"""`tilespill plan --svg`."""

import os
import re
import resource
from pathlib import Path
from xml.etree import ElementTree

import pytest

from command import FAILED, refusal, run, run_json

CONV = "plan conv --devices cpu-staged --input 1x8x300x500 --weight 8x8x3x3 --device-memory 1MiB"
TIMES = " \u00d7 "


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draw(line):
    """The plan, and its picture, of which nothing is off the page or in another file."""
    plan = run_json(f"{line} --svg plan.svg")
    picture = ElementTree.parse("plan.svg").getroot()
    assert picture.tag == "{http://www.w3.org/2000/svg}svg"
    for element in picture.iter():
        assert element.tag.split("}")[1] in {"svg", "title", "g", "rect", "path", "text"}
        for start, size in (("x", "width"), ("y", "height")):
            if start in element.attrib:
                begin, length = int(element.get(start)), int(element.get(size, 0))
                assert 0 <= begin <= begin + length <= int(picture.get(size))
    return plan, picture


def levels(picture):
    """The lines of each map's caption, by its first."""
    groups = picture.findall(".//{*}g[@class='level']")
    captions = [[text.text for text in group.findall("{*}text")] for group in groups]
    return {caption[0]: caption[1:] for caption in captions}


def top_of(picture, name):
    path = picture.find(f".//{{*}}path[@class='{name}']").get("d")
    return min(int(y) for y in re.findall(r"[ V](\d+)", path))


def test_a_convolution_is_drawn_with_its_cuts():
    plan, picture = draw(CONV)
    rows, columns = plan["stages"][0]["grid"][2:]
    assert list(levels(picture)) == [f"298{TIMES}498"]
    cuts = picture.find(".//{*}path[@fill='none']").get("d")
    assert (cuts.count("h") + 1, cuts.count("v") + 1) == (rows, columns) != (1, 1)


def test_a_pyramids_large_levels_are_cut_and_its_small_ones_whole():
    _, picture = draw(
        "plan resnet50-fpn --input 1x3x2048x2048 --devices cpu-staged --device-memory 256MiB "
        "--host-memory 4GiB"
    )
    found = levels(picture)
    assert list(found)[-5:] == [f"{side}{TIMES}{side}" for side in (512, 256, 128, 64, 32)]
    assert "whole" not in found[f"512{TIMES}512"]
    assert "whole" in found[f"64{TIMES}64"] + found[f"32{TIMES}32"]
    assert top_of(picture, "budget") <= top_of(picture, "arena")
    assert {"forward", "backward", "budget 256 MiB", "budget 4 GiB"} <= set(picture.itertext())


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ("--backward", [(300, 500)]),
        ("--input 0x8x30x30", []),
        ("--input 1x1x1x1 --weight 1x1x3x3", []),
        ("--input 64x8x1x1", [(64, 8, 1, 1)]),
        ("--input 4x8x100000 --weight 8x8x3", [(100000,)]),
        ("--input 2x8x50x60x70 --weight 8x8x3x3x3", [(50, 60, 70)]),
        ("--input 1x8x3x900000", [(3, 900000)]),
        ("--input 1x8x9000x9000", [(9000, 9000)]),
    ],
)
def test_any_convolution_has_a_picture(options, sizes):
    _, picture = draw(f"{CONV} {options} --padding 1")
    assert list(levels(picture)) == [TIMES.join(map(str, size)) for size in sizes]
    assert Path("plan.svg").stat().st_size < 20_000


def test_the_picture_replaces_an_older_one_through_a_link():
    Path("old.svg").write_text("x" * 100_000)
    Path("plan.svg").symlink_to("old.svg")
    draw(CONV)
    assert Path("plan.svg").is_symlink()
    assert sorted(os.listdir()) == ["old.svg", "plan.svg"]


def test_a_failure_leaves_the_older_picture():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    Path("plan.svg").write_text("older")
    refusal(f"{CONV} --svg plan.svg --device-memory 1", FAILED, "budget")
    done = run(f"{CONV} --svg plan.svg", FAILED, preexec_fn=limit_files)
    assert '"plan.svg"' in done.stderr
    assert os.listdir() == ["plan.svg"]
    assert Path("plan.svg").read_text() == "older"


def test_a_path_that_cannot_be_a_picture_is_refused():
    Path("folder").mkdir()
    os.mkfifo("pipe")
    refusal(f"{CONV} --svg missing/plan.svg", FAILED, '"missing/plan.svg"', "make its folder")
    refusal(f"{CONV} --svg folder", FAILED, "is a folder")
    assert run_json(f"{CONV} --svg pipe", FAILED)["error"]["kind"] == "file"
