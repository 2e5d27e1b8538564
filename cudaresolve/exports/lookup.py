"""Whether one release has a module or a name, by reading the few modules that decide it."""

from __future__ import annotations

from dataclasses import asdict
from enum import Enum

from cudaresolve.cache import Cache
from cudaresolve.errors import ArchiveError
from cudaresolve.exports.archives import Modules
from cudaresolve.exports.namespaces import Namespace, read_namespace

READER = 3
"""Answers are cached under this number, so it has to change whenever they might."""
_MANY_STARS = 40
_MAX_DEPTH = 12


class Answer(Enum):
    """What a release's source shows about a name."""

    HAS = "has"
    LACKS = "lacks"
    UNKNOWN = "cannot tell"


class Lookup:
    """Follows names through the modules of one release of `project`."""

    def __init__(self, project: str, modules: Modules, cache: Cache, seen: dict[str, Namespace]):
        self.modules = modules
        self._project = project
        self._cache = cache
        self._seen = seen
        """The namespaces that have been read, which the releases of a project share."""

    def look(self, module: str, name: str = "", thorough: bool = True) -> Answer:
        """The answer for ``import module``, or for a name in it, which may have dots.

        Only a `thorough` look fetches the whole wheel, where hundreds of modules could hold a name.
        """
        answer = self._module(module)
        if answer is not Answer.HAS or not name:
            return answer
        *through, last = name.split(".")
        for part in through:
            answer = self._name(module, part, thorough, ())
            if answer is not Answer.HAS:
                return answer
            inner = self._module_named(module, part)
            if not inner:
                return Answer.UNKNOWN  # It is a class or an object, whose parts are not read.
            module = inner
        return self._name(module, last, thorough, ())

    def source_of(self, module: str, ending: str = ".py") -> str | None:
        """The path of a module's source, where the release has that."""
        stem = module.replace(".", "/")
        for path in (f"{stem}/__init__{ending}", f"{stem}{ending}"):
            if path in self.modules.stamps:
                return path
        return None

    def exists(self, module: str) -> bool:
        """Whether the release has a file or a folder for a module."""
        stem = module.replace(".", "/")
        is_there = stem in self.modules.folders or stem in self.modules.compiled
        return is_there or f"{stem}.py" in self.modules.stamps

    def _module(self, module: str) -> Answer:
        if self.exists(module):
            return Answer.LACKS if self.namespace(module).only_raises else Answer.HAS
        # A build may generate modules, and a wheel with none leaves them to its requirements.
        if not (self.modules.file.is_wheel and self.modules.stamps):
            return Answer.UNKNOWN
        parent, _, child = module.rpartition(".")
        if not parent:
            return Answer.LACKS
        if not self.exists(parent):
            return self._module(parent)
        above = self.namespace(parent)
        is_package = parent.replace(".", "/") in self.modules.folders
        may_be_made = above.finds_modules or child in above.names or self._may_register(module)
        if may_be_made or self._is_compiled(parent) or (above.is_open and not is_package):
            return Answer.UNKNOWN
        return Answer.LACKS

    def _may_register(self, module: str) -> bool:
        """Whether a package above a module may put it in `sys.modules`, perhaps by an ending."""
        parent, _, child = module.rpartition(".")
        while parent:
            for word in self.namespace(parent).doubtful:
                if child == word or (word.startswith("_") and child.endswith(word)):
                    return True
            parent = parent.rpartition(".")[0]
        return False

    def _is_compiled(self, module: str) -> bool:
        stem = module.replace(".", "/")
        return stem in self.modules.compiled or f"{stem}/__init__" in self.modules.compiled

    def namespace(self, module: str, ending: str = ".py") -> Namespace:
        """What a module offers, by its source or by its stub for type checkers."""
        path = self.source_of(module, ending)
        if not path:
            return Namespace(is_open=self._is_compiled(module) or not self.exists(module))
        key = f"{self._project} {path} {self.modules.stamps[path]}"
        if key not in self._seen:
            self._seen[key] = self._read(path, key)
        return self._seen[key]

    def _read(self, path: str, key: str) -> Namespace:
        stored = self._cache.get(f"namespace {READER}", key)
        if stored:
            return Namespace(**stored)
        try:
            source = self.modules.read(path)
        except ArchiveError:
            return Namespace(is_open=True)
        found = read_namespace(source, path.rpartition("/")[0].replace("/", "."))
        self._cache.put(f"namespace {READER}", key, asdict(found))
        return found

    def _name(self, module: str, name: str, thorough: bool, trail: tuple[str, ...]) -> Answer:
        """`trail` holds the modules whose ``import *`` led here."""
        found = self.namespace(module)
        if name in found.names or self.exists(f"{module}.{name}"):
            return Answer.HAS
        answer = self._through_stars(found, name, thorough, (*trail, module))
        if answer is Answer.HAS:
            return answer
        if found.is_open or name in found.doubtful or name.startswith("__"):
            answer = Answer.UNKNOWN
        # A stub may leave names out, so it can show only that one is there.
        if name in self.namespace(module, ".pyi").names:
            return Answer.HAS if answer is Answer.UNKNOWN else Answer.UNKNOWN
        return Answer.LACKS if name in found.refused else answer

    def _through_stars(
        self, found: Namespace, name: str, thorough: bool, trail: tuple[str, ...]
    ) -> Answer:
        stars = [star for star in dict.fromkeys(found.stars) if star not in trail]
        own = f"{trail[0].partition('.')[0]}."
        stars = [star for star in stars if self.exists(star) or not star.startswith(own)]
        if len(trail) > _MAX_DEPTH:
            return Answer.UNKNOWN
        if len(stars) <= _MANY_STARS:
            return self._among(stars, name, thorough, trail)
        # transformers has a package for each model, whose name starts those of its classes.
        alike = [star for star in stars if _plain(name).startswith(_plain(star.split(".")[-1]))]
        if self._among(alike, name, thorough, trail) is Answer.HAS:
            return Answer.HAS
        if not (thorough and self.modules.fetch_whole()):
            return Answer.UNKNOWN
        mentioning = [star for star in stars if self._mentions(star, name)]
        return self._among(mentioning, name, thorough, trail)

    def _among(self, stars: list[str], name: str, thorough: bool, trail: tuple[str, ...]) -> Answer:
        result = Answer.LACKS
        for star in stars:
            answer = self._exported(star, name, thorough, trail)
            if answer is Answer.HAS:
                return answer
            if answer is Answer.UNKNOWN:
                result = answer
        return result

    def _exported(self, module: str, name: str, thorough: bool, trail: tuple[str, ...]) -> Answer:
        """Whether ``from module import *`` brings a name."""
        found = self.namespace(module)
        if found.public is None:
            return self._name(module, name, thorough, trail)
        if name in found.public:
            return Answer.HAS
        if found.extends_public and self._name(module, name, thorough, trail) is not Answer.LACKS:
            return Answer.UNKNOWN
        return Answer.LACKS

    def _mentions(self, module: str, name: str) -> bool:
        """Whether any file of a module or package holds a word. That is far quicker to learn."""
        stem, word = module.replace(".", "/"), name.encode()
        paths = [path for path in self.modules.stamps if path.startswith((f"{stem}/", f"{stem}."))]
        return any(word in self.modules.read(path) for path in paths)

    def _module_named(self, module: str, name: str, depth: int = 0) -> str | None:
        """The module of this release that a name in another stands for, if it stands for one."""
        target = self.namespace(module).names.get(name)
        own = f"{module}.{name}"
        if target is None or target == own:
            return own if self.exists(own) else None
        if not target:
            return own if self._is_only_listed(module, name) else None
        parent, _, child = target.rpartition(".")
        if not parent:
            return target if self.exists(target) else None
        if depth > _MAX_DEPTH or not self.exists(parent):
            return None
        return self._module_named(parent, child, depth + 1)

    def _is_only_listed(self, module: str, name: str) -> bool:
        """Whether a name is a subpackage, which a lazy table may list as well."""
        return f"{module}.{name}".replace(".", "/") in self.modules.folders


def _plain(name: str) -> str:
    return name.lower().replace("_", "")
