"""A GPU from whatever the user calls it: a name, an architecture or a cloud machine."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

from cudaresolve import data
from cudaresolve.errors import InputError
from cudaresolve.target.cuda import architectures

_BRANDS = {"nvidia", "geforce", "tesla", "gpu", "generation", "grid"}
_FORM = re.compile(
    r"\d+gb?|gb|sxm\d*|pcie|hbm\w*|nvl\d*|dgxs|fhhl|with|max|q|design|super|developer|kit|\d+[abcq]"
)
_SHARE = re.compile(r"\bMIG\b.*|(-\d)?-\d{1,3}[ABCQ](ME)?$", re.IGNORECASE)
"""The end of a name that gives the share of a board, under MIG or as a vGPU."""


@dataclass(frozen=True, order=True)
class Gpu:
    """A GPU, which matters only by its architecture. Its name is for messages."""

    arch: int
    """The compute capability without its dot: 89 for 8.9."""
    name: str = ""

    def __str__(self) -> str:
        return f"{self.name} (sm_{self.arch})" if self.name else f"sm_{self.arch}"


def _words(name: str) -> list[str]:
    return [word for word in re.findall(r"[a-z0-9]+", name.lower()) if word not in _BRANDS]


@cache
def known_gpus() -> list[Gpu]:
    """Return a GPU for each name in index_data/gpus.toml."""
    return [
        Gpu(int(key[3:]), name.removeprefix("GeForce "))
        for group in data.table("gpus")["names"]
        for key, names in group.items()
        if key != "source"
        for name in names
    ]


def _spellings(gpu: Gpu) -> set[str]:
    """Every run of a name's words, without spaces, so that ``1080ti`` finds GTX 1080 Ti."""
    words = _words(gpu.name)
    return {"".join(words[i:j]) for i in range(len(words)) for j in range(i + 1, len(words) + 1)}


def _named(words: list[str]) -> list[Gpu]:
    wanted = "".join(words)
    exact = [gpu for gpu in known_gpus() if "".join(_words(gpu.name)) == wanted]
    found = exact or [gpu for gpu in known_gpus() if wanted in _spellings(gpu)]
    return sorted(found, key=lambda gpu: (len(gpu.name), gpu.name))


def _instance_gpu(text: str) -> str | None:
    rows = (row for group in data.table("gpus")["instances"] for row in group["gpus"].items())
    return next((gpu for pattern, gpu in rows if re.fullmatch(pattern, text.lower())), None)


def is_kind(gpu: Gpu, kind: str) -> bool:
    """Whether a GPU's name is of a kind that index_data/gpus.toml describes."""
    return bool(re.search(data.table("gpus")["kinds"][kind], gpu.name))


def parse_gpu(text: str) -> Gpu:
    """The GPU that a name, an architecture or a cloud machine's type stands for."""
    text = text.strip()
    # The first form is how a `Gpu` prints, and so how profiles and locks hold one.
    if labelled := re.fullmatch(r"([ -~]+) \(sm_(\d{2,3})\)", text):
        return Gpu(int(labelled[2]), labelled[1])
    number = re.fullmatch(r"(?:sm|compute)_?(\d{1,2})(\d)[af]?|(\d{1,2})\.(\d)", text.lower())
    if number:
        return _of_architecture(int("".join(filter(None, number.groups()))), text)
    found = _meant_by(text)
    if len({gpu.arch for gpu in found}) == 1:
        return found[0]
    hint = "give the full name, or the compute capability, such as --gpu 8.9"
    if found:
        raise InputError(f"{text!r} could mean several GPUs", details=_list(found), hints=[hint])
    close = _close_to("".join(_words(text)))
    details = ["the closest are:", *_list(close)] if close else []
    raise InputError(f"unknown GPU {text!r}", details=details, hints=[hint])


def _of_architecture(arch: int, text: str) -> Gpu:
    """A number above every known one is taken for a GPU that is newer than the table."""
    if arch not in architectures() and arch < max(architectures()):
        known = ", ".join(f"sm_{known}" for known in architectures())
        raise InputError(f"no GPU has the architecture {text}", details=[f"known: {known}"])
    return Gpu(arch)


def _meant_by(text: str) -> list[Gpu]:
    """Try the whole name, then a cloud machine's type, then the name without its form factor."""
    # The name of a vGPU profile marks the board with a letter, as in A100D-40C.
    board = re.sub(r"(?i)\b([AHV][12]00)(?:D|X|DX|L|XM)(?=-)", r"\1", text)
    words = _words(_SHARE.sub("", board))
    found = _named(words)
    if not found and (name := _instance_gpu(text)):
        found = _named(_words(name))
    while not found and len(words) > 1 and _FORM.fullmatch(words[-1]):
        words.pop()
        found = _named(words)
    return found


def _close_to(wanted: str) -> list[Gpu]:
    from difflib import get_close_matches

    shortest_last = sorted(known_gpus(), key=lambda gpu: -len(gpu.name))
    spellings = {spelling: gpu for gpu in shortest_last for spelling in _spellings(gpu)}
    close = get_close_matches(wanted, spellings, 12)
    close.sort(key=lambda spelling: not spelling.startswith(wanted[:-1]))
    return list(dict.fromkeys(spellings[spelling] for spelling in close))[:5]


def _list(gpus: list[Gpu]) -> list[str]:
    """At most ten, with every architecture among them."""
    first_of_each = {gpu.arch: gpu for gpu in reversed(gpus)}.values()
    shown = list(dict.fromkeys([*reversed(first_of_each), *gpus]))[:10]
    more = [f"and {len(gpus) - 10} more"] if len(gpus) > 10 else []
    return [*map(str, shown), *more]
