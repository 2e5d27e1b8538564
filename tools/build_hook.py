"""Writes the public index's address into the package, as pypi-simple's constant gives it.

Importing that library takes half a second, so it is needed only while the package is built.
"""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from pypi_simple import PYPI_SIMPLE_ENDPOINT

MODULE = "cudaresolve/index/_public.py"


class PublicIndexHook(BuildHookInterface):
    def initialize(self, version, build_data):
        text = f'"""Written by tools/build_hook.py."""\n\nURL = "{PYPI_SIMPLE_ENDPOINT}"\n'
        Path(self.root, MODULE).write_text(text, "utf-8")
        build_data["artifacts"].append(MODULE)
