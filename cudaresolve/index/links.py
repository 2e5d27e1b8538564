"""An HTML page of links, as the entries that PEP 691 would give for it."""

from __future__ import annotations

from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote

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

    def handle_data(self, data: str) -> None:
        """Keep the text that comes before the first link."""
        if not self.entries:
            self.words += data.split()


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
