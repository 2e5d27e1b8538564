"""A slow step says what it is doing, in a log too."""

import threading

from cudaresolve.cli import progress


def test_a_step_that_outlasts_the_patience_is_named(monkeypatch):
    said, spoke = [], threading.Event()
    monkeypatch.setattr(progress, "_PATIENCE", 0.01)
    monkeypatch.setattr(progress, "say", lambda line: (said.append(line), spoke.set()))
    with progress.TerminalProgress().doing("resolving"):
        assert spoke.wait(60)
    assert said[0].startswith("resolving")
