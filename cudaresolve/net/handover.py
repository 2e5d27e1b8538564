"""The variables with which pip and uv reach servers as this run does."""

from __future__ import annotations

from pathlib import Path

from cudaresolve.net.http import Client

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def pip_variables(client: Client) -> dict[str, str]:
    """They hold even for a pip that does not read the user's configuration files."""
    settings = client.settings
    variables = {
        "PIP_CERT": settings.cert,
        "PIP_CLIENT_CERT": settings.client_cert,
        "PIP_PROXY": settings.proxy,
        "PIP_NO_PROXY_ENV": None if settings.proxy_variables else "1",
        "PIP_TRUSTED_HOST": " ".join(map(_host, settings.trusted_hosts)),
    }
    given = {name: value for name, value in variables.items() if value}
    return given | client.credentials.tokens()


def uv_variables(client: Client, scratch: Path) -> dict[str, str]:
    """`scratch` is a folder that lasts as long as uv runs."""
    from cudaresolve.net.trust import write_bundle

    settings = client.settings
    variables = {"UV_SYSTEM_CERTS": "1", "UV_NATIVE_TLS": "1"}  # The latter is the older name.
    if settings.cert:
        # uv trusts only the file that it is given, where pip adds that to the rest.
        variables["SSL_CERT_FILE"] = str(write_bundle(settings, scratch / "authorities.pem"))
    if settings.client_cert:
        variables["SSL_CLIENT_CERT"] = str(Path(settings.client_cert).expanduser())
    if settings.trusted_hosts:
        variables["UV_INSECURE_HOST"] = " ".join(settings.trusted_hosts)
    if settings.proxy or not settings.proxy_variables:
        # Either of these settings makes pip pass over every proxy variable, NO_PROXY included.
        proxies = dict.fromkeys(_PROXY_VARIABLES, settings.proxy or "")
        proxies["NO_PROXY"] = "" if settings.proxy else "*"
        variables |= proxies | {name.lower(): value for name, value in proxies.items()}
    return variables | client.credentials.tokens()


def _host(text: str) -> str:
    return text.rpartition("://")[2].rstrip("/")
