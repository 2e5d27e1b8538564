"""A loopback stand-in for the default index that delays every answer.

It asks the real index once for each distinct request, and replays the answer from then on.
"""

from __future__ import annotations

import re
import sys
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from cudaresolve.index.pip_config import read_pip_config
from cudaresolve.index.settings import IndexOptions

_KEPT = ("Content-Type", "Content-Length", "Content-Range")
_POOL = urllib3.PoolManager(maxsize=32)
_options: IndexOptions = read_pip_config().options()
UPSTREAM = _options.indexes[0].rstrip("/")


@cache
def _answer(
    method: str, path: str, accept: str | None, span: str | None
) -> tuple[int, dict[str, str], bytes]:
    is_page = path.startswith("/simple/")
    url = UPSTREAM + path.removeprefix("/simple") if is_page else f"https:/{path}"
    asked = {"Accept": accept, "Range": span, "Accept-Encoding": "identity"}
    headers = {name: value for name, value in asked.items() if value}
    response = _POOL.request(method, url, headers=headers, timeout=60)
    kept = {name: response.headers[name] for name in _KEPT if name in response.headers}
    body = re.sub(rb'"https:/(/[^"]+)"', rb'"\1"', response.data) if is_page else response.data
    if method == "GET":
        kept["Content-Length"] = str(len(body))
    return response.status, {"Accept-Ranges": "bytes", **kept}, body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        asked = self.command, self.path, self.headers["Accept"], self.headers["Range"]
        status, headers, body = _answer(*asked)
        time.sleep(float(sys.argv[1]))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *args: object) -> None:
        """A client may hang up at any time."""


if __name__ == "__main__":
    server = _Server(("127.0.0.1", 0), _Handler)
    print(f"http://127.0.0.1:{server.server_port}/simple/", flush=True)
    server.serve_forever()
