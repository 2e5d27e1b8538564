"""Which releases of a project lack a name, and the range that leaves those out."""

from __future__ import annotations

from functools import cache
from itertools import groupby, pairwise

from cudaresolve.exports.lookup import Answer
from cudaresolve.exports.releases import history

SINCE = "2019"
"""Releases from before this year have no builds for the Pythons that a GPU project can use."""
SAMPLES = 12


def sampled(releases, read):
    """A value for each release. It is read for a few, and then wherever two of those differ."""
    last = len(releases) - 1
    places = {round(last * step / SAMPLES) for step in range(SAMPLES + 1)} if releases else set()
    values = {place: read(releases[place]) for place in sorted(places)}
    todo = list(pairwise(sorted(places)))
    while todo:
        low, high = todo.pop()
        if values[low] == values[high]:
            values.update(dict.fromkeys(range(low, high), values[low]))
        elif high - low > 1:
            middle = (low + high) // 2
            values[middle] = read(releases[middle])
            todo += [(low, middle), (middle, high)]
    return [values[place] for place in range(len(releases))]


class Neighbours:
    """Remembers what has been learned of each name."""

    def __init__(self, workspace):
        self._workspace = workspace
        self.releases = cache(self._releases)
        self.answers = cache(self._answers)

    def _releases(self, project):
        """Oldest first. A project that has been still since then has its last release."""
        every = history(self._workspace.repository.releases(project))
        return [release for release in every if (release.day or SINCE) >= SINCE] or every[-1:]

    def _answers(self, project, module, name):
        releases, look = self.releases(project), self._workspace.exports.look
        answers = sampled(releases, lambda one: look(one, module, name, thorough=False))
        if Answer.HAS in answers and Answer.UNKNOWN in answers:
            answers = sampled(releases, lambda one: look(one, module, name))
        return _without_doubts(releases, answers)

    def first_change(self, project, use):
        """The shortest part of a use that came or went, with the answer for each release."""
        parts = [part for part in use.name.split(".") if part and part != "*"]
        for count in range(len(parts) + 1):
            name = ".".join(parts[:count])
            answers = self.answers(project, use.module, name)
            if Answer.HAS not in answers:
                return
            if Answer.LACKS in answers:
                yield f"{use.module}.{name}".rstrip("."), answers


def _without_doubts(releases, answers):
    """Take a release that cannot tell to lack the name, unless one that has it is next to it.

    That is, next to its run of such releases. Even then it goes with the rest of its series.
    """
    series = [release.version.release[:2] for release in releases]
    seen = set(zip(series, answers, strict=True))
    settled, start = list(answers), 0
    for answer, run in groupby(answers):
        stop = start + len(list(run))
        beside = {*answers[max(start - 1, 0) : start], *answers[stop : stop + 1]}
        for place in range(start, stop) if answer is Answer.UNKNOWN else ():
            own = series[place]
            series_lacks = (own, Answer.LACKS) in seen and (own, Answer.HAS) not in seen
            if beside == {Answer.LACKS} or series_lacks:
                settled[place] = Answer.LACKS
        start = stop
    return settled


def ranges(releases, answers):
    """For each run of releases that lack a name: its kind, the range without it, and the run."""
    runs = groupby(zip(releases, answers, strict=True), key=lambda pair: pair[1] is Answer.LACKS)
    start = 0
    for lacks, pairs in runs:
        run = [release for release, _ in pairs]
        stop = start + len(run)
        if lacks and stop == len(releases):
            yield "cap", _below(run[0], releases[start - 1]), run
        elif lacks and start == 0:
            yield "floor", f">={releases[stop].version.public}", run
        elif lacks:
            yield "hole", _around(run, releases), run
        start = stop


def _below(first_without, last_with):
    if first_without.version.is_postrelease:
        return f"<={last_with.version.public}"
    return f"<{first_without.version.public}"


def _around(run, releases):
    """Exclusions, each of a whole series where the run covers that."""
    others = [release.version.release for release in releases if release not in run]
    texts = []
    for release in run:
        text = release.version.public
        for length in (2, 1):
            series = release.version.release[:length]
            if all(other[:length] != series for other in others):
                text = ".".join(map(str, series)) + ".*"
        texts.append(f"!={text}")
    return ",".join(dict.fromkeys(texts))
