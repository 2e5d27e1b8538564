"""Whose certificates are believed: the system's, certifi's and the user's own, all together."""

from __future__ import annotations

import os
import ssl
from enum import Enum
from pathlib import Path

import certifi

from cudaresolve.errors import InputError
from cudaresolve.net.settings import NetworkSettings


class Trust(Enum):
    """What may vouch for a server."""

    FILES = "the authorities that are in files"
    SYSTEM = "those, and the operating system's own store"
    """truststore makes one handshake at a time, and on Linux loads the store again for each.

    That adds half to a cold lock, so it is asked only of a server that the files do not vouch for.
    """
    NOTHING = "the user has said that the server needs no certificate"


def context_for(trust: Trust, settings: NetworkSettings) -> ssl.SSLContext:
    """A context that any number of connections can share."""
    context: ssl.SSLContext
    if trust is Trust.SYSTEM:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if trust is Trust.NOTHING:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    else:
        for path in _authorities(settings):
            _load(context, path)
    if own := settings.client_cert:
        try:
            context.load_cert_chain(os.path.expanduser(own))
        except OSError as error:
            raise InputError(f"cannot use the client-cert {own}: {error.strerror}") from error
    return context


def write_bundle(settings: NetworkSettings, bundle: Path) -> Path:
    """Put the authorities in one file, for a tool that trusts only the file that it is given."""
    texts = []
    for path in _authorities(settings):
        # OpenSSL names the certificates in a folder by their hashes, as in 1a2b3c4d.0.
        files = sorted(path.glob("*.[0-9]")) if path.is_dir() else [path]
        try:
            texts += [file.read_bytes() for file in files]
        except OSError as error:
            raise _unusable(path, error) from error
    bundle.write_bytes(b"\n".join(texts))
    return bundle


def _authorities(settings: NetworkSettings) -> list[Path]:
    places = [certifi.where(), ssl.get_default_verify_paths().cafile, settings.cert]
    return [Path(place).expanduser() for place in dict.fromkeys(places) if place]


def _load(context: ssl.SSLContext, path: Path) -> None:
    try:
        if path.is_dir():
            context.load_verify_locations(capath=path)
        else:
            context.load_verify_locations(cafile=path)
    except OSError as error:
        raise _unusable(path, error) from error


def _unusable(path: Path, error: OSError) -> InputError:
    return InputError(f"cannot use the certificates in {path}: {error.strerror}")
