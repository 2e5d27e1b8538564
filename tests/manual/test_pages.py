"""The manual's links lead somewhere, and its flags are the parser's."""

import re

import pytest

from cudaresolve.cli import COMMANDS, make_parser
from cudaresolve.cli.flags import commands_of, flags_of
from tests.support import ROOT
from tools import reference_page

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("index_data/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


@each_page
def test_each_command_that_is_shown_has_such_flags(page):
    text = page.read_text("utf-8")
    for command, rest in re.findall(r"\bcudaresolve (\w+)((?: [^`#\n|]*)?)", text):
        if command in COMMANDS and command != "run":
            parser = commands_of(make_parser(command))[command]
            parsers = (parser, *commands_of(parser).values())
            known = {name for one in parsers for flag in flags_of(one) for name in flag.names}
            assert set(re.findall(r" (--[a-z][\w-]*)", rest)) <= known, command + rest


def test_the_reference_is_current():
    current = reference_page.PAGE.read_text("utf-8")
    assert current == reference_page.page(), "run python tools/reference_page.py"


def test_the_readme_gives_the_command_that_ci_tests_with():
    readme = (ROOT / "README.md").read_text("utf-8")
    (command,) = re.findall(r"python -m pytest[^\n`]*", readme)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")
