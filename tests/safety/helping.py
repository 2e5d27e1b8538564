"""What the tests of safety share."""

import marshal
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import lz4.block

from tests.support import HOST, ROOT

A100 = ("--gpu", "A100", "--driver", "580", *HOST)
T4 = ("--gpu", "T4", "--driver", "580", *HOST)
PROJECT = '[project]\nname = "mine"\nversion = "1"\ndependencies = []\n'
ENVIRONMENT = "dependencies:\n  - python\n"


def add_broken_pin(index, requires=()):
    """kerns 2.0 does not run on a T4, and kerns 1.0 does."""
    index.add_torch("2.8.0", 12)
    index.add("kerns", "1.0", {"kerns/_C.so": "torch_cu12_pascal.so"}, requires=requires)
    index.add("kerns", "2.0", {"kerns/_C.so": "sm80.so"})
    Path("a.txt").write_text("kerns==2.0\n")


def program(*words, env=None, before="", **options):
    """Run the console script in a process of its own, after the code in `before`."""
    variables = os.environ | {"PYTHONPATH": str(ROOT), "CUDARESOLVE_DEBUG": ""} | (env or {})
    code = f"{before}\nfrom cudaresolve.cli import program\nprogram()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [sys.executable, "-c", code, *words]
    return subprocess.run(command, env=variables, text=True, errors="replace", **options)


def kept_text(tmp_path):
    """All that the cache and the working folder hold, with the cache's pages unpacked."""
    paths = [p for name in ("cache", "work") for p in (tmp_path / name).rglob("*") if p.is_file()]
    parts = [path.read_bytes() for path in paths]
    for path in (path for path in paths if path.suffix == ".sqlite"):
        with closing(sqlite3.connect(path)) as db:
            pages = db.execute("SELECT value FROM entry WHERE kind = 'page'").fetchall()
        blocks = {run[1] for (page,) in pages for run in marshal.loads(page)[1]}
        parts += map(lz4.block.decompress, blocks)
    return b"\n".join(parts).decode(errors="replace")
