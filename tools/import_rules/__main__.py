"""Writes a rule wherever a popular package imports a name that a release of its neighbour lacks.

Nothing is installed or run: wheels are read by ranges. The rows of other projects are kept.
"""

import argparse
import gc
import sys

from cudaresolve import Settings, data
from cudaresolve.exports import providers
from cudaresolve.net.workers import in_parallel
from cudaresolve.workspace import Workspace
from tools.import_rules.neighbours import sampled
from tools.import_rules.rules import RuleMaker

PATH = data.ROOT / "import-rules.txt"
BATCH, THREADS = 25, 6
HEADER = """\
# What releases import that their metadata does not ensure. tools/import_rules writes this.
# Columns: project, its releases, kind, requirement, and the name or the extra behind the rule.
# A project with no other column was read, and needs no rule.
"""


def rows_for(project, maker):
    """One row for each run of releases that share a rule."""
    releases = maker.neighbours.releases(project)
    found = sampled(releases, maker.rules)
    for rule in sorted(frozenset().union(*found)):
        first = None
        for place, release in enumerate(releases):
            if rule not in found[place]:
                continue
            first = first or release
            if place + 1 == len(releases) or rule not in found[place + 1]:
                low, high = first.version.public, release.version.public
                versions = f"=={low}" if low == high else f">={low},<={high}"
                yield "\t".join([project, versions, *rule])
                first = None


def most_listed(count):
    return list(providers.rows())[:count]


def lines():
    return [line for line in PATH.read_text("utf-8").splitlines() if not line.startswith("#")]


def read_before():
    return [line.split("\t")[0] for line in lines()]


def save(project, rows):
    others = [line for line in lines() if line.split("\t")[0] != project]
    ordered = sorted([*others, *(rows or [project])], key=lambda line: line.split("\t")[0])
    PATH.write_text(HEADER + "".join(f"{line}\n" for line in ordered), "utf-8")


def main():
    parser = argparse.ArgumentParser("python -m tools.import_rules", description=__doc__)
    parser.add_argument(
        "projects", nargs="*", help="by default, the most listed and those read before"
    )
    parser.add_argument("--top", type=int, default=300, help="how many of those to read")
    args = parser.parse_args()
    gc.set_threshold(500_000)
    with Workspace(Settings(max_download=1 << 40)) as workspace:
        maker = RuleMaker(workspace)
        projects = args.projects or list(dict.fromkeys([*most_listed(args.top), *read_before()]))
        for start in range(0, len(projects), BATCH):
            batch = projects[start : start + BATCH]
            found = in_parallel(lambda project: list(rows_for(project, maker)), batch, THREADS)
            for project, rows in zip(batch, found, strict=True):
                save(project, rows)
                print(f"{project}: {len(rows)} rules", file=sys.stderr)
            workspace.exports.forget()


if __name__ == "__main__":
    main()
