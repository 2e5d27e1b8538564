"""Runs nvcc without the architectures that none of the target's GPUs can use.

It is a script, with the arguments GPUS NVCC ARGUMENT... GPUS has, for each GPU, the machine code
that runs on it: `sm_80,sm_86/sm_90,sm_90a`.
"""

import os
import re
import sys

_FLAGS = ("-gencode", "--generate-code")


def _options(words: list[str]) -> list[str]:
    """The same arguments, with each flag for an architecture joined to its value."""
    joined: list[str] = []
    for word in words:
        if joined and joined[-1] in _FLAGS:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def narrowed(words: list[str], gpus: list[set[str]]) -> list[str]:
    """A file that has no machine code for one of the GPUs is left as it is: it may rely on PTX."""
    usable = set().union(*gpus)
    kept, built = [], set()
    for option in _options(words):
        if option.partition("=")[0] in _FLAGS:
            codes = usable.intersection(re.findall(r"sm_\w+", option))
            if not codes:
                continue
            built |= codes
        kept.append(option)
    return kept if all(gpu & built for gpu in gpus) else words


if __name__ == "__main__":
    listed, nvcc, *arguments = sys.argv[1:]
    target = [set(gpu.split(",")) for gpu in listed.split("/")]
    os.execv(nvcc, [nvcc, *narrowed(arguments, target)])
