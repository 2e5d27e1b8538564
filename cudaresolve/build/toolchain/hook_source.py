"""Leads packages that compile at run time to the tools that `cudaresolve install` fetched.

cudaresolve copies this file into a small wheel, beside a JSON file of the same name.
"""

import sys

from cudaresolve.build.watcher_source import Watcher

MODULES = ()  # type: tuple[str, ...]


class Guide(Watcher):
    """These modules look for their compilers as they are imported, so the variables come first."""

    def act(self) -> None:
        """A toolkit that the user names stands, unless the install found that very one unfit."""
        import json
        import os
        import shutil

        with open(os.path.splitext(__file__)[0] + ".json", encoding="utf-8") as file:
            settings = json.load(file)
        variables = settings["variables"]
        named = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
        is_wanted = not named or named == settings["unfit"]
        if is_wanted and os.path.exists(variables.get("CUDACXX", "")):
            os.environ.update(variables)
            put_first("PATH", settings["programs"])
            put_first("LIBRARY_PATH", settings["stubs"])
            # torch asks the GPU what to build for, and fails where there is none.
            if not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg"))):
                os.environ.setdefault("TORCH_CUDA_ARCH_LIST", settings["archs"])
        elif os.path.exists(variables.get("CC", "")) and not shutil.which("gcc"):
            os.environ.setdefault("CC", variables["CC"])
            os.environ.setdefault("CXX", variables["CXX"])


def put_first(variable: str, folders: "list[str]") -> None:
    """Add folders at the start of a search path."""
    import os

    rest = os.environ.get(variable, os.defpath if variable == "PATH" else "")
    os.environ[variable] = os.pathsep.join(filter(None, [*folders, rest]))


if MODULES:
    sys.meta_path.insert(0, Guide(MODULES))
