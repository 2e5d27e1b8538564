"""A slow step says what it is doing, in a log too."""

import os
import sys
import threading

import pytest

from cudaresolve.cli import progress


def test_a_step_that_outlasts_the_patience_is_named(monkeypatch):
    said, spoke = [], threading.Event()
    monkeypatch.setattr(progress, "_PATIENCE", 0.01)
    monkeypatch.setattr(progress, "say", lambda line: (said.append(line), spoke.set()))
    with progress.TerminalProgress().doing("resolving"):
        assert spoke.wait(60)
    assert said[0].startswith("resolving")


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_on_a_terminal_it_leaves_nothing_behind(monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0.01)
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "w") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        reporter, text = progress.TerminalProgress(), b""
        with reporter.doing("resolving " * 20):
            while b"resolving" not in text:
                text += shown.read(4096)
            reporter.warn("mind this")
        reporter.tell("done")
        while not text.endswith(b"done\r\n"):
            text += shown.read(4096)
    lines = [line.split(b"\r") for line in text.split(b"\r\n")[:-1]]
    assert [writes[-1] for writes in lines] == [b"warning: mind this", b"done"]
    assert lines[0][-2] == b" " * 79
