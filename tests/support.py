"""Real wheels made from the binaries in fixtures/, and a real index on loopback to serve them."""

import base64
import hashlib
import html
import io
import json
import os
import re
import threading
import zipfile
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).parent.parent
BINARIES = Path(__file__).parent / "fixtures" / "bin"
LINUX = "cp311-cp311-manylinux_2_28_x86_64"
HOST = ("--python-version", "3.11", "--platform", "linux-x86_64", "--glibc", "2.35")


def binary(name):
    return (BINARIES / name).read_bytes()


def make_wheel(name, version, files=None, *, requires=(), python=None, tag=None, stored=False):
    """Returns the wheel's file name, bytes and METADATA. A value in `files` that is a string
    names a fixture binary. A requirement for an extra says so in its marker."""
    files = {p: binary(v) if isinstance(v, str) else v for p, v in (files or {}).items()}
    tag = tag or (LINUX if files else "py3-none-any")
    stem = f"{name.replace('-', '_')}-{version}"
    extras = sorted({extra for r in requires for extra in re.findall(r"extra == .([\w-]+)", r)})
    fields = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Python: {python}"] * bool(python)
    fields += [f"Provides-Extra: {e}" for e in extras] + [f"Requires-Dist: {r}" for r in requires]
    metadata = ("\n".join(fields) + "\n").encode()
    info = f"{stem}.dist-info"
    files[f"{info}/METADATA"] = metadata
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    rows = [f"{path},sha256={_record_hash(data)},{len(data)}" for path, data in files.items()]
    files[f"{info}/RECORD"] = "\n".join([*rows, f"{info}/RECORD,,\n"]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in files.items():
            method = zipfile.ZIP_STORED if stored else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(path), data, method)
    return f"{stem}-{tag}.whl", buffer.getvalue(), metadata


def _record_hash(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        server = self.server.owner
        server.requests.append((self.path, dict(self.headers)))
        if any(hook(self) for hook in server.hooks):
            return None
        if (found := server.lookup(self.path, self.headers)) is None:
            return self.reply(server.missing_status)
        body, content_type = found
        span = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not (span and server.ranges):
            return self.reply(200, body, {"Content-Type": content_type})
        start = int(span[1]) if span[1] else max(len(body) - int(span[2]), 0)
        stop = min(int(span[2]) + 1, len(body)) if span[1] and span[2] else len(body)
        headers = {"Content-Range": f"bytes {start}-{stop - 1}/{len(body)}"}
        return self.reply(206, body[start:stop], headers)

    do_HEAD = do_GET


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""


class Server:
    """Serves `files`. Each of `hooks` sees a request first, and returns True if it answered."""

    def __init__(self):
        self.files = {}
        self.hooks = []
        self.requests = []
        self.ranges = True
        self.missing_status = 404
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def lookup(self, path, headers):
        kind = "text/html" if path.endswith(("/", ".html")) else "application/octet-stream"
        return (self.files[path], kind) if path in self.files else None

    def downloads(self):
        """The names of the wheels that were fetched whole."""
        whole = (path for path, headers in self.requests if "Range" not in headers)
        return [path.rpartition("/")[2] for path in whole if path.endswith(".whl")]

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Index(Server):
    """A simple index. Set `json`, `pep658` or `hashes` to False to take that feature away."""

    def __init__(self):
        super().__init__()
        self.url = f"{self.origin}/simple/"
        self.projects = {}
        self.json = self.pep658 = self.hashes = True

    def add(self, name, version, files=None, *, yanked=False, uploaded=None, **wheel):
        """Publish a wheel, as for `make_wheel`. Returns its entry on the project's page."""
        filename, data, metadata = make_wheel(name, version, files, **wheel)
        self.files[f"/files/{filename}.metadata"] = metadata
        entry = self.add_file(name, filename, data, yanked=yanked)
        entry.update({"requires-python": wheel.get("python"), "core-metadata": True})
        entry["upload-time"] = uploaded or entry["upload-time"]
        return entry

    def add_file(self, project, filename, data, **fields):
        self.files[f"/files/{filename}"] = data
        entry = {"filename": filename, "url": f"../../files/{filename}", "size": len(data)}
        entry |= {
            "hashes": {"sha256": sha256(data)},
            "upload-time": "2026-01-01T00:00:00Z",
            **fields,
        }
        self.projects.setdefault(project, []).append(entry)
        return entry

    def add_torch(self, version, cuda, *, kernels=None, symbols="new", requires=(), **wheel):
        """A small torch for CUDA 12 or 13, and the runtime wheel that it requires."""
        runtime = "nvidia-cuda-runtime" + "-cu12" * (cuda == 12)
        if runtime not in self.projects:
            folder = "cuda_runtime" if cuda == 12 else "cu13"
            library = {f"nvidia/{folder}/lib/libcudart.so.{cuda}": f"cudart{cuda}.so"}
            self.add(runtime, f"{cuda}.0", library, tag="py3-none-manylinux_2_17_x86_64")
        files = {
            "torch/__init__.py": b"",
            "torch/lib/libtorch_cuda.so": kernels or f"torch_cu{cuda}.so",
            "torch/lib/libtorch_cpu.so": f"torch_cpu_{symbols}.so",
        }
        return self.add("torch", version, files, requires=[runtime, *requires], **wheel)

    def lookup(self, path, headers):
        page = re.fullmatch(r"/simple/([^/]+)/", path)
        if not page or page[1] not in self.projects:
            return super().lookup(path.replace("%2B", "+"), headers)
        hidden = {} if self.pep658 else {"core-metadata": False}
        hidden |= {} if self.hashes else {"hashes": {}}
        entries = [entry | hidden for entry in self.projects[page[1]]]
        if self.json and "json" in headers.get("Accept", ""):
            body = {"meta": {"api-version": "1.1"}, "name": page[1], "files": entries}
            return json.dumps(body).encode(), "application/vnd.pypi.simple.v1+json"
        return "\n".join(["<!DOCTYPE html>", *map(_anchor, entries)]).encode(), "text/html"


def _anchor(entry):
    digest = "".join(f"#{kind}={value}" for kind, value in entry["hashes"].items())
    marks = ' data-yanked=""' * bool(entry.get("yanked"))
    marks += ' data-core-metadata="true"' * bool(entry.get("core-metadata"))
    if entry.get("requires-python"):
        marks += f' data-requires-python="{html.escape(entry["requires-python"])}"'
    return (
        f'<a href="{html.escape(entry["url"])}{digest}"{marks}>{html.escape(entry["filename"])}</a>'
    )


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def pins(self):
        return dict(re.findall(r"^([\w.-]+)==([^\s;\\]+)", self.out, re.MULTILINE))


def assert_snapshot(name, text):
    """Compare with snapshots/NAME.txt. UPDATE_SNAPSHOTS=1 rewrites the file."""
    path = Path(__file__).parent / "snapshots" / f"{name}.txt"
    text = re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1:PORT", text)
    text = re.sub(r"\b[0-9a-f]{64}\b", "HASH", text)
    text = re.sub(r"(?m)^# fingerprint: .*", "# fingerprint: DIGESTS", text)
    text = re.sub(r"\+h[0-9a-f]{8}\b", "+hHASH", text)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text, "utf-8")
    assert text == path.read_text("utf-8")
