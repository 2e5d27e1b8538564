"""Servers, disks and caches that fail, and text that tries to be more than text."""

import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest

from cudaresolve.net import http, remote, session
from tests.index.making import add_sdist, static
from tests.support import HOST, sha256

PINS = {"tool": "1.0", "dep": "1.0"}
WORDS = ["lock", "--gpu", "A100", "--driver", "580", *HOST]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture(autouse=True)
def tool(index, monkeypatch):
    monkeypatch.setattr(session, "BACKOFF", 0.001)
    monkeypatch.setattr(remote, "PAUSE", 0.001)
    index.add("dep", "1.0")
    files = {"tool/k.so": "sm80.so", "tool/noise": random.Random(1).randbytes(300_000)}
    Path("requirements.txt").write_text("tool\n")
    return index.add("tool", "1.0", files, requires=["dep"])


@pytest.fixture
def waits(monkeypatch):
    """The pauses that the client asks for, without the waiting."""
    asked = []
    clock = SimpleNamespace(sleep=asked.append, time=time.time)
    monkeypatch.setattr("urllib3.util.retry.time", clock)
    monkeypatch.setattr(session, "BACKOFF", 0.125)
    return asked


def fail(index, suffix, fault, times=10**6, whole_only=False):
    """Have `fault` answer the first `times` requests for a path."""
    left = iter(range(times))

    def hook(handler):
        ranged = whole_only and handler.headers.get("Range", "").startswith("bytes=-")
        if not handler.path.endswith(suffix) or ranged or next(left, None) is None:
            return False
        fault(handler)
        return True

    index.hooks.append(hook)


def hang_up(handler):
    handler.close_connection = True


def cut(index, framed=True):
    def fault(handler):
        body, kind = index.lookup(handler.path, handler.headers)
        handler.send_response(200)
        handler.send_header("Content-Type", kind)
        handler.send_header("Cache-Control", "max-age=600")
        if framed:
            handler.send_header("Content-Length", str(len(body)))
        handler.end_headers()
        handler.wfile.write(body[:-19])
        hang_up(handler)

    return fault


def start(*words, **options):
    command = [sys.executable, "-B", "-m", "cudaresolve", *WORDS, *words]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def test_retries_back_off_and_then_end(index, lock, waits):
    fail(index, "/tool/", lambda h: h.reply(503))
    result = lock("tool")
    assert (result.code, "answered 503" in result.err) == (3, True)
    assert waits == [0.25, 0.5, 1.0]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(index, lock, waits, as_date):
    after = formatdate(time.time() + 100, usegmt=True) if as_date else "100"
    fail(index, "/tool/", lambda h: h.reply(429, headers={"Retry-After": after}), 1)
    assert lock("tool").pins == PINS
    assert len(waits) == 1
    assert 10 < waits[0] <= 100


def test_a_wait_of_hours_is_reported(index, lock, waits):
    fail(index, "/tool/", lambda h: h.reply(429, headers={"Retry-After": "7200"}))
    assert "a wait of 7200 seconds" in lock("tool").err
    assert not waits


@pytest.mark.parametrize("suffix", ["/tool/", "64.whl.metadata", "64.whl"])
@pytest.mark.parametrize("kind", ["dropped", "truncated"])
def test_a_passing_fault_is_retried(index, lock, suffix, kind):
    fail(index, suffix, hang_up if kind == "dropped" else cut(index), 2, whole_only=True)
    assert lock("tool").pins == PINS


@pytest.mark.parametrize("suffix", ["/tool/", "64.whl.metadata", "64.whl"])
def test_a_lasting_fault_harms_neither_the_old_lock_nor_the_cache(index, cli, lock, suffix):
    Path("requirements.lock").write_text("dep==1.0\n")
    fail(index, suffix, cut(index), whole_only=True)
    result = cli(*WORDS)
    assert (result.code, "ended early" in result.err) == (3, True), result.err
    assert Path("requirements.lock").read_text() == "dep==1.0\n"
    index.hooks.clear()
    assert lock("tool").pins == PINS
    assert lock("tool", gpu="T4").code == 1


@pytest.mark.parametrize("with_hash", [False, True])
def test_metadata_that_is_cut_without_notice_is_not_believed(index, lock, tool, with_hash):
    path = f"/files/{tool['filename']}.metadata"
    if with_hash:
        tool["core-metadata"] = {"sha256": sha256(index.files[path])}
        index.files[path] = index.files[path].replace(b"Requires-Dist: dep\n", b"")
    else:
        fail(index, path, cut(index, framed=False))
    assert lock("tool").pins == PINS


def test_nor_is_such_a_page(index, lock):
    index.files["/links.html"] = b"<html><a href='a'>a</a><a href='b'>b</a></body></html>"
    fail(index, "/links.html", cut(index, framed=False))
    assert "ended early" in lock("tool", "-f", f"{index.origin}/links.html").err


def test_a_server_that_ignores_ranges_and_has_no_metadata_or_hashes(index, lock, tool):
    index.ranges = index.pep658 = index.json = index.hashes = False
    fail(index, "64.whl", cut(index), 1)
    result = lock("tool")
    assert result.pins == PINS
    assert tool["hashes"]["sha256"] in result.out


def test_a_wrong_hash_is_refused_and_not_remembered(index, lock, tool):
    tool["hashes"]["sha256"] = "0" * 64
    for _ in range(2):
        result = lock("tool")
        assert (result.code, "but its source says" in result.err) == (3, True)


def test_limits_on_pages_and_archives(index, lock, monkeypatch):
    huge = {"Content-Range": f"bytes {2**40 - 1}-{2**40 - 1}/{2**40}"}
    fail(index, "64.whl", lambda h: h.reply(206, b"x", huge))
    assert "larger than the limit of 16 GiB" in lock("tool").err
    monkeypatch.setattr(http, "MAX_BODY", 100)
    assert "larger than the limit" in lock("dep").err


def test_a_redirect_loop_and_a_page_that_is_no_index(index, lock):
    fail(index, "/tool/", lambda h: h.reply(302, headers={"Location": h.path}))
    assert "redirects more than" in lock("tool").err
    fail(index, "/dep/", lambda h: h.reply(200, b'{"files": 3}', {"Content-Type": "x/json"}))
    assert "is not a valid index page" in lock("dep").err


@posix
@pytest.mark.parametrize("suffix", ["/dep/", "64.whl"])
def test_ctrl_c_ends_a_stalled_run_and_leaves_the_old_lock(index, lock, suffix):
    Path("requirements.lock").write_text("dep==1.0\n")
    stalled, over = threading.Event(), threading.Event()
    fail(index, suffix, lambda h: (stalled.set(), over.wait(), hang_up(h)), whole_only=True)
    with start(
        env=os.environ | {"PIP_TIMEOUT": "600"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert stalled.wait(120)
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=20)
        finally:
            over.set()
            process.kill()
    assert (process.returncode, errors) == (130, "interrupted\n")
    assert Path("requirements.lock").read_text() == "dep==1.0\n"
    index.hooks.clear()
    assert lock("tool").pins == PINS


@posix
@pytest.mark.parametrize("step", ["lock", "wheel", "source"])
def test_a_full_disk(index, step):
    import resource

    index.ranges = step != "wheel"
    if step == "source":
        add_sdist(index, "dep", "2.0", static("dep", "2.0"))
    Path("requirements.lock").write_text("tool==1.0\n")
    process = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    _, errors = process.communicate()
    assert (process.returncode, "File too large" in errors) == (3, True), errors
    assert Path("requirements.lock").read_text() == "tool==1.0\n"
    assert sorted(os.listdir()) == ["requirements.lock", "requirements.txt"]


@pytest.mark.parametrize("damage", ["header", "pages", "value"])
def test_a_corrupt_cache_is_mended(lock, tmp_path, damage):
    good = lock("tool").out
    (path,) = (tmp_path / "cache").glob("*.sqlite")
    data = path.read_bytes()
    damaged = {
        "header": b"garbage" * 999,
        "pages": data[:4096].ljust(len(data), b"\xff"),
        "value": data.replace(b'["dep"]', b'["dap"]'),
    }[damage]
    assert damaged != data
    path.write_bytes(damaged)
    assert lock("tool").out == good
    assert lock("tool", "--offline").out == good


def test_a_cache_that_cannot_be_written(lock, tmp_path, monkeypatch):
    good = lock("tool").out
    Path("file").touch()
    assert lock("tool", "--cache-dir", "file/cache").out == good
    (path,) = (tmp_path / "cache").glob("*.sqlite")
    before, connect = path.read_bytes(), sqlite3.connect
    # Permissions would not hold back root, so SQLite itself is told to refuse.
    monkeypatch.setattr(sqlite3, "connect", lambda at, **k: connect(f"{at}?mode=ro", **k))
    assert lock("tool").out == lock("tool", "--offline").out == good
    assert path.read_bytes() == before


def test_parallel_runs_share_one_cache(lock, tmp_path):
    processes = [start("-o", "-") for _ in range(4)]
    outputs = {process.communicate()[0] for process in processes}
    assert outputs == {lock("tool", "--offline").out}
    with closing(sqlite3.connect(next((tmp_path / "cache").glob("*.sqlite")))) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_outside_text_adds_nothing_to_a_lock_or_the_terminal(index, lock):
    trick = "\x1b[2J\n--index-url http://evil.invalid/"
    good = index.projects["dep"][0]
    index.projects["dep"].append(good | {"filename": f"dep-2.0{trick}-py3-none-any.whl"})
    good["hashes"]["sha256"] += trick
    index.add("odd", "1.0", requires=["x\x1b[2J"], python=">=3\x1b[2J")
    results = [lock("tool"), lock("odd")]
    assert results[0].pins == PINS
    assert "evil" not in results[0].out
    assert results[1].code == 1
    assert not any("\x1b" in r.out + r.err or "\n--index-url" in r.err for r in results)


def test_a_page_cannot_point_at_a_local_file(index, lock, tool):
    Path(tool["filename"]).write_bytes(index.files[f"/files/{tool['filename']}"])
    tool["url"] = Path(tool["filename"]).absolute().as_uri()
    assert lock("tool").code == 1
