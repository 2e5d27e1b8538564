"""Keeping what an install has proved, in the form in which `remembered` asks about it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cudaresolve import data, files, remembered
from cudaresolve._version import __version__
from cudaresolve.api.jobs import Reading
from cudaresolve.audit.installed import receipt
from cudaresolve.audit.installed.distributions import LIBRARY_NAME
from cudaresolve.audit.installed.environment import Environment
from cudaresolve.build.toolchain import hook
from cudaresolve.cache import default_cache_dir
from cudaresolve.catalog.database import updates_folder
from cudaresolve.errors import CudaResolveError
from cudaresolve.installing.import_memory import ImportMemory
from cudaresolve.installing.proof import Proof
from cudaresolve.installing.trial import Trial
from cudaresolve.locks.draft import Draft
from cudaresolve.net.remote import local_path

_KIND = files.FileKind("a record of a proof", lambda text: True)
_COMMANDS_KEPT = 8


def recall_imports(root: Path) -> ImportMemory:
    """The imports that are known to work in an environment, if it is as they left it."""
    stored = remembered.load(str(root))
    memory = ImportMemory(stored.get("imports", {}))
    memory.files.update(stored.get("loaded", ()))
    return memory


def remember_proof(proof: Proof, memory: ImportMemory, trial: Trial) -> None:
    """Note the state of an environment that has just been changed, and what imports in it."""
    home = trial.home
    sites = tuple(f"{site}{os.sep}" for site in home.own)
    loaded = sorted({f for f in map(trial.as_at_home, memory.files) if f.startswith(sites)})
    watched = [*loaded, receipt.path_in(home.root), home.root / receipt.FOLDER / receipt.JOURNAL]
    for one in proof.judgement.examination.distributions.values():
        libraries = [file.location for file in one.files.values() if LIBRARY_NAME.search(file.path)]
        records = [one.info / "RECORD"] if one.info else []
        watched += (trial.as_at_home(str(path)) for path in (*libraries, *records))
    watched += filter(None, [home.python, _fetched_compiler(home)])
    earlier = remembered.load(str(home.root))
    stored = {
        "version": __version__,
        "environment": remembered.snapshot(watched, sites=[*home.own, *home.folders]),
        "imports": memory.entries,
        "loaded": loaded,
        "commands": earlier.get("commands", {}),
    }
    _save(home.root, stored)


def _fetched_compiler(environment: Environment) -> Path | None:
    """It lies in the cache, which may be deleted at any time."""
    lent = hook.installed_hook(environment.folders)
    return next(map(Path, lent.programs), None) if lent else None


def remember_command(
    key: str,
    reading: Reading,
    draft: Draft,
    root: Path,
    named: Sequence[str],
    code: Sequence[Path],
    **record: object,
) -> None:
    """Note that a command has succeeded, with the files that it rested on or has `named`."""
    stored = remembered.load(str(root))
    inputs = reading.inputs
    can_change_unseen = any(not (pin.files[0].sha256 or pin.editable) for pin in draft.lock.pins)
    is_remote = any("://" in name for name in reading.order.files)
    if not stored or can_change_unseen or is_remote or not all(map(os.path.isfile, inputs.files)):
        return
    project = reading.order.project
    folders = [project.root, project.home] if project else [os.curdir]
    record["inputs"] = remembered.snapshot([*named, *_inputs(reading, draft)], folders=folders)
    record["code"] = remembered.code_snapshot(code)
    earlier = list(stored["commands"].items())[-_COMMANDS_KEPT:]
    _save(root, stored | {"commands": dict([*earlier, (key, record)])})


def _inputs(reading: Reading, draft: Draft) -> Iterator[object]:
    yield from reading.inputs.files
    yield from (output.path for output in draft.outputs)
    yield from (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    if reading.order.project:
        yield from reading.order.project.watched()
    yield from reading.settings.index.find_links
    for pin in draft.lock.pins:
        if pin.files[0].url.startswith("file:") and not pin.wheel:
            yield from _describing(pin.files[0].url)
    yield updates_folder(reading.settings.cache_dir or default_cache_dir())
    yield from (data.ROOT / "measured" / "NEWEST", data.ROOT / "packages.toml")


def _describing(url: str) -> list[Path]:
    """A local file, or those files of a local folder that say what it requires."""
    path = local_path(url.partition("#")[0])
    names = ("pyproject.toml", "setup.py", "setup.cfg")
    return [path / name for name in names] if path.is_dir() else [path]


def _save(root: Path, stored: object) -> None:
    """This only saves time, so a failure to write it is no failure of the install."""
    with suppress(CudaResolveError):
        (root / remembered.FILE).unlink(missing_ok=True)
        files.write(root / remembered.FILE, json.dumps(stored), _KIND)
