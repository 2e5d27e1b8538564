"""An HTML page of links, as the entries that PEP 691 would give for it."""

from __future__ import annotations

import re
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote

from cudaresolve.names import normalize

_PACKAGE = re.compile(r"\.(whl|tar|tgz|gz|bz2|xz|zip|egg|exe|msi|rpm|dmg)$", re.IGNORECASE)
_HEADING = re.compile(r"(?:links for|index of) (?:\S*/)?([\w.-]+)", re.IGNORECASE)
_INTERACTIVE = {"form", "input", "script", "iframe", "button"}
_MARKS = ("requires-python", "upload-time")


class LinksPage(HTMLParser):
    """The links of one page, with enough of the rest to tell a sign-in page from an empty list."""

    def __init__(self, text: str):
        super().__init__()
        self.entries: list[dict[str, Any]] = []
        self.base: str | None = None
        """What its ``<base>`` element says that its links are relative to."""
        self.is_interactive = False
        self.has_form = False
        self.words: list[str] = []
        self.feed(text)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        """Note a link, the page's base, or a sign that the page is meant for a person."""
        values = dict(attrs)
        link = (values.get("href") or "").strip()
        if tag == "a" and link.partition("#")[0]:
            self.entries.append(_entry(link, values))
        elif tag == "base" and link:
            self.base = self.base or link
        elif tag in _INTERACTIVE or (values.get("http-equiv") or "").lower() == "refresh":
            self.is_interactive = True
            self.has_form |= tag == "form"

    def handle_data(self, data: str) -> None:
        """Keep the text that comes before the first link."""
        if not self.entries:
            self.words += data.split()

    def lists_files(self, project: str | None, *, was_moved: bool) -> bool:
        """Whether this is the list of a project's files, or of any. A sign-in page is neither.

        `was_moved` is whether a redirect led here from a page of another name.
        """
        names = [entry["filename"] for entry in self.entries]
        packages = [normalize(name) for name in names if _PACKAGE.search(name)]
        if project is None:
            is_for_a_person = self.has_form or (self.is_interactive and not names)
            return bool(packages) or not (was_moved or is_for_a_person)
        if any(name.startswith(f"{project}-") for name in packages):
            return True
        if was_moved:
            return False
        # A project may have no files. Its page then has the usual heading, its name or nothing.
        if project in map(normalize, _HEADING.findall(" ".join(self.words))):
            return True
        is_blank = set(map(normalize, self.words)) <= {project}
        return is_blank and not self.is_interactive and bool(packages or not any(names))


def _digest(text: str) -> dict[str, str]:
    name, _, value = text.partition("=")
    return {name.lower(): value} if value else {}


def _entry(link: str, values: dict[str, str | None]) -> dict[str, Any]:
    address, _, fragment = link.partition("#")
    entry: dict[str, Any] = {
        "filename": unquote(address.partition("?")[0].rpartition("/")[2]),
        "url": address,
        "hashes": _digest(fragment.partition("&")[0]),
        "yanked": "data-yanked" in values,
    }
    entry.update({mark: values[f"data-{mark}"] for mark in _MARKS if f"data-{mark}" in values})
    for name in ("data-dist-info-metadata", "data-core-metadata"):
        if name in values:
            entry["core-metadata"] = _digest(values[name] or "") or values[name] != "false"
    return entry
