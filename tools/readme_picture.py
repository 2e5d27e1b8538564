"""Runs the tutorial's project in a real terminal, and saves what it shows as docs/run.svg.

It uses your package index, and downloads about 4 GB. The GPU is declared, so none is needed.
"""

import os
import pty
import re
import shlex
import subprocess
import tempfile
import termios
from pathlib import Path

from rich.console import Console
from rich.text import Text

DOCS = Path(__file__).parent.parent / "docs"
COMMAND = 'cudaresolve run --gpu "RTX 5090" --driver 580 python demo.py'
_QUESTION = b"[y/N] "
_COLUMNS = 120


def write_project(folder: Path) -> None:
    """The files are the tutorial's titled blocks."""
    tutorial = (DOCS / "tutorial.md").read_text("utf-8")
    for name, text in re.findall(r'(?s)title="(.+?)"\n(.*?)```', tutorial):
        (folder / name).write_text(text, "utf-8")


def record(folder: Path) -> str:
    """All that the command leaves on a terminal, at which each question gets a yes."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, _COLUMNS))
    env = os.environ | {"TERM": "dumb"}  # Such a terminal gets no bars, and no control codes.
    env.pop("VIRTUAL_ENV", None)
    child = subprocess.Popen(
        shlex.split(COMMAND), cwd=folder, env=env, stdin=theirs, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    shown = b""
    while chunk := _read(ours):
        shown += chunk
        if shown.endswith(_QUESTION):
            os.write(ours, b"y\n")
    # A line of progress is wiped and written over, so only what follows its last return stays.
    text = "\n".join(line.rpartition("\r")[2] for line in shown.decode().split("\r\n"))
    if child.wait():
        raise SystemExit(text)
    return text


def _read(terminal: int) -> bytes:
    try:
        return os.read(terminal, 4096)
    except OSError:  # This is how Linux says that the other side has closed.
        return b""


def draw(text: str) -> str:
    """The text in a window, as SVG that fetches no font."""
    styled = Text.assemble((f"$ {COMMAND}\n", "bold"), text.rstrip())
    with open(os.devnull, "w") as nowhere:
        console = Console(record=True, width=_COLUMNS, file=nowhere)
        console.print(styled)
    return re.sub(r"(?s)\s*@font-face \{.*?\}", "", console.export_svg(title="", unique_id="run"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "old-project").resolve()
        project.mkdir()
        write_project(project)
        output = record(project).replace(str(project.parent), "~")
    print(output)
    (DOCS / "run.svg").write_text(draw(output), "utf-8")
