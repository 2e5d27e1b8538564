"""Source archives, project folders and git repositories for tests."""

import base64
import io
import subprocess
import tarfile
from pathlib import Path

BACKEND = """
import os
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    {action}
    os.mkdir(os.path.join(folder, "x.dist-info"))
    with open(os.path.join(folder, "x.dist-info", "METADATA"), "w") as file:
        file.write({metadata!r})
    return "x.dist-info"
"""


def pkg_info(name, version, *requires, standard="2.2", more=()):
    fields = [f"Metadata-Version: {standard}", f"Name: {name}", f"Version: {version}", *more]
    return "\n".join([*fields, *(f"Requires-Dist: {r}" for r in requires), ""])


def static(name, version="1.0", *requires):
    table = f'[project]\nname = "{name}"\nversion = "{version}"\ndependencies = {list(requires)}\n'
    return {"pyproject.toml": table}


def dynamic(name, version="1.0", *requires, action="pass", tools=(), more=()):
    """A project whose own backend runs `action`, and then gives the metadata."""
    system = (
        f'[build-system]\nrequires = {list(tools)}\nbuild-backend = "b"\nbackend-path = ["."]\n'
    )
    metadata = pkg_info(name, version, *requires, more=more)
    return {"pyproject.toml": system, "b.py": BACKEND.format(action=action, metadata=metadata)}


def tarball(files, root="src/"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(root + name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def add_sdist(index, name, version, files):
    return index.add_file(name, f"{name}-{version}.tar.gz", tarball(files))


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    return Path(folder)


def git(folder, *words):
    settings = [
        "user.name=t",
        "user.email=t@example.com",
        "commit.gpgsign=false",
        "tag.gpgsign=false",
    ]
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *words]
    return subprocess.run(
        command, cwd=folder, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit(folder, files):
    write(folder, files)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "change")
    return git(folder, "rev-parse", "HEAD")


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def require_login(server, user, password):
    def hook(handler):
        if handler.headers.get("Authorization") == basic(user, password):
            return False
        handler.reply(401, headers={"WWW-Authenticate": 'Basic realm="x"'})
        return True

    server.hooks.insert(0, hook)


def cached_bytes(tmp_path):
    return b"".join(path.read_bytes() for path in (tmp_path / "cache").rglob("*") if path.is_file())
