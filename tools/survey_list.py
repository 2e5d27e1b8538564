"""Adds to index_data/survey.txt what the locks of some real projects hold.

python tools/survey_list.py CORPUS...

A corpus is a folder with an index.csv, whose columns `file` and `python` name each requirements
file under files/ and its Python. The searches are trials, so no large file is downloaded.
"""

import csv
import sys
from pathlib import Path

from cudaresolve import CudaResolveError, Settings, data, make_target
from cudaresolve.api.order import Order
from cudaresolve.api.requesting import make_request
from cudaresolve.catalog.survey import listed
from cudaresolve.resolve.adjusting import Relaxer
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.workspace import Workspace

HEADER = """\
# The projects that `cudaresolve db build --survey` reads, each with the releases that real
# projects lock. tools/survey_list.py adds to this list.
"""
MACHINES = [("A100", "535"), ("RTX 5090", "580")]


def builds(path, target, workspace):
    order = Order(files=[str(path)], relax=True)
    try:
        request = make_request(order, order.read(workspace.settings), target.host, workspace)
        solution, _ = Relaxer(request.with_tactics(is_trial=True), target, workspace).solve()
    except (CudaResolveError, ImpossibleError) as error:
        print(f"{path.name} has no lock for {target}: {type(error).__name__}", file=sys.stderr)
        return []
    return solution.builds.values()


def main():
    projects = {name: set(versions) for name, versions in listed().items()}
    with Workspace(Settings()) as workspace:
        plain = workspace.catalog.database.plain
        for corpus in map(Path, sys.argv[1:]):
            for row in csv.DictReader((corpus / "index.csv").read_text().splitlines()):
                for gpu, driver in MACHINES:
                    target = make_target(gpu, driver, python_version=row["python"])
                    for build in builds(corpus / "files" / row["file"], target, workspace):
                        versions = projects.setdefault(build.name, set())
                        if not build.file.is_wheel:
                            versions.add(f"{build.version}:source")
                        elif build.pending and not build.file.is_pure:
                            versions.add(str(build.version))
    for name in plain.keys() & projects.keys():
        projects[name] = {version for version in projects[name] if version.endswith(":source")}
    lines = (" ".join([name, *sorted(projects[name])]) + "\n" for name in sorted(projects))
    (data.ROOT / "survey.txt").write_text(HEADER + "".join(lines), "utf-8")


if __name__ == "__main__":
    main()
