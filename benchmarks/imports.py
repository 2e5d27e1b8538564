"""Real projects' requirements, installed by us and by uv, and then imported one by one."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import cudaresolve
from benchmarks.projects import TARGET, listed
from benchmarks.races import TOOL
from benchmarks.timing import BIN
from cudaresolve.audit.installed.environment import of_python
from cudaresolve.audit.installed.imports import try_imports
from cudaresolve.inputs.reading import parse_lines
from cudaresolve.installing.leftovers import installed

HEADER = ["Installed with", "Projects", "Import", "Import, and suit the GPU and driver"]
_SECONDS = 600
_OURS = [TOOL, "install", "--installer=uv", *TARGET]


def _outcome(words: list[object], project: Path, series: str) -> tuple[bool, bool]:
    """Whether each requirement imports, and whether `doctor` passes the environment too."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        subprocess.run([BIN / "uv", "venv", "--quiet", "--python", series], cwd=folder, check=True)
        python = Path(folder, ".venv/bin/python").absolute()
        command = ["timeout", _SECONDS, *words, project, "--python", python]
        done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
        if done.returncode:
            print(project.stem, words[0], done.stderr[-900:], file=sys.stderr)
            return False, False
        names = [line.name for line in parse_lines(project.read_text("utf-8").splitlines())]
        present = installed(of_python(str(python)))
        failures = try_imports(python, names, present, cudaresolve.Progress()).failures
        print(project.stem, words[0], failures[:1] or "imports", file=sys.stderr)
        if failures:
            return False, False
        doctor = subprocess.run([TOOL, "doctor", "--python", python, *TARGET], capture_output=True)
        return True, doctor.returncode == 0


def rows(corpus: Path) -> list[list[str]]:
    """`--relax` changes nothing where the pins work as written, so only the others run again."""
    plain, relaxed, theirs = [], [], []
    for project, series in listed(corpus):
        plain.append(outcome := _outcome(_OURS, project, series))
        relaxed.append(outcome if outcome[0] else _outcome([*_OURS, "--relax"], project, series))
        theirs.append(_outcome([BIN / "uv", "pip", "install", "-r"], project, series))
    named = {
        "`cudaresolve install`": plain,
        "`cudaresolve install --relax`": relaxed,
        "`uv pip install`": theirs,
    }
    return [
        [name, str(len(outcomes)), *(str(sum(column)) for column in zip(*outcomes, strict=True))]
        for name, outcomes in named.items()
    ]
