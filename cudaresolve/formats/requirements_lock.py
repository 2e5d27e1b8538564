"""A lock as a hashed requirements file, which pip and uv install as it is."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.text import one_line

FORMAT = 1


def _comment(text: str, indent: str = "") -> str:
    # pip joins a line that ends in a backslash to the next one.
    return f"{indent}# {one_line(text)}".rstrip("\\ ")


def _word(text: str) -> str:
    return shlex.quote(one_line(text))


def dumps(lock: Lock, command: str | None = None, filename: str = "requirements.lock") -> str:
    """`command` is the one that makes this lock again."""
    flags = " ".join(["--require-hashes", *lock.pip_flags])
    header = [
        f"cudaresolve lock, format {FORMAT}",
        f"target: {lock.target}",
        *[f"remake: {command}"] * bool(command),
        f"install: pip install {flags} -r {shlex.quote(filename)}",
        *(f"note: {note}" for note in lock.notes),
    ]
    sections = [map(_comment, header), _options(lock), (s for pin in lock.pins for s in _pin(pin))]
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def _options(lock: Lock) -> Iterator[str]:
    index = lock.index
    if index.no_index:
        yield "--no-index"
    elif index.index_url:
        yield f"--index-url {_word(index.index_url)}"
    yield from (f"--extra-index-url {_word(url)}" for url in index.extra_index_urls)
    yield from (f"--find-links {_word(url)}" for url in index.find_links)
    yield from (f"--trusted-host {_word(host)}" for host in index.trusted_hosts)


def _pin(pin: Pin) -> Iterator[str]:
    hashes = sorted({f"    --hash=sha256:{file.sha256}" for file in pin.files})
    yield " \\\n".join([f"{pin.name}=={pin.version}", *hashes])
    comments = [f"via {', '.join(pin.via)}"]
    if pin.evidence:
        comments.append(f"gpu: {pin.kernels}; {pin.evidence.value}")
    yield from (_comment(comment, "    ") for comment in comments)
