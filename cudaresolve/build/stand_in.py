"""A stand-in for torch, beside which an extension's build can say what it requires.

The real torch is gigabytes, and which release to take is not known until the search has ended.
The wheel that is built later, against the locked torch, has the last word on its requirements.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cudaresolve.metadata import Metadata

_SOURCE = Path(__file__).with_name("stand_in_source.py")
_SERIES = "2.987"
"""No real release has this number, so whatever a build derives from it can be told apart."""
_DERIVED = re.compile(r"2\.?987")
_BUILDER = "torch/utils/cpp_extension.py"
_FILES = {
    f"torch-{_SERIES}.0.dist-info/METADATA": f"Name: torch\nVersion: {_SERIES}.0\n",
    "torch/__init__.py": f"from torch import cuda, version\n__version__ = '{_SERIES}.0'\n",
    "torch/cuda.py": "def is_available():\n    return False\n",
    "torch/version.py": "cuda = hip = None\n",
}


@contextmanager
def torch_on_path() -> Iterator[dict[str, str]]:
    """Give the variables under which Python finds the stand-in, as a module and as a project."""
    with tempfile.TemporaryDirectory(prefix="cudaresolve-", ignore_cleanup_errors=True) as folder:
        for name, text in (_FILES | {_BUILDER: _SOURCE.read_text("utf-8")}).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text, "utf-8")
        yield {"PYTHONPATH": folder}


def for_any_torch(metadata: Metadata) -> Metadata:
    """Take out what ties a build to the stand-in's version: it will be tied to the locked one."""
    requires = []
    for text in metadata.requires:
        if _DERIVED.search(text):
            requirement = Requirement(text)
            requirement.specifier = SpecifierSet()
            text = str(requirement)
        requires.append(text)
    public, _, label = metadata.version.partition("+")
    version = public if _DERIVED.search(label) else metadata.version
    return metadata._replace(version=version, requires=tuple(requires))
