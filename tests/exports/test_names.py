"""Whether a release has a name, and where in a project's history the name came or went."""

from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import pytest
from packaging.version import Version

from cudaresolve import Settings
from cudaresolve.exports.lookup import Answer
from cudaresolve.workspace import Workspace

HAS, LACKS, UNKNOWN = Answer.HAS, Answer.LACKS, Answer.UNKNOWN


def publish(index, version, code, others=None):
    files = {"lib/__init__.py": code, **(others or {})}
    encoded = {path: dedent(text).encode() for path, text in files.items()}
    index.add("lib", str(version), encoded, tag="py3-none-any")


@contextmanager
def opened():
    with Workspace(Settings(cache_dir=Path("cache"))) as workspace:
        yield workspace.exports, workspace.repository.releases("lib")


def look(module, name=""):
    with opened() as (exports, releases):
        return exports.look(releases[0], module, name)


LAZY_TABLE = """
    _structure = {"models": ["Model"]}
    _structure["optimization"].extend(["Adam"])
    sys.modules[__name__] = LazyModule(__name__, globals()["__file__"], _structure)
"""
STUB_THAT_RAISES = """
    _renamed = {"old": 1}
    _former = {"gone": "it has gone"}
    def __getattr__(name):
        if name in _renamed:
            return _renamed[name]
        if name in _former:
            raise AttributeError(_former[name])
        raise AttributeError(name)
"""
ONLY_THESE = """
    __all__ = ["old"]
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        return getattr(_private, name)
"""
THROUGH_A_HELPER = """
    _homes = {"Chain": "lib.inner"}
    _load = make_importer(_homes)
    def __getattr__(name):
        return _load(name)
    __all__ = list(_homes.keys())
"""
DEPRECATIONS = """
    _deprecations = {"old": ("use new", _new), "gone": ("it has gone", None)}
    if typing.TYPE_CHECKING:
        gone = _new
    else:
        __getattr__ = deprecation_getattr(__name__, _deprecations)
"""


@pytest.mark.parametrize(
    ("code", "name", "answer"),
    [
        ("class A: ...", "A", HAS),
        ("class A: ...", "B", LACKS),
        ("class A: ...", "A.method", UNKNOWN),
        ("# A was here\ndef f():\n    A = 1", "A", LACKS),
        ("try:\n    from x import A\nexcept ImportError:\n    pass", "A", HAS),
        ("import A\ndel A", "A", LACKS),
        ("if TYPE_CHECKING:\n    from x import A", "A", LACKS),
        ("def f():\n    global A\n    A = 1", "A", HAS),
        ("from .inner import *", "shown", HAS),
        ("from .inner import *", "hidden", LACKS),
        ("from .native import *", "anything", UNKNOWN),
        ("from other import *", "anything", UNKNOWN),
        ("from . import inner as alias", "alias.hidden", HAS),
        ("from . import inner as alias", "alias.gone", LACKS),
        ("globals().update(made())", "anything", UNKNOWN),
        ("for n in ['a', 'b']:\n    globals()[n] = 1", "b", HAS),
        ("for n in ['a', 'b']:\n    globals()[n] = 1", "c", LACKS),
        ("def __getattr__(name):\n    return getattr(other, name)", "anything", UNKNOWN),
        ("print 'python 2'", "anything", UNKNOWN),
        (ONLY_THESE, "old", HAS),
        (THROUGH_A_HELPER, "Chain", HAS),
        (THROUGH_A_HELPER, "other", UNKNOWN),
        (LAZY_TABLE, "Model", HAS),
        (LAZY_TABLE, "Adam", HAS),
        (LAZY_TABLE, "AdamW", LACKS),
        (STUB_THAT_RAISES, "old", HAS),
        (STUB_THAT_RAISES, "gone", LACKS),
        (DEPRECATIONS, "old", HAS),
        (DEPRECATIONS, "gone", LACKS),
    ],
)
def test_a_name(index, code, name, answer):
    inner = "__all__ = ['shown']\nshown = hidden = 1"
    publish(index, 1, code, {"lib/inner.py": inner, "lib/native.abi3.so": ""})
    assert look("lib", name) is answer


def test_a_module(index):
    files = {
        "lib/stub.py": "raise ImportError('it has gone')",
        "lib/fast.cpython-311-x86_64-linux-gnu.so": "",
        "lib/aliases/__init__.py": "sys.modules[__name__ + '.made'] = other",
    }
    publish(index, 1, "", files)
    modules = ("lib.fast", "lib.stub", "lib.gone.deep", "other", "lib.aliases.made", "lib.fast.x")
    assert list(map(look, modules)) == [HAS, LACKS, LACKS, LACKS, UNKNOWN, UNKNOWN]


def test_a_stub_shows_what_a_compiled_module_has(index):
    files = {"lib/native.abi3.so": "", "lib/native.pyi": "def fast(): ..."}
    publish(index, 1, "from .native import *", files)
    assert (look("lib", "fast"), look("lib", "other")) == (HAS, UNKNOWN)


def test_among_many_packages_only_a_doubtful_name_costs_the_whole_wheel(index):
    models = {f"lib/m{n}x.py": f"class M{n}xModel: ..." for n in range(50)}
    models["lib/m7x.py"] += "\nodd = 1"
    publish(index, 1, "\n".join(f"from .m{n}x import *" for n in range(50)), models)
    assert (look("lib", "M3xModel"), index.downloads()) == (HAS, [])
    assert (look("lib", "odd"), look("lib", "gone")) == (HAS, LACKS)


@pytest.mark.parametrize(
    ("having", "at", "expected"),
    [
        (range(1, 23), 60, "<23"),
        (range(41, 61), 3, ">=41"),
        ([*range(1, 30), *range(32, 61)], 31, "!=30,!=31"),
        (range(20, 30), 60, "<30"),
    ],
)
def test_the_gap_is_found_from_few_releases_and_then_from_the_cache(index, having, at, expected):
    for version in range(1, 61):
        publish(index, version, "name = 1" if version in having else "")

    def wheels_read():
        index.requests.clear()
        with opened() as (exports, releases):
            assert str(exports.gap(releases, Version(str(at)), "lib", "name").specifier) == expected
        return len({path for path, _ in index.requests if path.endswith(".whl")})

    assert 0 < wheels_read() <= 16
    assert wheels_read() == 0


def test_the_modules_of_a_release_in_a_shared_namespace(index):
    publish(index, 1, "", {"google/lib/__init__.py": "", "single.py": "", "lib/deep/x.py": ""})
    with opened() as (exports, releases):
        assert exports.modules(releases[0]) == ["google.lib", "lib", "single"]
