"""Why an environment has no solution, and why a package does not have a newer version."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from rattler import RepoDataRecord

from cudaresolve.compat.reasons import Kind
from cudaresolve.compat.report import Status
from cudaresolve.conda.artifact import name_in
from cudaresolve.conda.environment import Spec
from cudaresolve.conda.judging import Judged, needs_cuda_build
from cudaresolve.conda.solver import CondaSolver, NoSolutionError
from cudaresolve.errors import IncompatibleError

_SOLVER_LINES = 16
_RIVALS = 12
_SUSPECTS = 6
"""How many pins are loosened one at a time. Each costs a solve."""


def _name(record: RepoDataRecord) -> str:
    return record.name.normalized


def chain(specs: Sequence[Spec], chosen: list[RepoDataRecord], name: str) -> str:
    """The shortest way from a line of the user's to this package."""
    by_name = {_name(record): record for record in chosen}
    paths = {spec.name: f"{spec.origin}, {spec.text}" for spec in specs}
    for current in (queue := list(paths)):
        if current not in by_name:
            continue
        for dependency in by_name[current].depends:
            if (needed := name_in(dependency)) not in paths:
                paths[needed] = f"{paths[current]} -> {dependency}"
                queue.append(needed)
    return paths.get(name, name)


def _culprit(solver: CondaSolver, specs: Sequence[Spec]) -> tuple[Judged, str] | None:
    """Solve again, admitting more and more, and blame a build that the solution then needs."""

    def fails_for(record: RepoDataRecord, *kinds: Kind) -> bool:
        return any(problem.kind in kinds for problem in solver.verdict(record).verdict.problems)

    def is_cuda(record: RepoDataRecord) -> bool:
        return not fails_for(record, Kind.CPU_BUILD, Kind.REQUIREMENT)

    def anything(record: RepoDataRecord) -> bool:
        return True

    for admit, any_driver in ((is_cuda, False), (is_cuda, True), (anything, True)):
        with suppress(NoSolutionError):
            chosen = solver.search([spec.match for spec in specs], admit, any_driver)
            failing = [solver.verdict(r) for r in solver.on_gpu(chosen) if not solver.runs(r)]
            if failing:
                worst = min(failing, key=lambda judged: _rank(solver, judged))
                return worst, chain(specs, chosen, worst.package.name)
    return None


def _rank(solver: CondaSolver, judged: Judged) -> tuple[bool, bool, bool, str]:
    """What the user asked for says the most, and then a framework, and then a library."""
    package = judged.package
    asked = package.name in solver.judge.requested
    return not asked, judged.artifact.has_no_code, package.rules.promised, package.name


def refusal(solver: CondaSolver, error: NoSolutionError) -> IncompatibleError:
    """The error for specs that have no solution, with its cause and any hints."""
    real = (spec for spec in solver.specs if not spec.name.startswith("__"))
    # A name that no channel has comes first, since no other version would mend that.
    for spec in sorted(real, key=lambda spec: bool(solver.records.get(spec.name))):
        records = solver.records.get(spec.name, [])
        if not any(map(spec.match.matches, records)):
            newest = list(dict.fromkeys(map(str, sorted(r.version for r in records))))[-8:]
            return IncompatibleError(
                f"no channel has {spec.text} for {solver.subdir}",
                details=[
                    f"required by {spec.origin}",
                    *([f"the newest versions are {', '.join(newest)}"] if newest else []),
                    *solver.channels.notes,
                ],
                hints=[*_hints(solver), *solver.channels.hints],
            )
    hints = [*_hints(solver), *solver.channels.hints]
    if not (found := _culprit(solver, solver.specs)):
        details = _conflict(solver, error)
        return IncompatibleError("these conda specs conflict", details=details, hints=hints)
    judged, via = found
    problem = judged.verdict.problems[0]
    details = [*problem.details, f"required by {via}"]
    if problem.kind is Kind.CPU_BUILD and (rival := _rival(solver, judged.package.name)):
        headline = f"{rival.text} conflicts with every CUDA build of {judged.package.name}"
        details = [f"required by {rival.origin}", *_conflict(solver, error)]
        return IncompatibleError(headline, details=details, hints=hints)
    if problem.kind is Kind.CPU_BUILD:
        details += _why_no_cuda_build(solver, judged.package.name, error)
        hints.append(f"--cpu-ok {judged.package.name} accepts the CPU build")
    elif judged.evidence and problem.details and problem.kind in (Kind.KERNELS, Kind.PTX):
        details[0] += f" ({judged.evidence.words})"
    return IncompatibleError(judged.headline, details=details, hints=hints)


def _why_no_cuda_build(solver: CondaSolver, name: str, error: NoSolutionError) -> list[str]:
    own = [spec for spec in solver.specs if spec.name == name]
    allowed = (r for r in solver.records[name] if all(spec.match.matches(r) for spec in own))
    if any(solver.artifact(record).is_cuda_build for record in allowed):
        return ["no CUDA build of it fits:", *_conflict(solver, error)]
    return [f"no channel has a CUDA build of {own[0].text if own else name} for {solver.subdir}"]


def _rival(solver: CondaSolver, name: str) -> Spec | None:
    """Another spec without which a package that ended up as a CPU build gets a CUDA one."""
    others = [spec for spec in solver.specs if spec.name != name and spec.origin != "python"]
    for spec in sorted(others, key=lambda spec: not spec.match.version)[:_RIVALS]:
        with suppress(NoSolutionError):
            chosen = solver.search([s.match for s in solver.specs if s is not spec], solver.runs)
            if name in map(_name, chosen):
                return spec
    return None


def _conflict(solver: CondaSolver, error: NoSolutionError) -> list[str]:
    lines = str(error).removeprefix("Cannot solve the request because of: ").splitlines()
    return [*lines[:_SOLVER_LINES], "..."] if len(lines) > _SOLVER_LINES else lines


def _pin(record: RepoDataRecord) -> str:
    name, version = _name(record), str(record.version)
    return f"{name}={'.'.join(version.split('.')[:2]) if name == 'python' else version}"


def _hints(solver: CondaSolver) -> Iterator[str]:
    """Which one loosened pin gives a solution. Nothing is downloaded for a hint."""
    for names in _pins_to_loosen(solver):
        with suppress(NoSolutionError):
            yield _hint_without_pins(solver, names)
            return
    if solver.constraints:
        with suppress(NoSolutionError):
            matches = [spec.match for spec in solver.specs]
            for record in solver.search(matches, solver.runs, constrained=False):
                if _name(record) == "python":
                    yield f"try another --python-version: there are builds for {_pin(record)}"


def _pins_to_loosen(solver: CondaSolver) -> list[set[str]]:
    """The smallest changes come first: one GPU package, Python, every GPU package, all of those."""
    suspects, pythons = [], []
    for spec in solver.specs:
        if not (spec.match.version or spec.match.build):
            continue
        records = solver.records.get(spec.name, [])
        if needs_cuda_build(spec.name, solver.target.host.platform) or solver.on_gpu(records[:1]):
            suspects.append(spec.name)
        if spec.name == "python":
            pythons.append(spec.name)
    trials = [{name} for name in suspects[:_SUSPECTS] + pythons]
    trials += [set(suspects), set(suspects + pythons)]
    return [names for names in trials if names]


def _hint_without_pins(solver: CondaSolver, names: set[str]) -> str:
    specs = [Spec.parse(spec.name) if spec.name in names else spec for spec in solver.specs]
    chosen = solver.solve(specs, measure=False)
    pins = " with ".join(_pin(record) for record in chosen if _name(record) in names)
    for record in solver.on_gpu(chosen):
        if solver.verdict(record).verdict.status is Status.UNCHECKED:
            return f"{pins} may run here, but has not been read yet"
    return f"{pins} runs here"


def newer_versions(solver: CondaSolver, record: RepoDataRecord) -> Iterator[tuple[str, str]]:
    """Each newer version, newest first, with what stands in its way."""
    name = _name(record)
    newer = sorted(r.version for r in solver.records[name] if r.version > record.version)
    for version in dict.fromkeys(map(str, reversed(newer))):
        builds = [r for r in solver.records[name] if str(r.version) == version]
        yield version, _obstacle(solver, name, version, builds)


def _obstacle(solver: CondaSolver, name: str, version: str, builds: list[RepoDataRecord]) -> str:
    for spec in (spec for spec in solver.specs if spec.name == name):
        if not any(map(spec.match.matches, builds)):
            return f"{name} {version} is ruled out by {spec.origin}, {spec.text}"
    if solver.on_gpu(builds) and not any(map(solver.runs, builds)):
        verdicts = map(solver.verdict, builds)
        return max(verdicts, key=lambda judged: judged.artifact.is_cuda_build).headline
    specs = solver.requiring(Spec.parse(f"{name} =={version}", "this version"))
    try:
        solver.solve(specs, measure=False)
    except NoSolutionError as error:
        if found := _culprit(solver, specs):
            return f"with {name} {version}, {found[0].headline}"
        last = str(error).strip().splitlines()[-1].strip(" │├└─")
        return f"{name} {version} conflicts with the other specs: {last}"
    return f"{name} {version} may fit too: --upgrade-package {name}, or a pin, asks for it"
