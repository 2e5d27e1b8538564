"""Importing a user's requirements in a child process, and naming the two packages that disagree."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from cudaresolve import data, process
from cudaresolve.audit.installed.distributions import Distribution
from cudaresolve.compat.report import Finding, Status
from cudaresolve.errors import UnfinishedError
from cudaresolve.progress import Progress
from cudaresolve.text import counted

TIMEOUT = 900
_NAMED_MODULE = re.compile(r"(?:module|from) '([\w.]+)'|(numpy)|'([a-z_]+)' object has no")
_NATIVE_CLASHES = {
    "_ARRAY_API": "numpy",
    "operator torchvision": "torch",
    "undefined symbol: _ZN": "torch",
}


class ImportFailure(NamedTuple):
    """One of the user's requirements that does not import."""

    project: str
    error: str
    importer: str | None = None
    """The project whose code asked for what is not there."""
    provider: str | None = None
    """The project that it asked, which may not be installed."""

    def as_finding(self, installed: Mapping[str, Distribution]) -> Finding:
        """The failure in words."""

        def named(project: str) -> str:
            return str(installed.get(project, project))

        details = [self.error]
        if self.importer and self.provider in installed:
            details.append(f"{named(self.importer)} and {named(self.provider or '')} disagree")
        elif self.importer and self.provider:
            details.append(f"{named(self.importer)} needs {self.provider}, and does not say so")
        elif self.importer and self.importer != self.project:
            details.append(f"the error comes from {named(self.importer)}")
        text = f"{named(self.project)} does not import"
        return Finding(Status.FAILS, "import", text, tuple(details), self.project)


def try_imports(
    python: Path, projects: Sequence[str], installed: Mapping[str, Distribution], progress: Progress
) -> list[ImportFailure]:
    """Import each project. One that fails only for want of a GPU or a screen is no failure."""
    modules = ((name, main_module(installed[name])) for name in projects if name in installed)
    trials = [(name, module, _first_uses(module, installed)) for name, module in modules if module]
    failures: list[ImportFailure] = []
    with progress.doing(f"importing {counted(len(trials), 'package')}"):
        while trials:
            results, done = _run(python, trials)
            ending = _ending(done)
            for project, chain in results.items():
                if chain == "started":
                    failures.append(ImportFailure(project, ending))
                elif chain and not _is_the_machine(chain, done.text, installed):
                    failures.append(_blame(project, chain, installed))
            if not results:
                raise UnfinishedError(f"{python} cannot try any import", details=[ending])
            trials = [trial for trial in trials if trial[0] not in results]
    return failures


def main_module(distribution: Distribution) -> str | None:
    """The module by which a project is imported, if it has one."""
    code = [path for path in distribution.paths if path.endswith((".py", ".so", ".pyd"))]
    tops = {re.split(r"[/.]", path)[0] for path in code if ".libs/" not in path}
    tops |= distribution.editable_modules
    strays = data.table("imports")["modules"]["strays"]
    names = [top for top in tops if top.isidentifier() and top[0] != "_" and top not in strays]
    own = distribution.name.replace("-", "")

    def likeness(name: str) -> tuple[bool, bool, int, str]:
        plain = name.lower().replace("_", "")
        return plain != own, plain not in own, -sum(p.startswith(f"{name}/") for p in code), name

    return min(names, key=likeness, default=None)


def _first_uses(module: str, installed: Mapping[str, Distribution]) -> list[str]:
    rows = data.table("imports")["first_use"]
    return [row["code"] for row in rows if row["module"] == module and row["with"] in installed]


def _run(python: Path, trials: Sequence[object]) -> tuple[dict[str, Any], process.Finished]:
    """Each project that was reached with its outcome, and how the process ended."""
    with tempfile.TemporaryDirectory(prefix="cudaresolve-", ignore_cleanup_errors=True) as folder:
        plan, report = Path(folder, "trials.json"), Path(folder, "report.json")
        plan.write_text(json.dumps(trials), "utf-8")
        report.touch()
        script = Path(__file__).with_name("import_child.py")
        done = process.run([python, script, plan, report], cwd=folder, timeout=TIMEOUT)
        results = dict(map(json.loads, report.read_text("utf-8").splitlines()))
    return results, done


def _ending(done: process.Finished) -> str:
    last = done.errors.strip().rpartition("\n")[2][:300]
    if done.code and done.code < 0:
        after = f" after: {last}" if last else ""
        return f"Python was ended by signal {-done.code}{after}"
    return last or f"Python ended with exit code {done.code}"


def _is_the_machine(
    chain: Sequence[Mapping[str, Any]], printed: str, installed: Mapping[str, Distribution]
) -> bool:
    """A package may only print why its own library did not load, and then fail for lack of it."""
    lacks = data.table("imports")["machine"]["lacks"]
    if any(re.search(lacks, link["text"]) for link in chain):
        return True
    unloaded = re.search(r"([\w.+-]+): cannot open shared object", chain[0]["text"])
    if not unloaded:
        return False
    is_held = any(path.endswith(f"/{unloaded[1]}") for d in installed.values() for path in d.files)
    return is_held and bool(re.search(rf"{re.escape(unloaded[1])}.*(?:{lacks})", printed))


def _blame(
    project: str, chain: Sequence[Mapping[str, Any]], installed: Mapping[str, Distribution]
) -> ImportFailure:
    """Libraries wrap a lazy import's error in their own, and try one name after another has failed.

    So the telling link is the outermost one that names a module, or else the innermost.
    """
    link = next(
        (k for k in reversed(chain) if k["module"] or "AttributeError" in k["text"]), chain[0]
    )
    frames = [owner for path in link["files"] if (owner := _owner_of_file(path, installed))]
    text = link["text"]
    named = [link["module"], *(name for found in _NAMED_MODULE.findall(text) for name in found)]
    named += (name for sign, name in _NATIVE_CLASHES.items() if sign in text)
    owners = [o for name in named if name and (o := _owner_of_module(name, installed))]
    provider = next(
        (owner for owner in owners if frames[-1:] != [owner] or len(set(frames)) > 1), None
    )
    # With no module named, the package that raised the error is the one that was asked.
    provider = provider or (frames[-1] if len(set(frames)) > 1 else None)
    if text.startswith("ModuleNotFoundError") and link["module"] and not owners:
        provider = link["module"].partition(".")[0]
    importer = next((owner for owner in reversed(frames) if owner != provider), project)
    return ImportFailure(project, text, importer, provider if provider != importer else None)


def _owner_of_file(path: str, installed: Mapping[str, Distribution]) -> str | None:
    for root in {distribution.root for distribution in installed.values()}:
        if Path(path).is_relative_to(root):
            return _owner_of_path(Path(path).relative_to(root).as_posix(), installed)
    return None


def _owner_of_path(path: str, installed: Mapping[str, Distribution]) -> str | None:
    """Several projects may share a namespace, such as ``google``, so the whole path decides."""
    top = path.partition("/")[0]
    sharing = [one for one in installed.values() if top in one.tops or f"{top}.py" in one.tops]

    def shared(distribution: Distribution) -> int:
        return max((_shared_parts(path, own) for own in distribution.paths), default=0)

    return (
        max(sharing, key=shared).name if len(sharing) > 1 else next((d.name for d in sharing), None)
    )


def _shared_parts(first: str, second: str) -> int:
    pairs = zip(*(re.split(r"[/.]", path) for path in (first, second)), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _owner_of_module(module: str, installed: Mapping[str, Distribution]) -> str | None:
    holder = data.table("imports")["holders"].get(module.partition(".")[0])
    return str(holder) if holder else _owner_of_path(module.replace(".", "/"), installed)
