"""Runs each typed rule of neighbours.toml on both sides of its bound, and records what happened.

python tools/reproduce_rules.py SCRATCH [PROJECT...]

It needs uv and micromamba, and runs packages' own code, so use a machine that can be thrown away.
torch and its family come from conda-forge's small CPU builds, where it has them.
A rule that is in index_data/reproductions.txt already is not run again.
"""

import fcntl
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cudaresolve import CudaResolveError, Settings, data, make_target
from cudaresolve.exports.providers import modules_of
from cudaresolve.exports.releases import history
from cudaresolve.inputs.reading import parse_lines
from cudaresolve.resolve import dates
from cudaresolve.resolve.preparing import prepared
from cudaresolve.resolve.request import Policy, Request
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.selection import select
from cudaresolve.resolve.solver import solve
from cudaresolve.workspace import Workspace

PATH = data.ROOT / "reproductions.txt"
HEADER = """\
# Each typed rule, run on both sides of its bound. tools/reproduce_rules.py writes this.
# Columns: project, releases, bound, what was run, beside what it works and fails, and the error.
"""
PYTHONS = ("3.10", "3.9", "3.8", "3.11", "3.12", "3.13")
FROM_CONDA = {"torch": "pytorch", "torchvision": "torchvision", "torchaudio": "torchaudio"}


class NotShownError(Exception):
    """The rule could not be run, or did not behave as it says."""


def run(*command, cwd=None):
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", cwd=cwd)
    lines = [line.strip() for line in done.stderr.splitlines() if line.strip()]
    errors = [line for line in lines if "Error" in line.partition(" ")[0]]
    return done.returncode, [f"exit {done.returncode}", *lines, *errors][-1].partition(" (/")[0]


def is_usable(selection):
    if not selection.files or selection.only_if_pinned:
        return False
    return selection.files[0].is_wheel or not selection.wheels_for_others


class Trial:
    """One bound of one rule."""

    def __init__(self, row, text, scratch, workspace):
        self.row, self.scratch, self.workspace = row, scratch, workspace
        self.project = row["projects"][0]
        wanted = SpecifierSet(f"=={row['tried']}" if "tried" in row else row["versions"])
        self.release = [one for one in self.history(self.project) if one.version in wanted][-1]
        self.bound = Requirement(text.format(version=self.release.version.public))

    def history(self, project):
        return history(self.workspace.repository.releases(project))

    def edges(self):
        """For each end of the range: the release inside it, and the next one outside."""
        if not self.bound.specifier:
            yield None, None
        for pair in pairwise(self.history(self.bound.name) if self.bound.specifier else ()):
            inside = [one for one in pair if one.version in self.bound.specifier]
            if len(inside) == 1:
                yield inside[0], next(one for one in pair if one is not inside[0])

    def target(self, releases):
        """The first Python for which all these have a file, and a wheel if they have any."""
        for python in [self.row["python"]] if "python" in self.row else PYTHONS:
            target = make_target("none", python_version=python)
            chosen = [select(release, Policy(), target.host) for release in releases]
            if all(map(is_usable, chosen)):
                return target
        raise NotShownError("no Python has all its releases")

    def versions(self, neighbour, target):
        """The rest of the environment is of the project's time, under every other rule."""
        own = [f"{self.project}=={self.release.version}", *self.row.get("with", ())]
        pin = [f"{neighbour.name}=={neighbour.version}"] if neighbour else []
        day = max(self.release.day, dates.caught_up_with(target.host))
        request = Request(
            tuple(parse_lines([*own, *(pin or [self.bound.name])])),
            overrides=tuple(parse_lines(pin)),
            policy=Policy(as_of=day, without=frozenset(self.row.get("without", ()))),
        )
        request = prepared(request, target, self.workspace)[0].with_tactics(is_trial=True)
        try:
            builds = solve(request, target, self.workspace).builds
        except (ImpossibleError, CudaResolveError) as error:
            raise NotShownError(f"no lock with {pin}") from error
        return {name: build.version for name, build in builds.items()}

    def outcome(self, versions, target):
        """The exit code of the rule's code among these versions, and its error."""
        python, home = target.host.python_label, self.scratch / f"venv-{self.project}"
        family = {FROM_CONDA[name]: versions[name] for name in FROM_CONDA if name in versions}
        base = family and conda_environment(self.scratch, python, family)
        interpreter = (base or conda_environment(self.scratch, python, {})) / "bin/python"
        run("uv", "venv", "--clear", "--python", interpreter, home)
        if base:
            link_family(base, home)
            versions = {name: v for name, v in versions.items() if not self.comes_with_torch(name)}
        wheels = [f"{name}=={version}" for name, version in versions.items()]
        code, error = run("uv", "pip", "install", "--no-deps", "--python", home, *wheels)
        if code:
            raise NotShownError(f"cannot install: {error}")
        default = (modules_of(self.project) or [self.project.replace("-", "_")])[0]
        found = run(home / "bin/python", "-c", self.row.get("code", f"import {default}"), cwd=home)
        run("rm", "-rf", home)
        return found

    def comes_with_torch(self, name):
        if name == "triton":
            return name not in (self.project, self.bound.name)
        return name in FROM_CONDA or name.startswith(("nvidia-", "cuda-"))

    def reproduce(self):
        """Yield the columns of a line for each end of the range."""
        for inside, outside in self.edges():
            target = self.target([one for one in (self.release, inside, outside) if one])
            working = self.versions(inside, target)
            code, error = self.outcome(working, target)
            if code:
                raise NotShownError(f"fails beside {working[self.bound.name]} too: {error}")
            if outside:
                failing = self.versions(outside, target)
            else:
                failing = {name: v for name, v in working.items() if name != self.bound.name}
            code, error = self.outcome(failing, target)
            if not code:
                raise NotShownError(f"works beside {failing.get(self.bound.name)} too")
            what = f"{self.release.version} on Python {target.host.python_label}"
            yield what, working[self.bound.name], failing.get(self.bound.name, "none"), error[:140]


def conda_environment(scratch, python, family):
    """None where conda-forge does not have those releases."""
    specs = [f"{name}={version.major}.{version.minor}.*=cpu*" for name, version in family.items()]
    prefix = scratch / "-".join([python, *specs]).replace(".*=cpu*", "").replace("=", "")
    with open(scratch / "conda.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin/python").exists():
            command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge"]
            run(*command, f"python={python}", *specs)
    return prefix if (prefix / "bin/python").exists() else None


def link_family(base, home):
    """Lend torch and its family to an environment, and nothing else that conda brought."""
    theirs, ours = (next(one.glob("lib/python3.*/site-packages")) for one in (base, home))
    for path in (*theirs.glob("torch*"), *theirs.glob("functorch*")):
        (ours / path.name).symlink_to(path)


def recorded():
    return [line for line in PATH.read_text("utf-8").splitlines() if not line.startswith("#")]


def record(lines):
    with PATH.open("r+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        text = HEADER + "".join(f"{line}\n" for line in sorted([*recorded(), *lines]))
        file.write(text)


def main():
    scratch, projects = Path(sys.argv[1]).absolute(), sys.argv[2:]
    scratch.mkdir(exist_ok=True)
    for row in data.table("neighbours")["rule"]:
        if projects and row["projects"][0] not in projects:
            continue
        for text in (*row.get("limits", ()), *row.get("requires", ())):
            key = "\t".join([row["projects"][0], row["versions"], text, ""])
            if any(line.startswith(key) for line in recorded()):
                continue
            try:
                with Workspace(Settings()) as workspace:
                    found = list(Trial(row, text, scratch, workspace).reproduce())
            except NotShownError as error:
                print(f"NOT SHOWN {key}{error}", flush=True)
                continue
            record([key + "\t".join(map(str, columns)) for columns in found])
            print(f"shown {key}", flush=True)


if __name__ == "__main__":
    main()
