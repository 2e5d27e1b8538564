"""What stands between a user and an index, on loopback: TLS, proxies and a real devpi."""

import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests


def with_tls(index, name):
    """Put an index behind a certificate of its own. Returns the file that vouches for it."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    authority, key, own = (Path(f"{name}-{part}.pem").absolute() for part in ("ca", "key", "own"))
    start = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    for options in (
        f"-subj /CN={name} -addext keyUsage=keyCertSign -keyout {key} -out {authority}",
        f"-subj /CN=server -CA {authority} -CAkey {key} -keyout {own} -out {own}"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{start} {options}".split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own)
    accept = index._server.socket.accept

    def get_request():
        connection, address = accept()
        return context.wrap_socket(connection, True, do_handshake_on_connect=False), address

    index._server.get_request = get_request
    index.url = index.url.replace("http:", "https:")
    return str(authority)


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class _Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        is_socks = self.connection.recv(1, socket.MSG_PEEK) == b"\x05"
        port = self.socks() if is_socks else self.connect()
        self.server.owner.ports.append(port)
        # Whatever host is asked for, the tunnel leads to loopback.
        with socket.create_connection(("127.0.0.1", port)) as far:
            other = {far: self.connection, self.connection: far}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)

    def socks(self):
        read = self.rfile.read
        read(read(2)[1])
        self.wfile.write(b"\x05\x00")
        read(4 if read(4)[3] == 1 else read(1)[0])
        port = int.from_bytes(read(2), "big")
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return port

    def connect(self):
        port = int(self.rfile.readline().split()[1].rpartition(b":")[2])
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return port


class Proxy:
    """Speaks SOCKS 5 and HTTP's CONNECT. `ports` are those that it was asked to reach."""

    def __init__(self):
        self.ports = []
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Tunnel)
        self._server.daemon_threads = True
        self._server.handle_error = lambda *given: None
        self._server.owner = self
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def devpi(folder, wheels):
    """A real devpi-server with no mirror of the public index. Yields its index's short URL."""
    if not (program := shutil.which("devpi-server")):
        pytest.skip("needs devpi-server on PATH")
    initialise = Path(program).resolve().with_name("devpi-init")
    place, port = ["--serverdir", str(folder)], unused_port()
    options = ["--no-root-pypi", "--root-passwd", "word"]
    subprocess.run([initialise, *place, *options], check=True, capture_output=True)
    command = [program, *place, "--host", "127.0.0.1", "--port", str(port), "--offline-mode"]
    root, session = f"http://127.0.0.1:{port}", requests.Session()
    session.trust_env = False
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            _wait_for(port, server)
            session.auth = ("root", "word")
            session.put(f"{root}/root/cu126", json={"bases": []}).raise_for_status()
            for filename, data, _ in wheels:
                name, version = filename.split("-")[:2]
                fields = {":action": "file_upload", "name": name, "version": version}
                files = {"content": (filename, data)}
                session.post(f"{root}/root/cu126/", data=fields, files=files).raise_for_status()
            yield f"{root}/root/cu126"
        finally:
            server.kill()


def _wait_for(port, server):
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise AssertionError("devpi-server did not start")
