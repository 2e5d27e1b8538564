"""A request and a target to a verified lock, or to a refusal that explains itself."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cudaresolve.binaries.facts import Binary
from cudaresolve.compat import rules
from cudaresolve.compat.links import Route, links
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind
from cudaresolve.compat.summary import describe_kernels
from cudaresolve.compat.together import chosen_alternative
from cudaresolve.compat.verdict import Verdict
from cudaresolve.errors import IncompatibleError, UnfinishedError
from cudaresolve.index.http import without_credentials
from cudaresolve.index.repository import Repository
from cudaresolve.resolve.explain import chains, explain
from cudaresolve.resolve.hints import hints
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solver import Solution, Solver
from cudaresolve.resolve.verify import verify
from cudaresolve.resolve.why import newer_releases
from cudaresolve.resolve.widening import could_mend
from cudaresolve.target.model import Target
from cudaresolve.vendors.registry import variant_of
from cudaresolve.vendors.tags import variant_cuda, variant_name
from cudaresolve.workspace import Workspace


def solve(request: Request, target: Target, workspace: Workspace) -> Solution:
    """Raises `IncompatibleError` where no lock exists."""
    solver = Solver(request, target, workspace)
    try:
        return solver.solve()
    except ImpossibleError as error:
        explanation = explain(error.cause, solver.provider)
        open_question = could_mend([error.cause], solver.pool) or bool(workspace.vendors.named)
    kinds = {finding.reason.kind for finding in explanation.findings}
    # A rule about the GPU holds for every build, so no missing source could change the answer.
    if (
        workspace.vendors.faults
        and kinds != {Kind.GPU_RULE}
        and (open_question or Kind.FILE in kinds)
    ):
        raise UnfinishedError(
            "could not check every source, and nothing fits on those that answered",
            details=[*workspace.vendors.outages(), explanation.headline, *explanation.details],
            hints=["try again, name a copy with --mirror NAME=URL, or pass --no-vendor-indexes"],
        )
    raise IncompatibleError(
        explanation.headline,
        details=[
            *explanation.details,
            *(f"required by {text}" for text in chains(explanation.demands)[:4]),
        ],
        hints=hints(solver, explanation),
    )


def make_lock(request: Request, target: Target, workspace: Workspace) -> Lock:
    solution = solve(request, target, workspace)
    verdicts = verify(solution, solution.search.provider)
    builds = sorted(solution.builds, key=lambda build: build.name)
    pins = tuple(_pin(solution, build, verdicts[build.name], workspace) for build in builds)
    stated = workspace.stated

    def still_needed(urls: tuple[str, ...]) -> tuple[str, ...]:
        """PyTorch's files are locked by URL, and uv would take its stale copies of the rest."""
        return tuple(without_credentials(u) for u in urls if not workspace.vendors.recognises(u))

    index = replace(
        stated,
        index_url=stated.index_url and without_credentials(stated.index_url),
        extra_index_urls=still_needed(stated.extra_index_urls),
        find_links=still_needed(stated.find_links),
    )
    flags = ["--no-deps"] * bool(request.overrides or request.without)
    if not all(map(solution.search.provider.pool.caps_python, builds)):
        flags.append("--ignore-requires-python")
    notes = (*_source_notes(solution, workspace), *_notes(solution, pins, request, target))
    return Lock(target, pins, index, tuple(flags), notes)


def _pin(solution: Solution, build: Build, verdict: Verdict, workspace: Workspace) -> Pin:
    name, package, source = build.name, build.package, build.release.source
    pool = solution.search.provider.pool
    members = [pin for pin in solution.pins.values() if pin.build is build]
    via = {
        demand.parent.build.name
        if demand.parent
        else f"-r {demand.need.line and demand.need.line.file}"
        for pin in members
        for demand in solution.search.demands(pin.key)
    }
    file = build.file._replace(sha256=build.file.sha256 or workspace.catalog.hash_of(build.file))
    pin = Pin(
        name,
        build.version,
        (file, *build.equals),
        source.url,
        source not in workspace.repository.sources,
        tuple(sorted(via - {name})),
        tuple(sorted(pin.extra for pin in members if pin.extra)),
        package,
        verdict,
        editable=name in pool.request.editable,
        to_build=not file.is_wheel and name in pool.request.allow_build,
    )
    if not (build.facts and package.uses_gpu):
        return pin
    # A library that its user pins exactly was never a choice.
    demands = solution.search.demands(name)
    forced = any(d.need.exact for d in demands) and not any(d.need.line for d in demands)
    newer = () if forced else newer_releases(solution, name)
    faults = (passed.text for passed in newer if not passed.by_choice)
    chosen = _alternative(package, solution)
    return replace(
        pin,
        by_url=pin.by_url or _has_twin(pin, workspace.repository),
        evidence=build.facts.evidence,
        kernels=describe_kernels(package, chosen),
        held_back=next(faults, None),
    )


def _has_twin(pin: Pin, repository: Repository) -> bool:
    """==1.0 admits 1.0+cpu, which uv prefers. A GPU file with such a twin must go by its URL."""
    visible = (r for r in repository.releases(pin.name) if not repository.is_vendor(r.source))
    return any(r.version.local and r.version.public == str(pin.version) for r in visible)


def _alternative(package: Package, solution: Solution) -> Binary | None:
    torch = solution.pins.get(rules.framework())
    return chosen_alternative(package, torch.build.package.toolkit if torch else None)


def _source_notes(solution: Solution, workspace: Workspace) -> Iterator[str]:
    vendors = workspace.vendors
    yield from (f"{outage}; a better lock may exist" for outage in vendors.outages())
    folders = {vendor.url.rstrip("/").rpartition("/")[2] for vendor in vendors.named}
    named = sorted(filter(variant_cuda, folders))
    if named and (pin := solution.pins.get(rules.framework())):
        cuda = variant_of(pin.build.release) or pin.build.package.toolkit
        if cuda and variant_name(cuda) not in named:
            yield (
                f"{pin.build} is a {variant_name(cuda)} build: the {' or '.join(named)} index"
                " that you named has none as new that runs here"
            )


def _notes(
    solution: Solution, pins: tuple[Pin, ...], request: Request, target: Target
) -> Iterator[str]:
    for root in solution.roots:
        if root.requirement is not root.line.requirement:
            extras = "".join(f"[{extra}]" for extra in root.requirement.extras)
            yield f"{root.line.name} is locked as its GPU build, {root.requirement.name}{extras}"
    from_system = set()
    for pin in pins:
        package = pin.package
        on_gpu = package.uses_gpu or any(map(rules.is_gpu_extra, pin.extras))
        if package.cpu_ok:
            problem = pin.verdict.waived[0].text if pin.verdict.waived else "need not use the GPU"
            yield f"waived by --cpu-ok: {package} {problem}"
        elif target.gpus and package.rules.gpu_builds and not on_gpu:
            yield f"{package} is here without a GPU build; require it yourself to get one"
        build = solution.pins[pin.name].build
        if flaw := solution.search.provider.pool.selection(build.release).only_if_pinned:
            yield f"{package} {flaw}; your pin takes it all the same"
        if package.rules.note and target.gpus:
            yield f"{package}: {package.rules.note}"
        chosen = _alternative(package, solution)
        from_system |= {k.file for k in links(package, target, chosen) if k.route is Route.SYSTEM}
    if from_system:
        yield f"relies on the system's CUDA {target.system_cuda}: {', '.join(sorted(from_system))}"
    if request.without:
        yield f"left out by --without: {', '.join(sorted(request.without))}"
