"""What the manual names is there: pages, headings, files, symbols, make's targets and messages."""

import fnmatch
import os
import re
import shlex

import pytest

import manual
import manual_shell
from command import ROOT

each_page = pytest.mark.parametrize("page", manual.PAGES)


def is_there(link, folder=".", page=None):
    name, _, anchor = link.partition("#")
    path = os.path.normpath(os.path.join(folder, name)) if name else page
    return (ROOT / path).exists() and (not anchor or anchor in manual.read(path).anchors)


def product_sources():
    return [text for path, text in manual.sources().items() if "manual" not in path]


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?://)([^)\s]+)\)", manual.read(page).prose)
    assert [link for link in links if not is_there(link, os.path.dirname(page), page)] == []


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\(([^)#]+)", manual.read("README.md").prose)
    assert set(manual.PAGES) - set(linked) == {"README.md"}


def test_the_pages_that_the_sources_name_exist():
    named = [
        (path, link)
        for path, text in manual.sources().items()
        for link in re.findall(r"\bdocs/[\w-]+\.\w+(?:#[\w-]+)?", text)
    ]
    assert named
    assert [(path, link) for path, link in named if not is_there(link)] == []


@each_page
def test_the_source_files_that_it_names_exist(page):
    source = r"(?:[\w/*-]+\.(?:c|h|cu|py|mk)|(?:sched|scripts|tests|mk|examples)/[\w/*.-]*)"
    names = [span.rstrip("/") for span in manual.read(page).spans if re.fullmatch(source, span)]
    paths = [f"/{path}/" for path in manual.sources()]
    assert [name for name in names if not fnmatch.filter(paths, f"*/{name}/*")] == []


def test_the_symbols_and_variables_that_it_names_exist():
    symbol = re.compile(r"\b(?:ts|TS|TILESPILL)_\w+")
    known = {name for text in product_sources() for name in symbol.findall(text)}
    named = [
        (page, name) for page in manual.PAGES for name in symbol.findall(manual.read(page).prose)
    ]
    assert [(page, name) for page, name in named if name not in known] == []


@each_page
def test_the_targets_and_variables_that_it_gives_to_make_exist(page):
    for span in manual.read(page).spans:
        if span.startswith("make "):
            manual_shell.make(*shlex.split(span)[1:])


def test_the_messages_that_it_explains_are_in_the_code():
    """An ellipsis stands for a value."""
    prose = manual.read("docs/errors.md").prose
    section = prose.partition("\n## Messages from tilespill\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    messages = [message for cell in cells for message in re.findall("`(.*?)`", cell)]
    code = "".join(
        re.sub(r'"\s+f?"', "", text)
        for path, text in manual.sources().items()
        if path.startswith(("sched/", "python/"))
    )

    def is_given(message):
        return re.search(".{1,20}".join(map(re.escape, message.split("…"))), code)

    assert len(messages) > 30
    assert [message for message in messages if not is_given(message)] == []
