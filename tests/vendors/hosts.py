"""Every vendor source on one loopback server, each under its name and with its own quirks."""

import json
import re
from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlsplit

from tests.support import Server, make_wheel, sha256

WINDOWS = "cp311-cp311-win_amd64"
RUNTIME = {12: "nvidia-cuda-runtime-cu12", 13: "nvidia-cuda-runtime"}
KERNELS = {"cu126": "torch_cu12_pascal.so", "cu118": "torch_cu12_pascal.so"}
_ON_R2 = ("torch", "torchvision", "torchaudio", "triton")
_BUCKETS = ("/pytorch/", "/pyg/", "/vllm/")


class Wheel(NamedTuple):
    project: str
    path: str
    sha256: str | None
    metadata_sha256: str | None

    @property
    def filename(self):
        return unquote(self.path.rpartition("/")[2])

    @property
    def fragment(self):
        return f"#sha256={self.sha256}" if self.sha256 else ""


def kernels(variant):
    return KERNELS.get(variant, f"torch_cu{variant[2:4]}.so")


class Hosts(Server):
    """Set `mixed_pages` to False for a PyTorch mirror that has only its variants' folders."""

    def __init__(self):
        super().__init__()
        self.wheels = []
        self.mixed_pages = True
        self.hooks.append(self._refuse)

    def add(self, folder, name, version, files=None, *, hashed=True, pep658=False, **wheel):
        filename, data, metadata = make_wheel(name, version, files, **wheel)
        path = f"/{folder}/{quote(filename)}"
        self.files[path] = data
        if pep658:
            self.files[f"{path}.metadata"] = metadata
        digests = (sha256(data) if hashed else None, sha256(metadata) if pep658 else None)
        self.wheels.append(Wheel(name, path, *digests))
        return self.wheels[-1]

    def add_torch(self, version, variant, *, requires=None, symbols="new", **wheel):
        files = {
            "torch/__init__.py": b"",
            "torch/lib/libtorch_cuda.so": kernels(variant),
            "torch/lib/libtorch_cpu.so": f"torch_cpu_{symbols}.so",
        }
        if requires is None:
            runtime = RUNTIME.get(int(variant[2:4]), RUNTIME[12])
            requires = [f'{runtime}; platform_system == "Linux"']
        wheel |= {"requires": requires, "pep658": True}
        return self.add(f"pytorch/{variant}", "torch", f"{version}+{variant}", files, **wheel)

    def add_torchvision(self, version, variant, torch, **wheel):
        files = {"torchvision/lib/_C.so": kernels(variant)}
        wheel |= {"requires": [f"torch=={torch}"], "pep658": True}
        return self.add(f"pytorch/{variant}", "torchvision", f"{version}+{variant}", files, **wheel)

    def paths(self, prefix="/"):
        return [path for path, _ in self.requests if path.startswith(prefix)]

    def _refuse(self, handler):
        """Buckets answer 403 for what they lack, for a literal plus, and to urllib."""
        path = handler.path
        if not path.startswith(_BUCKETS):
            return False
        by_urllib = "urllib" in handler.headers.get("User-Agent", "")
        if refused := by_urllib or "+" in path or not self.lookup(path, handler.headers):
            handler.reply(403, b"<Error><Code>AccessDenied</Code></Error>")
        return refused

    def lookup(self, path, headers):
        if found := super().lookup(path, headers):
            return found
        source, _, rest = path[1:].partition("/")
        mine = [wheel for wheel in self.wheels if wheel.path.startswith(f"/{source}/")]
        if rest.startswith("releases?"):
            return self._releases(mine, parse_qs(urlsplit(path).query))
        if source == "pytorch":
            return _html(self._pytorch(mine, rest))
        if source == "pyg":
            return _html(self._pyg(mine, rest))
        folder, project = re.fullmatch(r"(.*?)/([^/]*)/?", path).groups()
        here = [w for w in mine if (w.path.rpartition("/")[0], w.project) == (folder, project)]
        if source == "astral" and here:
            return self._json(here)
        return _html([f'<a href="../{quote(w.filename)}{w.fragment}">w</a>' for w in here])

    def _pytorch(self, wheels, rest):
        def anchor(wheel):
            href = wheel.path
            if wheel.project in _ON_R2:
                href = href.replace("/pytorch", "https://download-r2.pytorch.org/whl", 1)
            marks = "".join(
                f' data-{key}-metadata="sha256={wheel.metadata_sha256}"'
                for key in ("dist-info", "core")
                if wheel.metadata_sha256
            )
            marks += ' data-upload-time="2026-03-23T10:00:00Z"'
            return f'<a href="{href}{wheel.fragment}"{marks}>{wheel.filename}</a><br/>'

        folders = {wheel: wheel.path.split("/", 2)[2].rpartition("/")[0] for wheel in wheels}
        if not rest:
            return [f'<a href="{name}/">{name}</a>' for name in sorted({*folders.values()} - {""})]
        if rest == "torch_stable.html":
            return [f'<a href="{w.path.split("/", 2)[2]}">{w.filename}</a>' for w in wheels]
        page = re.fullmatch(r"(?:(.+)/)?([^/]+)/", rest)
        if not page or not (page[1] or self.mixed_pages):
            return []
        return [
            anchor(wheel)
            for wheel, folder in folders.items()
            if wheel.project == page[2]
            and (folder in (page[1], "") or not (page[1] or "/" in folder))
        ]

    def _pyg(self, wheels, rest):
        pages = {wheel: f"{wheel.path.split('/')[2]}.html" for wheel in wheels}
        if rest == "index.html":
            return [f'<a href="{page}">page</a>' for page in sorted(set(pages.values()))]
        return [f'<a href="{w.path.split("/", 2)[2]}">w</a>' for w in wheels if pages[w] == rest]

    def _json(self, wheels):
        files = [
            {
                "filename": wheel.filename,
                "url": self.origin + wheel.path,
                "hashes": {"sha256": wheel.sha256},
                "size": len(self.files[wheel.path]),
            }
            for wheel in wheels
        ]
        return json.dumps({"files": files}).encode(), "application/vnd.pypi.simple.v1+json"

    def _releases(self, wheels, query):
        """One release for each asset, the newest first."""
        assets = [
            {
                "name": wheel.filename,
                "browser_download_url": self.origin + wheel.path,
                "size": len(self.files[wheel.path]),
                "digest": wheel.sha256 and f"sha256:{wheel.sha256}",
                "updated_at": "2026-01-01T00:00:00Z",
            }
            for wheel in reversed(wheels)
        ]
        size, page = int(query["per_page"][0]), int(query["page"][0])
        releases = [{"tag_name": "v0", "draft": False, "assets": [asset]} for asset in assets]
        return json.dumps(releases[(page - 1) * size : page * size]).encode(), "application/json"


def _html(anchors):
    page = "\n".join(["<!DOCTYPE html><html><body>", *anchors, "</body></html>"])
    return (page.encode(), "text/html") if anchors else None


def pins(result):
    """Each pin of a lock: its version, and the URL if it is locked by one."""
    assert result.code == 0, result.err
    by_url = re.findall(r"^([\w.-]+)\S* @ (\S+)", result.out, re.MULTILINE)
    versions = {name: unquote(url).rpartition("/")[2].split("-")[1] for name, url in by_url}
    return result.pins | versions
