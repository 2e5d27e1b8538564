"""Large or endless input costs work in proportion to its size, and no more than a limit."""

import os
import threading
from pathlib import Path

import pytest

from cudaresolve.build.scripts import Script
from cudaresolve.inputs.line_syntax import logical_lines
from cudaresolve.inputs.reading import read_inputs
from tests.safety.helping import A100

GAP = " " * 100_000


@pytest.mark.parametrize(
    "line",
    ["tool{}==1.0", "tool==1.0{}# why", "{}tool==1.0{}", 'tool==1.0{};{}os_name == "posix"'],
)
def test_a_line_with_100000_spaces(index, lock, cli, line):
    line = line.replace("{}", GAP)
    index.add("tool", "1.0")
    assert all(len(text) < 40 for _, text in logical_lines(line))
    assert lock([line]).pins == {"tool": "1.0"}
    assert cli("check", "requirements.txt", *A100).code == 0


@pytest.mark.parametrize(
    "line", ["tool{}other", "-e{}", "tool @{}x{}y", "a" * 100_000 + " !"], ids=len
)
def test_a_long_line_that_is_wrong_gets_a_short_message(lock, line):
    result = lock([line.replace("{}", GAP)])
    assert (result.code, len(result.err) < 1000) == (2, True)


def test_a_setup_py_with_40000_assignments(monkeypatch):
    lines = ["from setuptools import setup", "v0 = ['dep']"]
    lines += [f"v{number} = v{number - 1}" for number in range(1, 40_000)]
    Path("setup.py").write_text("\n".join([*lines, "setup(install_requires=v39999)"]))
    calls, value = [], Script.value
    monkeypatch.setattr(Script, "value", lambda *given: calls.append(1) or value(*given))
    script = Script(Path("setup.py"))
    assert script.setup_arguments() == {"install_requires": ["dep"]}
    assert script.states_the_same_requirements_everywhere()
    assert len(calls) < 2 * 40_000


def test_a_setup_py_whose_lists_double():
    lines = ["a0 = b0 = 1", "x0 = [1]", "y0 = [1]"]
    lines += [f"{v}{n} = [{v}{n - 1}, {v}{n - 1}]" for n in range(1, 22) for v in "xy"]
    Path("setup.py").write_text("\n".join([*lines, "setup(name='x', same=x21 == y21, all=x21)"]))
    assert len(repr(Script(Path("setup.py")).setup_arguments())) < 1000


def test_a_line_that_is_repeated_counts_once():
    Path("r.txt").write_text("tool>=1\nother\n-c c.txt\n" * 900)
    Path("c.txt").write_text("tool<2\n")
    inputs = read_inputs(["r.txt"])
    assert [line.origin for line in inputs.requirements] == ["r.txt:1", "r.txt:2"]
    assert len(inputs.constraints) == 1


def test_a_diamond_of_dependency_groups():
    rows = [
        f'g{n} = [{{include-group = "g{n + 1}"}}, {{include-group = "g{n + 1}"}}]'
        for n in range(30)
    ]
    Path("pyproject.toml").write_text("\n".join(["[dependency-groups]", *rows, 'g30 = ["tool"]']))
    inputs = read_inputs(["pyproject.toml"], groups=["g0"])
    assert [line.name for line in inputs.requirements] == ["tool"]


def test_a_diamond_of_extras():
    rows = [f'e{n} = ["me[e{n + 1}]", "me[e{n + 1}]"]' for n in range(30)]
    head = ["[project]", 'name = "me"', 'version = "1"', "[project.optional-dependencies]"]
    Path("pyproject.toml").write_text("\n".join([*head, *rows, 'e30 = ["tool"]']))
    inputs = read_inputs(["pyproject.toml"], extras=["e0"])
    assert [line.name for line in inputs.requirements] == ["tool"]


def test_a_diamond_of_included_files(cli):
    for number in range(30):
        Path(f"r{number}.txt").write_text(f"-r r{number + 1}.txt\n" * 2)
    Path("r30.txt").write_text("tool\n")
    result = cli("lock", "r0.txt", *A100)
    assert (result.code, "limit" in result.err) == (2, True)


@pytest.mark.skipif(not os.path.exists("/dev/zero"), reason="needs /dev/zero")
@pytest.mark.parametrize("words", [["check"], ["lock"], ["lock", "--target"]])
def test_an_endless_file(cli, words):
    result = cli(*words, "/dev/zero", *A100)
    assert (result.code, "larger than the limit" in result.err) == (2, True)


@pytest.mark.parametrize("part", ["head", "body"])
def test_a_page_that_drips_times_out(index, lock, monkeypatch, part):
    monkeypatch.setenv("PIP_TIMEOUT", "0.5")
    monkeypatch.setenv("PIP_RETRIES", "0")
    over, sent = threading.Event(), []

    def drip(handler):
        start = b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n"
        handler.wfile.write(start + (b"\r\n" if part == "body" else b"X-Padding: "))
        while len(sent) < 200 and not over.wait(0.05):
            sent.append(handler.wfile.write(b"x"))
        handler.close_connection = True
        return True

    index.hooks.append(drip)
    result = lock("tool")
    over.set()
    assert (result.code, len(sent) < 200) == (3, True), result.err
