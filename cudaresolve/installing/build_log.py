"""The output of one build: kept in a file, followed for progress, and searched on a failure."""

from __future__ import annotations

import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cudaresolve.compat.package import Package
from cudaresolve.errors import UnfinishedError
from cudaresolve.installing import lacks
from cudaresolve.net.blanking import blanked
from cudaresolve.progress import Progress

_INTERVAL = 10.0
_STEP = re.compile(rb"^\[(\d+/\d+| *\d+%)\]", re.MULTILINE)
_FIRST_ERROR = re.compile(
    r"^\S+(:\d+|\(\d+\)): (fatal |catastrophic )?error\b|^(nvcc|ptxas|nvlink)\b.*\b(fatal|error) +:"
    r"|^CMake Error|^\S+: fatal error:|: undefined reference to|\bld: cannot find"
)
_KILLED = re.compile(r"^Killed$|Killed signal terminated|died due to signal 9")


class BuildLog:
    """The log of one package's build. It outlasts the run, so `blank` takes secrets out."""

    def __init__(
        self, folder: Path, package: Package, progress: Progress, blank: Callable[[str], str] = str
    ):
        self._blank = blank
        self._package, self._progress = package, progress
        prefix = f"{package.name}-{package.version}-"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            descriptor, name = tempfile.mkstemp(".log", prefix, folder)
        except OSError:  # The cache may be read-only.
            descriptor, name = tempfile.mkstemp(".log", prefix)
        os.close(descriptor)
        self.path = Path(name)

    @contextmanager
    def recording(self) -> Iterator[IO[bytes]]:
        """Yield the file for a program's output, and report the steps that it counts there."""
        ended = threading.Event()
        with self.path.open("ab") as file, self.path.open("rb") as reader:
            reader.seek(0, os.SEEK_END)
            follower = threading.Thread(target=self._follow, args=(reader, ended), daemon=True)
            follower.start()
            try:
                with (
                    self._progress.doing(f"building {self._package}"),
                    blanked(file, self._blank) as pipe,
                ):
                    yield pipe
            finally:
                ended.set()
                follower.join()

    def _follow(self, reader: IO[bytes], ended: threading.Event) -> None:
        while not ended.wait(_INTERVAL):
            if steps := _STEP.findall(reader.read()):
                self._progress.tell(f"building {self._package}: {steps[-1].decode().strip()}")

    def lines(self) -> list[str]:
        """Those that are not blank, each cut to a length that can be shown."""
        text = self.path.read_text("utf-8", "replace")
        return [line.strip()[:400] for line in text.splitlines() if line.strip()]

    def lack(self) -> lacks.Lack | None:
        """The program or library that the log shows to be missing."""
        return lacks.find("source-builds", self.lines())

    def failure(self, cause: str) -> UnfinishedError:
        """The error for a failed build, with the compiler's first error or else the log's end."""
        lines = self.lines()
        first = next((at for at, line in enumerate(lines) if _FIRST_ERROR.search(line)), None)
        shown = [*lines[-4:], cause] if first is None else lines[first : first + 3]
        hints = [f"`cudaresolve doctor --log {self.path}` looks for known causes"]
        if lack := self.lack():
            shown, hints = [lack.sign] if first is None else shown, [lack.hint]
        if any(map(_KILLED.search, lines)):
            hints.insert(0, "a compiler was killed, as when memory runs out; set MAX_JOBS lower")
        details = [*shown, f"the whole log is {self.path}"]
        return UnfinishedError(f"the build of {self._package} failed", details=details, hints=hints)
