"""Remakes index_data/driver-functions.txt from cuda.h in each of NVIDIA's runtime wheels.

python tools/driver_functions.py
"""

import re
import zipfile

from cudaresolve import Settings, data
from cudaresolve.binaries.zips import read_member
from cudaresolve.workspace import Workspace

PROJECTS = ["nvidia-cuda-runtime-cu11", "nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime"]
HEADER = """\
# The functions of libcuda, by the CUDA release that brought each. Those of 11.0 and before are
# left out. tools/driver_functions.py makes this from cuda.h and cudaTypedefs.h in NVIDIA's wheels.
"""


def headers(workspace, file):
    with workspace.repository.archive(file).open() as view:
        members = {m.filename.rpartition("/")[2]: m for m in zipfile.ZipFile(view).infolist()}
        wanted = [members[name] for name in ("cuda.h", "cudaTypedefs.h") if name in members]
        return [read_member(view, member).decode(errors="replace") for member in wanted]


def main():
    series = {}
    with Workspace(Settings()) as workspace:
        for project in PROJECTS:
            for release in workspace.repository.releases(project):
                wheels = [f for f in release.files if f.is_wheel and "linux" in f.tag]
                if wheels and release.version.major >= 11 and not release.version.is_prerelease:
                    series[release.version.release[:2]] = wheels[0]
        texts = {cuda: headers(workspace, series[cuda]) for cuda in sorted(series)}
    first = {}
    for cuda, (declarations, types) in ((c, t) for c, t in texts.items() if len(t) == 2):
        code = re.sub(r"(?s)/\*.*?\*/", "", declarations)
        dated = {}
        for name, number in re.findall(r"\*PFN_(cu\w+?)_v(\d{4,5})(?:_pt\w+)?\)", types):
            dated.setdefault(name, set()).add((int(number) // 1000, int(number) % 1000 // 10))
        declared = re.findall(
            r"CUDAAPI (cu\w+)|#define cu\w+ +(?:__CUDA_API_PT\w+\()?(cu\w+)", code
        )
        # A name with _ptsz or _ptds is the same function for per-thread streams, and has its date.
        names = {re.sub("_pt(sz|ds)$", "", left or right) for left, right in declared}
        for name in names - first.keys():
            # Where the wheels skip a release, the type of the function still names its first.
            base, _, revision = name.partition("_v")
            releases = sorted(dated.get(base, ()))
            index = int(revision) - 1 if revision.isdecimal() else 0
            stated = releases[min(index, len(releases) - 1)] if releases else None
            is_oldest = cuda == min(c for c in texts if len(texts[c]) == 2)
            previous = max((c for c in texts if c < cuda), default=(0, 0))
            first[name] = (
                stated if stated and previous < stated <= cuda else (0, 0) if is_oldest else cuda
            )
    lines = [
        f"{cuda[0]}.{cuda[1]} {' '.join(sorted(n for n in first if first[n] == cuda))}\n"
        for cuda in sorted(set(first.values()))
        if cuda > (11, 0)
    ]
    (data.ROOT / "driver-functions.txt").write_text(HEADER + "".join(lines), "utf-8")


if __name__ == "__main__":
    main()
