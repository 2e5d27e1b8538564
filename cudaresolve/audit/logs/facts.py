"""What a log says of the machine that it came from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cudaresolve import data
from cudaresolve.compat.rules import framework
from cudaresolve.errors import InputError
from cudaresolve.target.cuda import Driver
from cudaresolve.target.declare import Declaration
from cudaresolve.target.gpus import parse_gpu
from cudaresolve.versions import MajorMinor, dotted, major_minor


@dataclass(frozen=True)
class LogFacts:
    """The machine, the tools and the packages that a log mentions."""

    machine: Declaration
    unknown_gpus: tuple[str, ...]
    nvcc: str | None
    gcc: str | None
    torch_cuda: MajorMinor | None
    packages: dict[str, Version]
    toolkit: dict[str, str]
    """The CUDA release of each conda package that holds part of the compiler."""


def _matches(key: str, text: str) -> Iterator[re.Match[str]]:
    for pattern in data.table("log-patterns")["lists"][key]:
        yield from re.finditer(pattern, text)


def _fact(key: str, text: str) -> str | None:
    found = (re.search(pattern, text) for pattern in data.table("log-patterns")["facts"][key])
    return next((match[1] for match in found if match), None)


def _platform(text: str) -> str | None:
    rows = data.table("log-patterns")["platforms"].items()
    return next((name for name, signs in rows if any(re.search(s, text) for s in signs)), None)


def _gpus(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """One GPU for each architecture, and the names that are not on record."""
    mentions = (match.groupdict() for match in _matches("gpus", text))
    known: dict[int, str] = {}
    unknown = []
    for name, arch in dict.fromkeys((m.get("name"), m.get("arch")) for m in mentions):
        # nvidia-smi cuts a long name short, perhaps inside a word, as in "A100-SXM...".
        for spelling in filter(None, (name and re.sub(r"\w*\.\.\.$", "", name), arch)):
            with suppress(InputError):
                gpu = parse_gpu(spelling)
                known.setdefault(gpu.arch, gpu.name or str(gpu))
                break
        else:
            unknown.append(str(name or arch).strip())
    return tuple(known.values()), tuple(unknown)


def _driver(text: str) -> tuple[str | None, str | None]:
    """Its version, and its CUDA version where that is not the usual one for its branch."""
    with suppress(InputError):
        driver = Driver.parse(_fact("driver", text) or "", _fact("driver_cuda", text))
        return driver.version, None if driver.follows_branch else dotted(driver.cuda)
    return None, None


def _packages(text: str) -> dict[str, Version]:
    """torch's own line comes first, since it has the local version that pip's list may lack."""
    listed = [(match["name"], match["version"]) for match in _matches("packages", text)]
    packages: dict[str, Version] = {}
    for name, version in [(framework(), _fact("torch", text) or ""), *listed]:
        with suppress(InvalidVersion):
            packages.setdefault(canonicalize_name(name), Version(version))
    return packages


def read_facts(text: str) -> LogFacts:
    """Gather what a log says of its machine and its packages."""
    gpus, unknown = _gpus(text)
    machine = Declaration(
        gpus, *_driver(text), _fact("python", text), _platform(text), _fact("glibc", text)
    )
    packages = _packages(text)
    torch_cuda = _fact("torch_cuda", text)
    torch = packages.get(framework())
    if not torch_cuda and torch and (local := re.fullmatch(r"cu(\d+)(\d)", torch.local or "")):
        torch_cuda = dotted(map(int, local.groups()))
    if torch and not torch.local and _fact("torch_without_cuda", text):
        packages[framework()] = Version(f"{torch}+cpu")
    return LogFacts(
        machine,
        unknown,
        _fact("nvcc", text),
        _fact("gcc", text),
        major_minor(torch_cuda) if torch_cuda else None,
        packages,
        {match["name"]: match["version"] for match in _matches("toolkit", text)},
    )
