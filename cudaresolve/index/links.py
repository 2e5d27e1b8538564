"""An HTML page of links, as the entries that PEP 691 would give for it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from selectolax.lexbor import LexborHTMLParser

from cudaresolve.names import normalize

_PACKAGE = re.compile(r"\.(whl|tar|tgz|gz|bz2|xz|zip|egg|exe|msi|rpm|dmg)$", re.IGNORECASE)
_HEADING = re.compile(r"(?:links for|index of) (?:\S*/)?([\w.-]+)", re.IGNORECASE)
_INTERACTIVE = "form, input, script, iframe, button, meta[http-equiv=refresh i]"


class LinksPage:
    """The links of one page, with enough of the rest to tell a sign-in page from an empty list."""

    def __init__(self, text: str):
        self._page = LexborHTMLParser(text)
        self.entries: list[dict[str, Any]] = []
        for anchor in self._page.css("a[href]"):
            attributes = anchor.attributes
            link = (attributes["href"] or "").strip()
            if link.partition("#")[0]:
                self.entries.append(entry_for(link, attributes))
        base = self._page.css_first("base[href]")
        self.base = (base.attributes["href"] or "").strip() if base else ""
        """What its ``<base>`` element says that its links are relative to."""

    def lists_files(self, project: str | None, *, was_moved: bool) -> bool:
        """Whether this is the list of a project's files, or of any. A sign-in page is neither.

        `was_moved` is whether a redirect led here from a page of another name.
        """
        names = [entry["filename"] for entry in self.entries]
        packages = [normalize(name) for name in names if _PACKAGE.search(name)]
        if any(project is None or name.startswith(f"{project}-") for name in packages):
            return True
        if was_moved:
            return False
        if project is None:
            return not self._has("form") and (bool(names) or not self._has(_INTERACTIVE))
        return self._is_an_empty_list(project, has_other_links=any(names) and not packages)

    def _is_an_empty_list(self, project: str, *, has_other_links: bool) -> bool:
        """A project may have no files. Its page then has the usual heading, its name or nothing."""
        words = self._words()
        if project in map(normalize, _HEADING.findall(" ".join(words))):
            return True
        if has_other_links or self._has(_INTERACTIVE):
            return False
        return set(map(normalize, words)) <= {project}

    def _has(self, selector: str) -> bool:
        return self._page.css_first(selector) is not None

    def _words(self) -> list[str]:
        """The text outside its links."""
        rest = self._page.clone()
        rest.strip_tags(["a", "style", "script"])
        return rest.root.text(separator=" ").split() if rest.root else []


def entry_for(link: str, attributes: Mapping[str, str | None]) -> dict[str, Any]:
    """The entry for one link, with what the attributes of its element say of the file."""
    address, _, fragment = link.partition("#")
    entry: dict[str, Any] = {
        "filename": unquote(address.partition("?")[0].rpartition("/")[2]),
        "url": address,
        "hashes": _digest(fragment.partition("&")[0]),
        "yanked": "data-yanked" in attributes,
        "requires-python": attributes.get("data-requires-python"),
        "upload-time": attributes.get("data-upload-time"),
    }
    for name in ("data-dist-info-metadata", "data-core-metadata"):
        if name in attributes:
            value = attributes[name] or ""
            entry["core-metadata"] = _digest(value) or value != "false"
    return entry


def _digest(text: str) -> dict[str, str]:
    name, _, value = text.partition("=")
    return {name.lower(): value} if value else {}
