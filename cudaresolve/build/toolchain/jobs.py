"""How many compilers a build may run at once without running out of memory."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from cudaresolve import data
from cudaresolve.build.toolchain.plan import rules_of

_MEMORY_INFO = Path("/proc/meminfo")
_CONTAINER_LIMITS = [
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _free_memory() -> int | None:
    """In bytes. A container sees all of its host's memory, and may use only its own limit."""
    amounts = []
    with suppress(OSError):
        found = re.findall(r"MemAvailable: *(\d+) kB", _MEMORY_INFO.read_text("utf-8"))
        amounts += [int(kilobytes) << 10 for kilobytes in found]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            amounts.append(int(path.read_text("utf-8")))
    return min(amounts, default=None)


def job_variables(project: str) -> dict[str, str]:
    """The number of jobs for torch's builder and for CMake. The user's own values stand."""
    each = (data.table("toolchain")["builds"] | rules_of(project))["gigabytes_per_job"] << 30
    memory = _free_memory()
    count = _cores() if memory is None else max(1, min(_cores(), memory // each))
    jobs = os.environ.get("MAX_JOBS") or str(count)
    cmake = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or jobs
    return {"MAX_JOBS": jobs, "CMAKE_BUILD_PARALLEL_LEVEL": cmake}
