"""What to look into where no remedy could be proved. None of it promises a lock."""

from __future__ import annotations

from collections.abc import Iterator

from cudaresolve.compat import rules
from cudaresolve.compat.reasons import Kind
from cudaresolve.resolve.adjusting import source_to_admit
from cudaresolve.resolve.explain import Explanation
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.pool import UNLISTED, Pool


def about_sources(explanation: Explanation, pool: Pool) -> Iterator[str]:
    """The user's own settings that kept files out of the search."""
    found = explanation.first
    if not found:
        return
    if found.reason is UNLISTED:
        for line in explanation.lines:
            if line.hashes and line.name == found.name:
                yield f"check the hashes at {line.origin} against its files"
    elif pool.vendors.sole:
        yield from _other_variant(explanation, pool)
    elif found.reason.kind is Kind.CPU_BUILD and not pool.vendors.sources:
        hidden = [row for row in pool.vendors.rows if row.lists(found.name) and not row.third_party]
        if hidden and not pool.workspace.settings.vendor_indexes:
            yield (
                f"{found.name} has more builds on the {hidden[0].name} index, but vendor indexes"
                " are turned off by --no-vendor-indexes or CUDARESOLVE_NO_VENDOR_INDEXES"
            )


def _other_variant(explanation: Explanation, pool: Pool) -> Iterator[str]:
    """The main index is one variant's, so another variant cannot be searched with it."""
    name = rules.framework()
    if not any(found.name == name for found in explanation.objections):
        return
    sources = [vendor for vendor in pool.vendors.sources if vendor.row.lists(name)]
    releases = filter(pool.is_asked, pool.vendors.releases(sources, name))
    for release in sorted(releases, key=lambda release: release.version, reverse=True):
        option = pool.against(release)
        if isinstance(option, Build) and option.facts:
            yield f"{option} has kernels that run here; its index is {release.source.url}"
            return


def about_lines(explanation: Explanation, pool: Pool) -> Iterator[str]:
    """Which of the user's lines to look at, the likeliest first."""
    found = explanation.first
    need = explanation.demands[0].need
    if not found and not pool.releases(need.name):
        elsewhere = f"pass --extra-index-url if {need.name} is on another index"
        yield f"check the name at {need.line.origin}, or {elsewhere}" if need.line else elsewhere
        if need.line:
            return
    source = source_to_admit(explanation, pool)
    if source:
        yield f"--allow-build {source} admits its source, which `cudaresolve install` compiles"
    advice = found and rules.rules_for(found.name, None, pool.host.platform).advice
    if advice:
        yield advice
    for line in sorted(explanation.lines, key=lambda line: line.name != explanation.blamed):
        if line.requirement.specifier:
            yield f"change or remove {line.name}{line.requirement.specifier} at {line.origin}"
        elif len(pool.request.requirements) > 1:
            yield f"remove {line.name} from {line.origin}"
        elif not found:
            continue
        elif found.name != line.name and not pool.is_gpu_project(found.name):
            yield f"--without {found.name} leaves that out, if {line.name} can do without it"
        elif found.reason.kind is Kind.GPU_RULE:
            yield f"{line.name} is not made for this GPU, so the program has to do without it"
        else:
            yield f"name a build of {found.name} for this target with --find-links, or by its URL"
