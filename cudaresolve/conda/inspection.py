"""What one conda package holds, and which GPUs and drivers run it."""

from __future__ import annotations

from collections.abc import Callable
from urllib.parse import unquote

from cudaresolve.catalog.catalog import Evidence, Facts
from cudaresolve.conda.artifact import EXTENSIONS, SUBDIRS, Artifact, name_in
from cudaresolve.conda.judging import CondaPackage, package_of
from cudaresolve.conda.store import Store, artifact_of
from cudaresolve.errors import ArchiveError, InputError
from cudaresolve.index.settings import as_url
from cudaresolve.target.host import PLATFORMS
from cudaresolve.workspace import Workspace


def inspect_package(
    what: str, platform: Callable[[], str], strict: bool, workspace: Workspace
) -> tuple[CondaPackage, Evidence]:
    """`what` is a path, an address or ``channel::spec``.

    Where a spec names a package whose kernels are in another, that other is inspected.
    """
    store, front = Store(workspace, strict), None
    if what.partition("#")[0].endswith(EXTENSIONS):
        url = workspace.client.adopt(as_url(what)).partition("#")[0]
        try:
            record = store.measure(Artifact("", "", "", "", unquote(url.rpartition("/")[2]), url))
        except ArchiveError as error:
            raise InputError(error.message) from error
        artifact, facts = artifact_of(record), Facts(record.contents, Evidence.MEASURED, record)
    else:
        artifact, front = _published(what, SUBDIRS[platform()], workspace)
        known = None if artifact.has_no_code else store.lookup(artifact)
        facts = known or Facts(store.measure(artifact).contents, Evidence.MEASURED)
    own = next((name for name in PLATFORMS if SUBDIRS[name] == artifact.subdir), PLATFORMS[0])
    if front:
        workspace.progress.tell(f"{front} keeps its kernels in {artifact.name}")
    return package_of(artifact, own, facts.contents), facts.evidence or Evidence.MEASURED


def _published(what: str, subdir: str, workspace: Workspace) -> tuple[Artifact, Artifact | None]:
    from cudaresolve.conda.channels import Channels
    from cudaresolve.conda.environment import Spec

    channels, spec = Channels(workspace), Spec.parse(what)
    urls = channels.addresses(spec.channel) if spec.channel else channels.listed([])

    def best(wanted: Spec, like: Artifact | None = None) -> Artifact:
        records = filter(wanted.match.matches, channels.query(urls, subdir, [wanted.name]))
        ordered = sorted(records, key=lambda r: (r.version, r.build_number), reverse=True)
        found = [a for a in map(channels.artifact, ordered) if not like or a.cuda == like.cuda]
        if not found:
            raise InputError(f"no channel has {wanted.text} for {subdir}", details=channels.notes)
        builds = [artifact for artifact in found if artifact.is_cuda_build] or found
        newest = (artifact for artifact in builds if artifact.version == builds[0].version)
        return max(newest, key=lambda artifact: artifact.cuda or (0, 0))

    named = best(spec)
    if not named.holder:
        return named, None
    pinned = (text for text in named.depends if name_in(text) == named.holder)
    return best(Spec.parse(next(pinned, f"{named.holder} =={named.version}")), named), named
