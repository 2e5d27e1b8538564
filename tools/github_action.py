"""The script of action.yml: runs `cudaresolve check`, and annotates each line that it objects to.

Its inputs are the variables INPUT_LOCKS, INPUT_GPU, INPUT_DRIVER and INPUT_ARGS.
"""

from __future__ import annotations

import io
import json
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from cudaresolve import cli
from cudaresolve.conda.lockfiles import pip_part
from cudaresolve.files import read_text


def arguments(inputs: Mapping[str, str]) -> list[str]:
    """The command that the action's inputs stand for."""
    words = ["check", "--json", *shlex.split(inputs.get("INPUT_ARGS", ""))]
    for name in ("gpu", "driver"):
        if value := inputs.get(f"INPUT_{name.upper()}"):
            words.append(f"--{name}={value}")
    locks = [line.strip() for line in inputs.get("INPUT_LOCKS", "").splitlines() if line.strip()]
    return [*words, "--", *locks] if locks else words


def line_of(pin: Mapping[str, Any], text: str) -> int | None:
    """The line on which a lock of any format names a pin. One with its version is preferred."""
    name = "[-_.]+".join(map(re.escape, re.split(r"[-_.]+", pin["name"])))
    version = re.escape(pin["version"] or "")
    for pattern in (
        rf"^{name}(\[.*\])? *===? *{version}(?![\w.+])",
        rf"^(- )?name( =|:) \"?{name}\"?\r?\n *version( =|:) [\"']?{version}[\"']?\s",
        rf"^[^#\n]*/{name}-{version}-",
        rf"^{name}(?![\w.-])",
        rf"^(- )?name( =|:) \"?{name}\"?\s",
    ):
        if found := re.search(pattern, text, re.IGNORECASE | re.MULTILINE):
            return text.count("\n", 0, found.start()) + 1
    return None


def place_of(pin: Mapping[str, Any], lock: str) -> dict[str, str]:
    """The file and the line of a pin. A conda lock may keep its wheels in a second file."""
    for path in filter(os.path.isfile, (lock, pip_part(lock))):
        if line := line_of(pin, read_text(path)):
            return {"file": _in_repository(path), "line": str(line)}
    return {"file": _in_repository(lock)}


def _in_repository(path: str) -> str:
    root, whole = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve(), Path(path).resolve()
    return (whole.relative_to(root) if whole.is_relative_to(root) else whole).as_posix()


def annotation(level: str, lines: Sequence[str], **properties: str) -> str:
    """One workflow command. Escaping keeps a package's own text from starting another."""

    def escaped(text: str, special: str) -> str:
        return "".join(f"%{ord(c):02X}" if c in special else c for c in text)

    stated = ",".join(key + "=" + escaped(value, "%\r\n:,") for key, value in properties.items())
    return f"::{level} {stated}::" + escaped("\n".join(lines), "%\r\n")


def annotations(lock: Mapping[str, Any]) -> Iterator[str]:
    """An error for each problem, a warning for each pin that was not checked, and the fix."""
    path = lock["path"]
    for pin in lock["pins"]:
        package = f"{pin['name']} {pin['version'] or ''}".strip()
        for problem in pin["problems"]:
            lines = [f"{package} {problem['text']}", *problem["details"]]
            yield annotation("error", lines, **place_of(pin, path), title="Does not run")
        if pin["unchecked"] and not pin["problems"]:
            lines = [f"{package} {pin['unchecked'][0]}", *pin["unchecked"][1:]]
            yield annotation("warning", lines, **place_of(pin, path), title="Could not check")
    if lock["fix"]:
        moves = [f"{m['name']}: {m['from'] or 'none'} -> {m['to'] or 'none'}" for m in lock["fix"]]
        yield annotation("notice", moves, file=_in_repository(path), title="Smallest fix")


def main() -> int:
    """Check, annotate, and return the exit code of `check`."""
    with redirect_stdout(io.StringIO()) as output:
        code = cli.main(arguments(os.environ))
    result = json.loads(output.getvalue() or "{}")
    if "error" in result:
        lines = [result["error"], *result["details"], *result["hints"]]
        print(annotation("error", lines, title="cudaresolve check"))
    for lock in result.get("locks", ()):
        print(f"cudaresolve check {lock['path']}: {lock['status']}", *annotations(lock), sep="\n")
    return code


if __name__ == "__main__":
    sys.exit(main())
