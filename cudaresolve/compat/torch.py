"""Whether an extension loads beside a build of torch, by its label and by its bytes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cudaresolve.binaries.facts import Binary, Contents, Exports
from cudaresolve.binaries.linkage import TORCH_LIBRARY
from cudaresolve.compat.labels import Tag, layout, variant_name
from cudaresolve.compat.links import extends_torch
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.verdict import binary_problems
from cudaresolve.dependencies import reach
from cudaresolve.target.model import Target
from cudaresolve.text import some
from cudaresolve.versions import MajorMinor, dotted


def chosen_alternative(package: Package, cuda: MajorMinor | None) -> Binary | None:
    """The one of its libraries that a package loads beside a torch built with this CUDA."""
    if not cuda or cuda in package.alternatives or not package.rules.quirks.alternatives_fall_back:
        return package.alternatives.get(cuda) if cuda else None
    same_major = sorted(release for release in package.alternatives if release[0] == cuda[0])
    nearest = [release for release in same_major if release < cuda][-1:] or same_major[:1]
    return package.alternatives[nearest[0]] if nearest else None


def tie(package: Package) -> Tag | None:
    """The build of torch that a package's label demands, if it demands any."""
    tag, rules = package.label, package.rules
    if tag.torch or (tag.cuda and (rules.torch_family or rules.extension)):
        return tag._replace(exact=tag.exact or rules.torch_family)
    return None


def needs_torch(package: Package) -> bool:
    """Whether a package's label or bytes tie it to a build of torch."""
    return bool(tie(package)) or extends_torch(package)


def torch_misfit(extension: Package, torch: Package, target: Target) -> Reason | None:
    """Why an extension does not load beside this torch. Bytes count once both have been read."""
    tag = tie(extension)
    if tag and (reason := label_misfit(tag, torch)):
        return reason
    if not (torch.contents and extends_torch(extension)):
        return None
    return _cuda_misfit(extension, torch, target) or symbol_misfit(
        extension.required, torch, extension
    )


def toolkit_misfit(package: Package, torch: Package) -> Reason | None:
    """An environment's one toolkit follows torch, so what compiles must share torch's CUDA."""
    own, theirs = package.cuda, torch.toolkit
    if not (package.compiles and own and theirs) or own[0] == theirs[0]:
        return None
    text = f"compiles kernels for CUDA {own[0]}, but {torch} is built for CUDA {theirs[0]}"
    return Reason(Kind.TORCH, text)


def label_misfit(tag: Tag, torch: Package) -> Reason | None:
    """Why a wheel with this label was not built for this torch."""
    if tag.torch and tag.torch != torch.version.release[:2]:
        return Reason(Kind.TORCH, f"is built for {torch.name} {dotted(tag.torch)}, not for {torch}")
    theirs = torch.label.cuda or torch.toolkit or ()
    width = min(len(tag.cuda), len(theirs), 2 if tag.exact else 1)
    if tag.cuda[:width] != theirs[:width]:
        ours, other = (variant_name(cuda[:width]) for cuda in (tag.cuda, theirs))
        return Reason(Kind.TORCH, f"is a {ours} build, but {torch} is a {other} build")
    if tag.cxx11_abi is not None and theirs and not torch.is_managed:
        abi = layout(torch.version, theirs, torch.platform).cxx11_abi
        if abi not in (None, tag.cxx11_abi):
            return Reason(Kind.TORCH, f"is built for another C++ ABI than {torch}")
    return None


def _cuda_misfit(extension: Package, torch: Package, target: Target) -> Reason | None:
    theirs = torch.toolkit
    if extension.alternatives and target.gpus and not extension.cpu_ok:
        if not (chosen := chosen_alternative(extension, theirs)):
            built = f"CUDA {dotted(theirs)}" if theirs else "the CPU"
            has = f"it has CUDA {', '.join(map(dotted, sorted(extension.alternatives)))}"
            return Reason(Kind.TORCH, f"has no library for {torch}, built for {built}", (has,))
        for problem in binary_problems(extension, chosen, target):
            return replace(problem, details=(*problem.details, f"it loads that one beside {torch}"))
    if (own := extension.toolkit or extension.cuda) and theirs:
        width = 2 if extension.rules.quirks.same_cuda_minor and extension.toolkit else 1
        if own[:width] != theirs[:width]:
            ours, other = dotted(own[:width]), dotted(theirs[:width])
            return Reason(Kind.TORCH, f"is built for CUDA {ours}, but {torch} for CUDA {other}")
    return None


def symbol_misfit(binaries: list[Binary], torch: Package, owner: Package) -> Reason | None:
    """Why these binaries of `owner` would not find torch's own libraries and symbols."""
    if not (torch.contents and owner.contents):
        return None
    needed = {name for binary in binaries for name in binary.needs if TORCH_LIBRARY.match(name)}
    if absent := sorted(needed - torch.contents.provides - owner.contents.provides):
        return Reason(Kind.TORCH, f"needs {', '.join(absent)}, which {torch} does not load")
    for binary in binaries:
        if torch.contents.exports and (missing := torch.contents.exports.missing(binary.imports)):
            detail = f"{binary.name} needs the symbol {some(missing)}"
            text = f"was built for another version or C++ ABI than {torch}"
            return Reason(Kind.TORCH, text, (detail,))
    return None


def loaded_by(torch: Package, suppliers: Mapping[str, Package]) -> set[str]:
    """The libraries that are in the process once torch is imported: the closure of its links.

    `suppliers` gives the package that holds each library's file.
    """

    def linked(file: str) -> list[str]:
        owner = torch if torch.contents and file in torch.contents.provides else suppliers.get(file)
        binaries = owner.contents.binaries if owner and owner.contents else ()
        return [name for b in binaries if file in (b.name, b.soname) for name in b.needs]

    return set(reach((name for b in torch.required for name in (b.name, b.soname) if name), linked))


def sum_of(parts: Sequence[Package]) -> Package | None:
    """conda splits torch into several packages, and an extension sees their sum."""
    main = max(parts, key=lambda part: bool(part.metadata), default=None)
    read = [part.contents for part in parts if part.contents]
    if not main or len(read) < 2:
        return main
    tables = [contents.exports for contents in read if contents.exports]
    exports = Exports(lambda: (number for table in tables for number in table.checksums))
    binaries = tuple(binary for contents in read for binary in contents.binaries)
    return replace(main, contents=Contents(binaries, exports if tables else None))
