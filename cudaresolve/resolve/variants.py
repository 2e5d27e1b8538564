"""When a vendor's build of torch can be locked on what its publisher declares, and unread."""

from __future__ import annotations

from cudaresolve import data
from cudaresolve.catalog.catalog import Evidence
from cudaresolve.compat.labels import layout
from cudaresolve.compat.links import extends_torch
from cudaresolve.names import normalize
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.solution import Solution


def unsettled(build: Build, solution: Solution) -> bool:
    """Whether a declared build must be read after all."""
    if not (build.facts and build.facts.evidence is Evidence.DECLARED):
        return False
    # The libraries that it bundles need not have PTX where its own kernels do.
    if build.verdict.jit or not (build.file.sha256 or solution.request.tactics.is_trial):
        return True
    package, provider = build.package, solution.provider
    if not layout(build.version, package.toolkit, package.platform).bundles:
        required = provider.requirements(provider.metadata(build))
        if not any(_supplies_cuda(normalize(requirement.name)) for requirement in required):
            return True  # It holds NVIDIA's libraries, or has lost its pins on them.
    if build.facts.contents.exports:
        return False
    extensions = (other for other in solution.builds.values() if extends_torch(other.package))
    return not all(_made_for(extension, build, solution) for extension in extensions)


def _supplies_cuda(project: str) -> bool:
    libraries = data.table("coverage")["libraries"]
    return project.startswith(libraries["prefix"]) or project in libraries["metapackages"]


def _made_for(extension: Build, torch: Build, solution: Solution) -> bool:
    """Whether its maker names this torch, so that no symbols need be compared."""
    if extension.package.label.torch:
        return True
    own = (d.need for d in solution.demands(torch.name) if d.parent and d.parent.build is extension)
    same_variant = extension.package.label.cuda == torch.package.label.cuda
    return same_variant and any(need.exact for need in own)
