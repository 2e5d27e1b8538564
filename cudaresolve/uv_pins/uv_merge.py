"""Adds marked lines to the lists of a pyproject.toml, and leaves the rest of its text as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cudaresolve.data import parse_toml
from cudaresolve.errors import InputError
from cudaresolve.inputs import uv_marks
from cudaresolve.inputs.uv_marks import MARK

Key = tuple[str, ...]
"""The path to a value, such as ``("tool", "uv", "conflicts")``."""
Lists = Mapping[Key, Sequence[Any]]

EXTRAS = ("project", "optional-dependencies")
_INDEX = ("tool", "uv", "index")


def at(document: Mapping[str, Any], key: Key) -> Any:
    """The value at a path, or None."""
    value: Any = document
    for name in key:
        value = value.get(name) if isinstance(value, Mapping) else None
    return value


def items(document: Mapping[str, Any], key: Key) -> list[Any]:
    """The list at a path. A source may be one table in place of a list."""
    value = at(document, key)
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def merged(
    text: str, lists: Lists, indexes: Sequence[Mapping[str, Any]], header: str, filename: str
) -> str:
    """The text with these items, indexes and header in the place of our earlier ones."""
    from tomlkit.exceptions import TOMLKitError

    own, plain = uv_marks.users_own(text, filename), uv_marks.without_ours(text)
    has_inline_indexes = at(own, _INDEX) is not None and not re.search(r"\[\[.*\bindex\b", plain)
    if indexes and has_inline_indexes:
        lists, indexes = {**lists, _INDEX: indexes}, []
    added = {key: [x for x in new if x not in items(own, key)] for key, new in lists.items()}
    try:
        result = _with_lists(plain, added, own)
        result = _tidied(result, [key for key in _emptied(text, own) if key not in added], text)
        result = _with_header(_with_indexes(result, indexes, text), header)
        _verify(result, own, added)
    except (TOMLKitError, ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"the settings cannot be merged into {filename}, so it is left as it is",
            details=[str(error)],
            hints=["print them with --format uv -o -, and merge them by hand"],
        ) from error
    return result


def _with_lists(text: str, added: Lists, own: Mapping[str, Any]) -> str:
    import tomlkit

    for key in sorted(added, key=len):
        if added[key] or at(own, key) is None:
            # tomlkit finds its way in a table that is spread over the file only after a new parse.
            document = tomlkit.parse(text)
            _extend(document, key, added[key])
            text = document.as_string()
    return text


def _emptied(before: str, own: Mapping[str, Any]) -> list[Key]:
    """The lists that held nothing but our items, and the empty extras that we made."""
    whole = parse_toml(before)
    made = [(*EXTRAS, name) for name in uv_marks.added_extras(before)]
    empty = (key for key in _leaves(own) if at(own, key) == [])
    return [key for key in empty if at(whole, key) or key in made]


def _tidied(text: str, emptied: Sequence[Key], before: str) -> str:
    """A list that we made goes. One that is the user's, or has their comment, stays."""
    import tomlkit

    made = uv_marks.added_extras(before)
    for key in emptied:
        document = tomlkit.parse(text)
        table = at(document, key[:-1])
        array = table[key[-1]]
        if "#" in array.as_string():
            continue
        is_ours = key[-1] in made if key[:-1] == EXTRAS else key[0] == "tool"
        if is_ours and not array.trivia.comment:
            del table[key[-1]]
        else:
            table[key[-1]] = tomlkit.array("[]")
        text = document.as_string()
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


def _with_header(text: str, header: str) -> str:
    """It goes above [tool.uv], or else at the end."""
    place = re.search(r"^\[tool\.uv\]", text, re.MULTILINE)
    start = place.start() if place else len(text)
    before = text[:start].rstrip() + "\n\n" if start else ""
    return before + header + text[start:]


def _leaves(table: Mapping[str, Any], path: Key = ()) -> Iterator[Key]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*path, name))
        else:
            yield (*path, name)


def _verify(text: str, own: Mapping[str, Any], added: Lists) -> None:
    """Raise ValueError unless the text holds both what the user wrote and what was added."""
    whole, rest = parse_toml(text), parse_toml(uv_marks.without_ours(text))
    kept = [key for key in _leaves(own) if key[:-1] not in added]
    for key in [*kept, *added]:
        has_ours = all(item in items(whole, key) for item in added.get(key, ()))
        if not has_ours or items(rest, key) != items(own, key):
            raise ValueError(f"{'.'.join(key)} is written in a form that cannot be added to")


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_inline(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _extend(document: Any, key: Key, new: Sequence[Any]) -> None:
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
        opening = old.as_string()[:-1].rstrip()
    else:
        own = items({"": old and old.unwrap()}, ("",))
        opening = "[" + "".join(f"\n    {_inline(item)}," for item in own)
    table[key[-1]] = tomlkit.array(_closed(opening, new) if new else "[]")


def _closed(opening: str, new: Sequence[Any]) -> str:
    """A list that has the user's items, as they wrote them, and ours."""
    rows = "".join(f"\n    {_inline(item)},{MARK}" for item in new)
    # The last of the user's items may lack its comma, and may have a comment where that would go.
    for text in (f"{opening}{rows}\n]", f"{opening},{rows}\n]"):
        try:
            parse_toml(f"list = {text}")
        except ValueError:
            continue
        return text
    own = opening[1:].lstrip("\n")
    return f"[{rows}\n{own}\n]"
