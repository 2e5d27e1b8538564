"""Adds marked lines to the lists of a pyproject.toml, and leaves the rest of its text as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from cudaresolve.data import parse_toml
from cudaresolve.errors import InputError
from cudaresolve.formats import uv_marks
from cudaresolve.formats.uv_marks import MARK

Key = tuple[str, ...]
"""The path to a value, such as ``("tool", "uv", "conflicts")``."""

_INDEX = ("tool", "uv", "index")


def at(document: Mapping[str, Any], key: Key) -> Any:
    """The value at a path, or None."""
    value: Any = document
    for name in key:
        value = value.get(name) if isinstance(value, Mapping) else None
    return value


def merged(
    text: str,
    lists: Mapping[Key, Sequence[Any]],
    indexes: Sequence[Mapping[str, Any]],
    header: str,
    filename: str,
) -> str:
    """The text with these items, indexes and header in the place of our earlier ones."""
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    before, own = uv_marks.parsed(text, filename), uv_marks.users_own(text, filename)
    plain = uv_marks.without_ours(text)
    if indexes and at(own, _INDEX) is not None and not re.search(r"\[\[.*\bindex\b.*\]\]", plain):
        lists, indexes = {**lists, _INDEX: indexes}, []
    added = {key: [x for x in items if x not in _items(own, key)] for key, items in lists.items()}
    try:
        document = tomlkit.parse(plain)
        # tomlkit finds its way in a table that is spread over the file only after a fresh parse.
        for key in sorted(added, key=len):
            if added[key] or at(own, key) is None:
                _extend(document, key, added[key])
                document = tomlkit.parse(document.as_string())
        for key in _emptied(before, own):
            if key not in added:
                del at(document, key[:-1])[key[-1]]
        text = _with_indexes(document.as_string(), indexes, text)
        place = re.search(r"^\[tool\.uv\]", text, re.MULTILINE)
        start = place.start() if place else len(text)
        text = (text[:start].rstrip() + "\n\n" if start else "") + header + text[start:]
        _verify(text, own, added)
    except (TOMLKitError, ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"the settings cannot be merged into {filename}, so it is left as it is",
            details=[str(error)],
            hints=["print them with --format uv -o -, and merge them by hand"],
        ) from error
    return text


def _with_indexes(text: str, indexes: Sequence[Mapping[str, Any]], old: str) -> str:
    """The indexes go where they stood in the `old` text, or else at the end."""
    _, found, tail = old.rpartition(f"\nexplicit = true{MARK}\n")
    tail = tail.strip() if found and text.rstrip().endswith(tail.strip()) else ""
    sections = [text.rstrip().removesuffix(tail).rstrip()]
    for index in indexes:
        rows = [f"[[{'.'.join(_INDEX)}]]", *(f"{k} = {_inline(v)}" for k, v in index.items())]
        sections.append("\n".join(row + MARK for row in rows))
    return "\n\n".join(filter(None, [*sections, tail])) + "\n"


def _items(document: Mapping[str, Any], key: Key) -> list[Any]:
    """A source may be one table in place of a list."""
    value = at(document, key)
    return value if isinstance(value, list) else [] if value is None else [value]


def _leaves(table: Mapping[str, Any], path: Key = ()) -> Iterator[Key]:
    for name, value in table.items():
        yield from _leaves(value, (*path, name)) if isinstance(value, dict) else [(*path, name)]


def _emptied(before: Mapping[str, Any], own: Mapping[str, Any]) -> list[Key]:
    """The lists that held nothing but our items."""
    found = (key for key in _leaves(own) if at(own, key) == [] and at(before, key))
    return [key for key in found if key != ("project", "dependencies")]


def _verify(text: str, own: Mapping[str, Any], added: Mapping[Key, Sequence[Any]]) -> None:
    """Raise ValueError unless the text holds both what the user wrote and what was added."""
    whole, rest = parse_toml(text), parse_toml(uv_marks.without_ours(text))
    kept = (key for key in _leaves(own) if key[:-1] not in added)
    wrong = [key for key in [*kept, *added] if _items(rest, key) != _items(own, key)]
    wrong += (key for key in added if any(item not in _items(whole, key) for item in added[key]))
    if wrong:
        raise ValueError(f"{'.'.join(wrong[0])} is written in a form that cannot be added to")


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_inline(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _extend(document: Any, key: Key, items: Sequence[Any]) -> None:
    import tomlkit
    from tomlkit.items import Array, InlineTable

    table = document
    for depth, name in enumerate(key[:-1], 2):
        if name not in table:
            is_inline = isinstance(table, InlineTable)
            table[name] = tomlkit.inline_table() if is_inline else tomlkit.table(depth < len(key))
        table = table[name]
    old = table.get(key[-1])
    if isinstance(old, Array):
        body = old.as_string()[:-1].rstrip()
    else:
        body = "[" + "".join(
            f"\n    {_inline(x)}," for x in _items({"": old and old.unwrap()}, ("",))
        )
    rows = "".join(f"\n    {_inline(item)},{MARK}" for item in items)
    rest = body[1:].lstrip("\n")
    # The last of the user's items may lack its comma, and may have a comment where that would go.
    for text in (
        f"{body}{rows}\n]" if rows else "[]",
        f"{body},{rows}\n]",
        f"[{rows}\n{rest}\n]",
    ):
        with suppress(ValueError):
            parse_toml(f"list = {text}")
            break
    table[key[-1]] = tomlkit.array(text)
