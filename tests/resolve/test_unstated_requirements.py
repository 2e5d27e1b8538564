"""Requirements that a curated rule adds to a package's own."""

from pathlib import Path

import pytest


@pytest.fixture
def old_torch(index):
    index.add_torch("2.2.2", 12)
    index.add("numpy", "1.26.4")
    index.add("numpy", "2.2.6")


def test_a_rule_limits_what_the_metadata_leaves_open(old_torch, lock):
    assert lock("torch numpy").pins["numpy"] == "1.26.4"
    assert "numpy<2" in lock("torch numpy>=2").err


def test_an_override_lifts_it(old_torch, lock):
    Path("overrides.txt").write_text("numpy>=2\n")
    assert lock("torch numpy", "--override", "overrides.txt").pins["numpy"] == "2.2.6"
