"""Every command of the guides runs, and prints what the guide shows."""

from pathlib import Path

import pytest

from tests.conda.channel import Channels
from tests.installing import on_linux, publish
from tests.manual.transcripts import follow, sections
from tests.support import ROOT

pytestmark = on_linux
GUIDES = sections((ROOT / "docs" / "guides.md").read_text("utf-8"))
L4 = "export TEST_GPU=L4,8,9,550.54.14,12040"

# What each guide takes for granted. Any other starts on a machine with no GPU.
BEFORE = {
    "A broken environment": L4,
    "A uv team": 'export UV_DEFAULT_INDEX="$PIP_INDEX_URL"',
    "A notebook": f"""{L4}
        uv venv -q hosted && PATH="$PWD/hosted/bin:$PATH"
        uv pip install -q --default-index "$PIP_INDEX_URL" torch==2.8.0""",
    "conda": L4,
}


@pytest.mark.parametrize("title", GUIDES)
def test_a_guide_can_be_followed(title, machine, serve, monkeypatch):
    publish(machine, "peft", "0.18.0", "import torch", "2026-06-01", requires=["torch"])
    channel = serve(Channels)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", channel.origin)
    channel.add("cuda-version", "12.0", constrains=["__cuda >=12"])
    channel.add("python", "3.11.9")
    channel.add_torch("2.8.0", 12)
    Path("requirements.txt").write_text("torch\n")
    follow(GUIDES[title], BEFORE.get(title, ""))
