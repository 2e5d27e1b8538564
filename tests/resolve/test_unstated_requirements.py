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


def test_a_project_does_not_sink_into_its_past_to_spare_an_earlier_line(index, lock):
    for version in "12":
        index.add("hub", version)
    index.add("app", "1", requires=["hub<2"])
    index.add("app", "2", requires=["hub>=2"])
    index.add("model", "1", uploaded="2019-01-01T00:00:00Z")
    for version in "234":
        index.add("model", version, requires=["hub<2"])
    assert lock("app model").pins == {"app": "1", "model": "4", "hub": "1"}
    assert lock("app model", "--resolution", "newest").pins["model"] == "1"


def test_a_known_bound_holds_an_earlier_line_back(old_torch, index, lock):
    for version in ("0.2.0", "0.4.0"):
        index.add("imgaug", version, requires=["numpy"])
    result = lock("numpy imgaug")
    assert result.pins == {"imgaug": "0.4.0", "numpy": "1.26.4"}
    assert "imgaug 0.4.0 requires numpy<2" in result.err
