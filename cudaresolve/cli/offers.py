"""On a terminal, a refusal that a flag would mend becomes a question."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

from cudaresolve.api.jobs import Job
from cudaresolve.cli.printing import announce_error, say
from cudaresolve.resolve.locking import NoLockError

if TYPE_CHECKING:
    from cudaresolve.resolve.remedies import Remedy


def accepted(job: Job, refusal: NoLockError) -> Job | None:
    """The job with the cheapest remedy, if there is a user to ask and the answer is yes."""
    remedy = next(filter(_keeps_the_gpu, refusal.remedies), None)
    if not (remedy and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    announce_error(refusal)
    say("", remedy.text)
    sys.stderr.write("Go on with that? [y/N] ")
    sys.stderr.flush()
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        return None
    order = replace(
        job.order,
        relax=job.order.relax or remedy.relax,
        allow_build=(*job.order.allow_build, *sorted(remedy.allow_build)),
        without=(*job.order.without, *sorted(remedy.without)),
    )
    return job._replace(order=order)


def _keeps_the_gpu(remedy: Remedy) -> bool:
    """Giving up a package's kernels, or the environment's Python, takes more than a yes."""
    return remedy.is_a_flag and not (remedy.cpu_ok or remedy.python)
