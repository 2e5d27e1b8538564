"""Source of any kind as a folder: an sdist unpacked, a commit checked out, or a user's own."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

from cudaresolve.errors import ArchiveError, UnfinishedError
from cudaresolve.index.building import BuildError, build_metadata
from cudaresolve.index.files import File, Source
from cudaresolve.index.git import GitUrl, Remote
from cudaresolve.index.http import Client
from cudaresolve.index.metadata import Metadata
from cudaresolve.index.remote import archive_at, local_path
from cudaresolve.index.sources import FindLinks
from cudaresolve.index.unpacking import unpack


class Tree(NamedTuple):
    root: Path
    sha256: str | None = None
    complete: Callable[[], None] = lambda: None
    """Fetches what a build needs beyond the project's own files."""


def fetch(file: File, client: Client, scratch: ExitStack) -> Tree:
    """A temporary folder lasts until `scratch` is closed."""
    address, _, fragment = file.url.partition("#")
    if address.startswith("file:") and local_path(address).is_dir():
        tree = Tree(local_path(address))
    else:
        try:
            made = tempfile.TemporaryDirectory(prefix="cudaresolve-", ignore_cleanup_errors=True)
        except OSError as error:
            raise UnfinishedError(f"cannot make a temporary folder: {error.strerror}") from error
        folder = Path(scratch.enter_context(made))
        if address.startswith("git+"):
            remote = Remote(GitUrl.parse(address), client)
            remote.check_out(folder)
            tree = Tree(folder, None, partial(remote.add_submodules, folder))
        else:
            tree = Tree(*unpack(archive_at(client, address), file.sha256, folder))
    inner = parse_qs(fragment).get("subdirectory", ["."])[0]
    root = (tree.root / inner).resolve()
    if not (root.is_dir() and root.is_relative_to(tree.root.resolve())):
        raise ArchiveError(f"it has no subdirectory {inner}")
    return tree._replace(root=root)


def _pip_variables(sources: Sequence[Source], client: Client) -> dict[str, str]:
    """The run's own sources, as pip reads them from its environment."""
    usable = [s for s in sources if s.url.startswith("file:") or not client.settings.offline]
    restore = client.credentials.restore
    indexes = [restore(s.url) for s in usable if not isinstance(s, FindLinks)]
    return {
        "PIP_NO_INDEX": str(int(not indexes)),
        "PIP_INDEX_URL": "".join(indexes[:1]),
        "PIP_EXTRA_INDEX_URL": " ".join(indexes[1:]),
        "PIP_FIND_LINKS": " ".join(restore(s.url) for s in usable if isinstance(s, FindLinks)),
        "PIP_TRUSTED_HOST": " ".join(client.settings.trusted_hosts),
    }


def build(
    file: File,
    tree: Tree,
    series: str | None,
    sources: Sequence[Source],
    client: Client,
    may_leave_isolation: bool,
) -> Metadata:
    """Isolated first. A setup.py that imports what it does not declare may get a second try."""
    tree.complete()
    run = partial(build_metadata, tree.root, file.filename, series)
    try:
        return run(_pip_variables(sources, client), client.credentials)
    except BuildError as error:
        module = error.missing_module
        if module and may_leave_isolation:
            return run(None, client.credentials)
        hint = "choose a release or a Python for which it has a wheel, or add one with --find-links"
        if module:
            hint = (
                f"its build imports {module} without declaring it; install that in the active"
                " environment and pass --allow-build with this project's name, or use a wheel"
            )
        error.hints = (hint,)
        raise
