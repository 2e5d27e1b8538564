"""Adds to index_data/survey.txt what the locks of some real projects hold.

python tools/survey_list.py CORPUS...

A corpus is a folder with an index.csv, whose columns `file` and `python` name each requirements
file under files/ and its Python. The searches are trials, so no large file is downloaded.
"""

import csv
import gc
import sys
from pathlib import Path

from cudaresolve import CudaResolveError, Settings, data, make_target
from cudaresolve.api.order import Order
from cudaresolve.api.requesting import make_request
from cudaresolve.catalog.survey import listed
from cudaresolve.resolve.adjusting import RELAXING, Adjuster
from cudaresolve.resolve.preparing import prepared
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.workspace import Workspace

HEADER = """\
# The projects that `cudaresolve db build --survey` reads, each with the releases that real
# projects lock. tools/survey_list.py adds to this list.
"""


def builds(path, target, workspace):
    order = Order(files=[str(path)], relax=True)
    try:
        request = make_request(order, order.read(workspace.settings), target.host, workspace)
        trial = prepared(request, target, workspace)[0].with_tactics(is_trial=True)
        solution = Adjuster(trial, target, workspace, RELAXING).solve().solution
    except (CudaResolveError, ImpossibleError) as error:
        print(f"{path.name} has no lock for {target}: {type(error).__name__}", file=sys.stderr)
        return []
    return solution.builds.values()


def is_unknown(build, database):
    """Whether a lock would download this wheel, were the cache empty."""
    record = build.facts and build.facts.record
    is_shipped = record and database.get(build.name, record.sha256)
    return not (build.file.is_pure or is_shipped or build.name in database.plain)


def save(projects, plain):
    for name in plain.keys() & projects.keys():
        projects[name] = {version for version in projects[name] if version.endswith(":source")}
    lines = (" ".join([name, *sorted(projects[name])]) + "\n" for name in sorted(projects))
    (data.ROOT / "survey.txt").write_text(HEADER + "".join(lines), "utf-8")


def main():
    gc.set_threshold(500_000)
    projects = {name: set(versions) for name, versions in listed().items()}
    for corpus in map(Path, sys.argv[1:]):
        for row in csv.DictReader((corpus / "index.csv").read_text().splitlines()):
            target = make_target("A100", "535", python_version=row["python"])
            with Workspace(Settings()) as workspace:
                for build in builds(corpus / "files" / row["file"], target, workspace):
                    versions = projects.setdefault(build.name, set())
                    if not build.file.is_wheel:
                        versions.add(f"{build.version}:source")
                    elif is_unknown(build, workspace.catalog.database):
                        versions.add(str(build.version))
                save(projects, workspace.catalog.database.plain)


if __name__ == "__main__":
    main()
