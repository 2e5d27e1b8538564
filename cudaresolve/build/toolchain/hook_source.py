"""Leads packages that compile at run time to the toolkit that `cudaresolve install` fetched.

cudaresolve copies this file into a small wheel, beside a JSON file of the same name. It runs at
the start of every Python, and until one of the modules below is imported it only waits.
"""

import sys

MODULES = ()  # type: tuple[str, ...]


class Watcher:
    """A finder that finds nothing. It only watches the names that are imported."""

    def __init__(self) -> None:
        self.has_acted = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """These modules look for nvcc as they are imported, so the variables are set first."""
        if name in MODULES and not self.has_acted:
            self.has_acted = True
            set_variables()

    def invalidate_caches(self) -> None:
        """It keeps none."""


def set_variables() -> None:
    """A toolkit that the user names stands, unless it is the one that the install found unfit."""
    import json
    import os

    with open(os.path.splitext(__file__)[0] + ".json", encoding="utf-8") as file:
        settings = json.load(file)
    variables = settings["variables"]
    named = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if (named and named != settings["unfit"]) or not os.path.exists(variables["CUDACXX"]):
        return
    os.environ.update(variables)
    os.environ["PATH"] = os.pathsep.join([*settings["programs"], *os.get_exec_path()])
    # torch asks the GPU what to build for, and fails where there is none, as in an image's build.
    if not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg"))):
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", settings["archs"])


if MODULES:
    sys.meta_path.insert(0, Watcher())
