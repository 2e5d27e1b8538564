"""Source of any kind as a folder: an sdist unpacked, a commit checked out, or a user's own."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

from cudaresolve.build.git import GitUrl, Remote
from cudaresolve.build.unpacking import unpack
from cudaresolve.errors import ArchiveError, UnfinishedError
from cudaresolve.index.files import File
from cudaresolve.net.http import Client
from cudaresolve.net.remote import archive_at, local_path


class Tree(NamedTuple):
    """A project's source in a folder on this machine."""

    root: Path
    sha256: str | None = None
    complete: Callable[[], None] = lambda: None
    """Fetches what a build needs beyond the project's own files."""


def fetch(file: File, client: Client, scratch: ExitStack) -> Tree:
    """Put source in a folder. A temporary one lasts until `scratch` is closed."""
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
