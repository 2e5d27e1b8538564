"""What cannot be honoured is said."""

from pathlib import Path

import pytest


def html_page(index, dates):
    index.json = False
    anchors = []
    for version, date in dates.items():
        name = index.add("tool", version)["filename"]
        mark = f' data-upload-time="{date}"' if date else ""
        anchors.append(f'<a href="/files/{name}"{mark}>{name}</a>')
    del index.projects["tool"]
    index.files["/simple/tool/"] = "\n".join(anchors).encode()


def test_exclude_newer_reads_the_dates_of_an_html_page(index, lock):
    html_page(index, {"1.0": "2024-05-01T10:00:00Z", "2.0": "2026-03-23T10:00:00.123456Z"})
    result = lock("tool", "--exclude-newer", "2025-01-01")
    assert result.pins == {"tool": "1.0"}
    assert "date" not in result.err


def test_a_file_with_no_date_is_pointed_out(index, lock):
    html_page(index, {"1.0": None})
    result = lock("tool", "--exclude-newer", "2025-01-01")
    assert result.pins == {"tool": "1.0"}
    assert any("tool" in line and "date" in line for line in result.err.splitlines()), result.err


@pytest.mark.parametrize("requires", [[], ['dep; extra == "cuda"']])
def test_a_mistyped_extra_gets_a_warning(index, lock, requires):
    index.add("tool", "1.0", requires=requires)
    result = lock("tool[cdua]")
    assert result.pins == {"tool": "1.0"}
    assert any("extra" in line and "cdua" in line for line in result.err.splitlines()), result.err


@pytest.mark.parametrize(
    "marker",
    ['platform_release >= "5.0"', '"generic" in platform_release', 'platform_version != ""'],
)
def test_a_marker_on_the_kernel_keeps_its_line_and_says_so(index, lock, marker):
    index.add("tool", "1.0")
    result = lock([f"tool ; {marker}"])
    assert result.pins == {"tool": "1.0"}
    assert "a target does not state its system's release" in result.err


@pytest.mark.parametrize("text", ["", "format = 1\n", "gpus = []\n", 'gpus = "T4"\nglibc = ""\n'])
def test_an_empty_profile_or_value_is_not_filled_in_from_this_machine(cli, text):
    Path("target.toml").write_text(text)
    result = cli("detect", "--target", "target.toml")
    assert (result.code, "target.toml" in result.err, "is empty" in result.err) == (2, True, True)
