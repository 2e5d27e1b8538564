"""Reading what a module imports."""

from textwrap import dedent

import pytest

from cudaresolve.exports.messages import Missing, bound_in, missing_in
from cudaresolve.exports.providers import is_standard, provider_of
from cudaresolve.exports.uses import Guard, Use, read_uses


def by_path(source):
    return {use.path: use for use in read_uses(dedent(source))}


def test_imports_and_the_attributes_of_what_was_imported():
    uses = by_path("""\
        import numpy as np, os.path
        from PIL import Image as Picture
        from ..util import helper
        kind = np.linalg.det(Picture.ANTIALIAS).real
    """)
    assert uses["numpy.linalg.det"] == Use("numpy", "linalg.det", line=4, is_attribute=True)
    assert uses["PIL.Image.ANTIALIAS"].module == "PIL"
    assert uses["os.path"] == Use("os.path", line=1)
    assert uses["util.helper"].absolute("app.models.big").module == "app.models.util"


@pytest.mark.parametrize(
    ("source", "guard"),
    [
        ("import lib", Guard.NONE),
        ("try:\n import lib\nexcept (OSError, ImportError):\n lib = None", Guard.TRY),
        ("try:\n import lib\nexcept ImportError:\n raise SystemExit('install it')", Guard.NONE),
        ("try:\n import lib\nexcept KeyError:\n pass", Guard.NONE),
        ("try:\n import lib\nexcept ImportError:\n inject()\nimport lib", Guard.TRY),
        ("with suppress(ImportError):\n import lib", Guard.TRY),
        ("if typing.TYPE_CHECKING:\n import lib", Guard.TYPING),
        ("if __name__ == '__main__':\n import lib", Guard.SCRIPT),
        ("if is_lib_available():\n import lib", Guard.INSTALLED),
        ("if is_other_available():\n import lib", Guard.CONDITION),
        ("if args.log:\n import lib", Guard.CONDITION),
    ],
)
def test_what_guards_an_import(source, guard):
    assert by_path(source)["lib"].guard is guard


def test_a_module_that_may_be_absent_is_used_wherever_it_is_installed():
    uses = by_path("""\
        try:
            import mediapipe as mp
        except ImportError:
            mp = None
        if mp:
            hands = mp.solutions
    """)
    assert uses["mediapipe.solutions"].guard is Guard.INSTALLED


def test_a_function_runs_later_and_its_own_variables_hide_modules():
    uses = by_path("""\
        def first(np, kind=lib.DEFAULT):
            return np.hidden, lib.late
        import numpy as np, lib
        def second(kind: np.float):
            lib = 1
            return lib.hidden
    """)
    assert uses["lib.late"].in_function and uses["numpy.float"].runs_on_import
    assert not [path for path in uses if "hidden" in path]


def test_a_name_that_the_code_supplies_or_tests_for_is_not_needed():
    uses = by_path("""\
        from __future__ import annotations
        import numpy as np
        np.int = int
        size: np.gone = np.int(1)
        kind = np.float if hasattr(np, "float") else float
    """)
    assert "numpy.int" not in uses
    assert uses["numpy.float"].is_optional and uses["numpy.gone"].is_optional


@pytest.mark.parametrize("rubbish", [b"print 'python 2'", b"\0\xff", b"x = " + b"(" * 5000])
def test_a_file_that_does_not_parse_still_gives_its_imports(rubbish):
    source = b"import torch\r\n" + rubbish + b"\nfrom a import (b,\n c)\nif x:\n  import d\n"
    found = [(use.path, use.line, use.is_optional) for use in read_uses(source)]
    assert found == [("torch", 1, False), ("a.b", 3, False), ("a.c", 3, False), ("d", 6, True)]


@pytest.mark.parametrize(
    ("module", "project"),
    [
        ("sklearn.metrics", "scikit-learn"),
        ("PIL", "pillow"),
        ("google.protobuf.json_format", "protobuf"),
        ("mpl_toolkits.mplot3d", "matplotlib"),
        ("pkg_resources", "setuptools"),
        ("tf_keras", "tf-keras"),
        ("faiss", "faiss-cpu"),
        ("google", None),
        ("utils", None),
        ("name_of_a_stranger", None),
    ],
)
def test_the_provider_of_a_module(module, project):
    assert provider_of(module) == project


def test_a_provider_that_is_there_already_wins():
    assert provider_of("cv2", among=["opencv-contrib-python"]) == "opencv-contrib-python"


def test_the_standard_library_is_that_of_the_target():
    assert is_standard("distutils.version", (3, 11)) and not is_standard("distutils", (3, 12))
    assert is_standard("tomllib", (3, 11)) and not is_standard("tomllib", (3, 10))


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("ImportError: cannot import name 'A' from 'b.c' (/x/b/c.py)", Missing("b.c", "A")),
        ("ModuleNotFoundError: No module named 'a.b'; 'a' is not a package", Missing("a.b")),
        ("AttributeError: module 'a' has no attribute 'b'. Did you mean: 'c'?", Missing("a", "b")),
        ("AttributeError: module transformers has no attribute X", Missing("transformers", "X")),
        ("`np.NaN` was removed in the NumPy 2.0 release.", Missing("numpy", "NaN")),
        ("AttributeError: jax.core.Shape was removed in JAX v0.4", Missing("jax.core", "Shape")),
        ("AttributeError: 'NoneType' object has no attribute 'b'", None),
    ],
)
def test_what_an_error_says_is_missing(text, missing):
    assert missing_in(text) == missing


@pytest.mark.parametrize(
    ("text", "bound"),
    [
        ("tokenizers>=0.20,<0.21 is required for a normal functioning", "tokenizers<0.21,>=0.20"),
        ("Using the `Trainer` with `PyTorch` requires `accelerate>=0.26.0`", "accelerate>=0.26.0"),
        ("Numba needs NumPy 2.1 or less. Got NumPy 2.2.", "numpy<2.2"),
        ("Disabling PyTorch because PyTorch >= 2.1 is required", "torch>=2.1"),
        ("we now require users to upgrade torch to at least v2.6", "torch>=2.6"),
        ("Numba requires at least version 0.44.0 of llvmlite.", "llvmlite>=0.44.0"),
        ("this requires stranger>=1.0", None),
    ],
)
def test_the_bound_that_an_error_states(text, bound):
    found = bound_in(text)
    assert (found and str(found)) == bound
