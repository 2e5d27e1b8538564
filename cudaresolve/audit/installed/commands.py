"""A remedy as commands to paste."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence

from cudaresolve import process
from cudaresolve.audit.installed.examination import Examination
from cudaresolve.audit.installed.remedy import Remedy
from cudaresolve.audit.installed.system import Shadow, entries
from cudaresolve.net.credentials import HIDDEN, without_credentials
from cudaresolve.workspace import Workspace


def commands(case: Examination, remedy: Remedy, workspace: Workspace) -> list[list[str]]:
    """With pip where the environment has it, and otherwise with a tool from outside."""
    python, installed = case.environment.python, case.distributions
    has_pip = "pip" in installed
    by_uv = any(one.distribution.installer == "uv" for one in case.involved.values())
    uv = not python or (bool(shutil.which("uv")) if by_uv or not has_pip else False)
    if uv:
        folders = [f"--target={folder}" for folder in case.environment.folders[:1]]
        place = ["--python", str(python)] if python else folders
        uninstall, install = (["uv", "pip", verb, *place] for verb in ("uninstall", "install"))
    else:
        pip = [str(python), "-m", "pip"] if has_pip else ["pip", "--python", str(python)]
        uninstall, install = [*pip, "uninstall", "--yes"], [*pip, "install"]
    install += ["--no-deps", "--force-reinstall", *_sources(workspace, uv)]
    # pip would otherwise build again, or take its cached build of, the source that failed.
    install.append("--only-binary=:all:")
    install += (f"--no-binary={name}" for name in remedy.sources)
    steps = [(uninstall, remedy.remove), (install, remedy.install)]
    return [*_unshadowing(case.shadows), *([*start, *names] for start, names in steps if names)]


def _sources(workspace: Workspace, uv: bool) -> Iterator[str]:
    """uv does not read pip's configuration, so it is told all of that."""
    options = workspace.options if uv else workspace.stated
    options = options.with_urls(lambda url: HIDDEN.sub("...", url))
    if options.no_index:
        yield "--no-index"
    elif options.index_url:
        yield f"--index-url={without_credentials(options.index_url)}"
    yield from (f"--extra-index-url={without_credentials(u)}" for u in options.extra_index_urls)
    yield from (f"--find-links={without_credentials(url)}" for url in options.find_links)
    yield from (f"--trusted-host={host}" for host in options.trusted_hosts)
    if uv and options.extra_index_urls:
        yield "--index-strategy=unsafe-best-match"


def _unshadowing(shadows: Sequence[Shadow]) -> Iterator[list[str]]:
    harmful = [shadow for shadow in shadows if shadow.older]
    for variable in sorted({shadow.variable for shadow in harmful}):
        unwanted = {entry for s in harmful if s.variable == variable for entry in s.entries}
        rest = [entry for entry in entries(variable) if entry not in unwanted]
        yield ["export", f"{variable}={os.pathsep.join(rest)}"] if rest else ["unset", variable]


def for_shell(steps: Sequence[Sequence[str]]) -> list[str]:
    """One line, except on Windows, whose older shells cannot chain commands."""
    if sys.platform == "win32":
        return [process.windows_line(step) for step in steps]
    return [" && ".join(map(shlex.join, steps))] if steps else []
