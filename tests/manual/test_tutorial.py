"""Every command of the tutorial runs, and prints what the tutorial shows."""

from tests.installing import on_linux, publish
from tests.manual.transcripts import PYTHON, follow
from tests.support import ROOT


@on_linux
def test_the_tutorial_can_be_followed(machine):
    files = {"transformers/modeling_utils.py": b""}
    code = "def is_torch_available(): return True\n"
    publish(machine, "transformers", "4.37.2", code + "class AdamW: ...", "2024-01-29", more=files)
    publish(machine, "transformers", "4.50.0", code, "2025-03-21", more=files)
    publish(machine, "numpy", "1.26.3", "def ones(size): ...", "2024-01-02")
    machine.add("pyyaml", "6.0.1", {"yaml/__init__.py": b""}, tag="py3-none-any")
    # The project's own Python would be 3.11, which the test's machine may lack.
    before = f"export TEST_GPU='RTX 5090,12,0,580.65.06,13000'; echo {PYTHON} > .python-version"
    text = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    follow(text.replace("3.11", PYTHON), before)
