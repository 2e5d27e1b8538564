"""What each heuristic of the search is worth: real projects are locked with it switched off.

python -m benchmarks.heuristics CORPUS [HEURISTIC...]

The table goes to stdout, and each lock that changes to stderr. The searches are trials under
--relax, so no large file is downloaded. To see which tests fail without one heuristic:

WITHOUT=HEURISTIC python -m pytest -p benchmarks.heuristics tests/resolve
"""

from __future__ import annotations

import gc
import os
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from benchmarks.projects import listed
from cudaresolve import CudaResolveError, Settings, make_target
from cudaresolve.api.order import Order
from cudaresolve.api.requesting import make_request
from cudaresolve.compat import neighbours
from cudaresolve.resolve import amendments, dates, model, needs, offers, ranking, search
from cudaresolve.resolve.adjusting import RELAXING, Adjuster
from cudaresolve.resolve.preparing import prepared
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

CUT_OFF = "2027-01-02"
_nearest_in_time = ranking._nearest_in_time


def _without_series(releases, day, by_series):
    return _nearest_in_time(releases, day, False)


def _own_days(releases):
    return {release.version.public: release.day for release in releases}


def _without_typed_rules(package, metadata, target):
    for requirement, bound in neighbours.bounds(package, metadata, target):
        if not (bound.optional and bound in package.rules.bounds):
            yield requirement, bound


# Each heuristic, with the attribute that holds it and a replacement that does without it.
SWITCHES = {
    "date": (dates.Dater, "date", lambda self: None),
    "only-tied-pins": (dates.Dater, "_tied", lambda self, evidence: evidence),
    "not-before-a-line": (dates, "_FLOORS", ()),
    "not-before-python": (dates.Dater, "_no_older_than_python", lambda self, found: found),
    "recent-is-today": (dates, "_start_of_recent_times", lambda policy: "9999"),
    "security-fixes": (dates, "is_always_newest", lambda project: False),
    "framework-patch": (ranking, "_nearest_in_time", _without_series),
    "later-series-patch": (ranking, "_first_days_of_series", lambda releases, days: {}),
    "late-patch": (ranking, "_days", _own_days),
    "wheels-first": (
        offers.Offers,
        "_takes_wheels_first",
        lambda self, _: self.policy.prefer_binary,
    ),
    "no-old-source": (offers.Offers, "_is_recent", lambda self, source: True),
    "no-source-below-wheel": (offers.Offers, "_may_fall_back", lambda self, source, wheel: True),
    "relax-before-source": (offers.Offers, "_would_rather_relax", lambda self, wanted: False),
    "ancient-last": (offers.Offers, "_is_ancient", lambda self, release: False),
    "pushed-goes-first": (search._Search, "_put_first_if_pushed", lambda *_: None),
    "line-yields-to-rule": (model.Need, "is_known_bound", False),
    "built-before-numpy-2": (needs, "is_for_numpy_1", lambda *_: False),
    "cap-in-an-extra": (needs, "preferences", lambda package: ()),
    "generated-rules": (neighbours, "_import_rules", lambda package: []),
    "typed-rules": (needs, "bounds", _without_typed_rules),
    "stand-ins": (amendments, "with_stand_ins", lambda solution: None),
    "rival-moves": (Adjuster, "rivals", 1),
}


def pytest_configure() -> None:
    patch.object(*SWITCHES[os.environ["WITHOUT"]]).start()


def _pins(request: Request, target: Target, workspace: Workspace) -> dict[str, str]:
    """Empty where no lock is found."""
    try:
        request = prepared(request, target, workspace)[0].with_tactics(is_trial=True)
        builds = Adjuster(request, target, workspace, RELAXING).solve().solution.builds
    except ImpossibleError, CudaResolveError:
        return {}
    return {
        name: str(build.version) + ("" if build.file.is_wheel else ":source")
        for name, build in builds.items()
    }


def _differences(usual: dict[str, str], other: dict[str, str]) -> list[str]:
    names = sorted(name for name in {*usual, *other} if usual.get(name) != other.get(name))
    return [f"{name} {usual.get(name, 'none')} -> {other.get(name, 'none')}" for name in names]


def _outcomes(project: Path, python: str, heuristics: list[str]) -> Counter[tuple[str, str]]:
    target = make_target("A100", "535", python_version=python)
    order = Order(files=[str(project)], relax=True, exclude_newer=CUT_OFF)
    found: Counter[tuple[str, str]] = Counter()
    with Workspace(Settings()) as workspace:
        request = make_request(order, order.read(workspace.settings), target.host, workspace)
        usual = _pins(request, target, workspace)
        for name in heuristics:
            with patch.object(*SWITCHES[name]):
                other = _pins(request, target, workspace)
            if other != usual:
                found[name, "changed" if other else "lost"] += 1
                told = ", ".join(_differences(usual, other)) if other else "no lock"
                print(f"{name}\t{project.stem}\t{told}", file=sys.stderr, flush=True)
    return found


def main() -> None:
    gc.set_threshold(500_000)
    corpus, *heuristics = sys.argv[1:]
    heuristics = heuristics or list(SWITCHES)
    counts: Counter[tuple[str, str]] = Counter()
    for project, python in listed(Path(corpus)):
        counts += _outcomes(project, python, heuristics)
    print("| Heuristic | Locks changed | Locks lost |\n|---|---|---|")
    for name in heuristics:
        print(f"| {name} | {counts[name, 'changed']} | {counts[name, 'lost']} |")


if __name__ == "__main__":
    main()
