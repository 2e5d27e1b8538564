import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cudaresolve import data
from cudaresolve.audit.logs.failures import plain
from tests.support import ROOT

LOGS = Path(__file__).parent / "logs"
FAILURES = data.table("log-patterns")["failure"]
SAMPLES = [
    line.split(" ", 1) for line in (LOGS / "samples.txt").read_text("utf-8").splitlines() if line
]
THREADS = [line.split(" ", 2) for line in (LOGS / "threads.txt").read_text("utf-8").splitlines()]


@pytest.fixture
def explain(cli):
    def run(text, *flags):
        Path("pasted.log").write_bytes(text if isinstance(text, bytes) else text.encode())
        result = cli("doctor", "--log", "pasted.log", "--json", *flags)
        report = json.loads(result.out)
        report["kinds"] = [failure["kind"] for failure in report["failures"]]
        report["suspected"] = [suspect["text"] for suspect in report["suspects"]]
        return report | {"code": result.code}

    return run


@pytest.mark.parametrize(("kind", "text"), SAMPLES)
def test_each_sample_shows_its_own_kind_alone(explain, kind, text):
    report = explain(text.replace("\\n", "\n"))
    assert (report["kinds"], report["code"]) == (([], 3) if kind == "-" else ([kind], 1))


@pytest.mark.parametrize("row", FAILURES, ids=lambda row: row["kind"])
def test_every_pattern_has_a_source_a_sample_and_a_place_in_the_manual(row):
    texts = [plain(text.replace("\\n", "\n")) for kind, text in SAMPLES if kind == row["kind"]]
    assert [p for p in row["patterns"] if not any(re.search(p, text) for text in texts)] == []
    assert row["source"]
    assert f"`{row['kind']}`" in (ROOT / "docs" / "logs.md").read_text("utf-8")


@pytest.mark.parametrize(("thread", "kind", "text"), THREADS, ids=[row[0] for row in THREADS])
def test_errors_from_public_threads(explain, thread, kind, text):
    assert explain(text.replace("\\n", "\n"))["kinds"] == ([] if kind == "-" else [kind])


def test_every_repeat_is_bounded_so_that_a_search_takes_linear_time():
    for pattern in (pattern for row in FAILURES for pattern in row["patterns"]):
        operators = re.sub(r"\[[^\]]*\]", "", re.sub(r"\\.", "x", pattern))
        assert not re.search(r"[*+]|,\}", operators), pattern


def test_a_kind_gives_way_only_to_earlier_kinds():
    earlier = set()
    for row in FAILURES:
        assert row["kind"] not in earlier
        assert set(row.get("unless", ())) <= earlier, row["kind"]
        earlier.add(row["kind"])


def test_report_a_names_the_wheel(explain):
    report = explain((LOGS / "report-a.txt").read_text())
    assert report["kinds"] == ["no-kernels"]
    assert report["suspected"] == ["xformers 0.0.13 has no kernels for V100 (sm_70)"]
    assert report["facts"] == {
        "gpus": ["V100 (sm_70)"],
        "driver": "510.47.03",
        "python-version": "3.8",
        "platform": "linux-x86_64",
        "gcc": "9.4",
        "torch-cuda": "11.3",
        "packages": ["torch==1.12.0+cu113", "xformers==0.0.13"],
    }


def test_report_b_gives_both_causes_until_the_log_settles_it(explain):
    text = (LOGS / "report-b.txt").read_text()
    (failure,) = explain(text)["failures"]
    assert "another torch" in failure["cause"] and "without kernels" in failure["cause"]
    warning = "WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions.\n"
    report = explain(warning + text + "torch     2.16.0\nxformers  0.0.35\n")
    assert report["kinds"] == ["torch-mismatch"]
    assert report["suspected"] == [
        "xformers 0.0.35 is built for CUDA 12, but torch 2.16.0 for CUDA 13"
    ]


def test_report_c_leads_to_the_toolchain_check(cli):
    result = cli("doctor", "--log", LOGS / "report-c.txt")
    assert result.code == 1
    assert "(mixed-toolkit)\n  line 6: " in result.out
    assert "does not prove it" in result.out
    assert "cuda-cudart-dev 12.1, cuda-nvcc 12.3" in result.out
    assert "`cudaresolve toolchain --gpu T4 --driver 545.23.08`" in result.out


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        (
            "| NVIDIA-SMI 525.105.17   Driver Version: 525.105.17   CUDA Version: 12.0 |\n"
            "|   0  NVIDIA A100-SXM...  Off  | 00000000:AF:00.0 Off |\n"
            "|   1  NVIDIA GeForce RTX 3090 ...    On  | 00000000:B0:00.0 Off |",
            {"gpus": ["A100 (sm_80)", "RTX 3090 (sm_86)"], "driver": "525.105.17"},
        ),
        (
            "GPU models and configuration : GPU 0: NVIDIA H100 PCIe\r\n"
            "Nvidia driver version        : 550.144.03\r\n"
            "Python platform              : Windows-10-10.0.22631-SP0\r\n",
            {"gpus": ["H100 PCIe (sm_90)"], "driver": "550.144.03", "platform": "windows-x86_64"},
        ),
        ("Found GPU0 Next Thing which is of compute capability (CC) 7.0.", {"gpus": ["sm_70"]}),
        (
            "GPU 0: Voodoo Banshee\nNvidia driver version: 340.1",
            {"unknown-gpus": ["Voodoo Banshee"]},
        ),
    ],
)
def test_facts(explain, text, facts):
    assert explain(text)["facts"] == facts


@pytest.mark.parametrize(
    ("version", "built", "machine", "suspect"),
    [
        ("2.5.1+cu124", "12.4", "GPU 0: RTX 5090", "has no kernels for RTX 5090"),
        ("2.5.1+cu121", "12.1", "GPU 0: RTX 5090", "has no machine code for RTX 5090"),
        ("2.16.0", "13.2", "GPU 0: L4\nDriver Version: 550.54", "needs driver 580"),
        ("2.5.1", "None", "GPU 0: L4", "is a CPU build"),
        ("2.5.1+cu124", "12.4", "GPU 0: L4\nDriver Version: 550.54.14", None),
        # Another index's build is not blamed for what the default index's wheel lacks.
        ("2.8.0+cu126", "12.6", "GPU 0: GTX 1080", None),
        ("2.8.0", "12.6", "GPU 0: GTX 1080", None),
    ],
)
def test_versions_alone(explain, version, built, machine, suspect):
    report = explain(f"PyTorch version: {version}\nCUDA used to build PyTorch: {built}\n{machine}")
    assert [suspect in text for text in report["suspected"]] == [True] * bool(suspect)
    assert report["code"] == (1 if suspect else 3)


def test_flags_correct_the_log_and_settings_only_fill_its_gaps(explain, monkeypatch):
    monkeypatch.setenv("CUDARESOLVE_GPU", "H100")
    text = (LOGS / "report-a.txt").read_text()
    assert explain(text)["facts"]["gpus"] == ["V100 (sm_70)"]
    assert explain(text, "--gpu", "T4")["suspected"] == []
    assert explain("no kernel image is available")["facts"] == {"gpus": ["H100 (sm_90)"]}


def test_it_says_when_it_does_not_know(cli):
    Path("a.log").write_text("KeyError: 'weight'\n")
    result = cli("doctor", "--log", "a.log")
    assert (result.code, "no error that cudaresolve knows" in result.out) == (3, True)


def test_outside_text_stays_text(cli):
    line = b"x" * 9000 + b"\xff\x1b]0;title\x07 \x1b[31mno kernel image\x1b[0m is available"
    Path("a.log").write_bytes(b"GPU 0: T4; rm $(x)\n" + line + b"y" * 9000)
    result = cli("doctor", "--log", "a.log")
    assert "line 2: ..." in result.out and "--gpu T4`" in result.out
    assert "\x1b" not in result.out and "$(" not in result.out and len(result.out) < 1000


def test_standard_input():
    command = [sys.executable, "-m", "cudaresolve", "doctor", "--log", "-"]
    done = subprocess.run(command, input=b"CUDA out of memory", capture_output=True)
    assert (done.returncode, b"(not-the-install)" in done.stdout) == (1, True)


@pytest.mark.parametrize("name", ["absent.log", "empty.log", "."])
def test_bad_files(cli, name):
    Path("empty.log").touch()
    result = cli("doctor", "--log", name)
    assert (result.code, name in result.err) == (2, True)
