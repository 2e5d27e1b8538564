"""The habits of the servers that companies use, imitated on loopback."""

import hashlib
import random

import pytest

from tests.index.making import require_login
from tests.support import Index

PINS = {"tool": "1.0", "dep": "1.0"}


@pytest.fixture(autouse=True)
def tool(index):
    """Its metadata can be had only from the wheel, which is too large to fetch for that."""
    index.pep658 = index.json = False
    index.add("dep", "1.0")
    files = {"tool/notes.txt": random.Random(1).randbytes(300_000)}
    return index.add("tool", "1.0", files, requires=["dep"], tag="py3-none-any")


def answering(prefix, answer):
    def hook(handler):
        if handler.path.startswith(prefix):
            answer(handler)
        return handler.path.startswith(prefix)

    return hook


@pytest.mark.parametrize("habit", ["refuses", "sends it all", "garbles", "counts from the start"])
def test_a_server_that_cannot_count_from_a_files_end(index, lock, tool, habit):
    data, sent = index.files[f"/files/{tool['filename']}"], []

    def hook(handler):
        if not (handler.headers.get("Range", "").startswith("bytes=-") and "tool" in handler.path):
            return False
        sent.append(handler.path)
        answers = {
            "refuses": (501,),
            "sends it all": (200, data, {"Accept-Ranges": "bytes"}),
            "garbles": (206, data[:9], {"Content-Range": f"bytes -65536-9/{len(data)}"}),
            "counts from the start": (
                206,
                data[:65537],
                {"Content-Range": f"bytes 0-65536/{len(data)}"},
            ),
        }
        handler.reply(*answers[habit])
        return True

    index.hooks.append(hook)
    assert lock("tool").pins == PINS
    ranges = [headers.get("Range") for path, headers in index.requests if "tool-" in path]
    assert sent and all(ranges) and ranges[-1].endswith(f"-{len(data) - 1}")


def test_azure_hands_files_to_a_store_that_wants_no_login(index, serve, lock):
    store = serve()
    store.files = {f"{path}?sig=a%2Bb%3D": data for path, data in index.files.items()}

    def hand_over(handler):
        handler.reply(303, headers={"Location": f"{store.origin}{handler.path}?sig=a%2Bb%3D"})

    index.hooks.append(answering("/files/", hand_over))
    require_login(index, "any", "token")
    assert lock("tool", "-i", index.url.replace("://", "://any:token@")).pins == PINS
    assert not any("Authorization" in headers for _, headers in store.requests)


def test_codeartifact_has_long_tokens_and_links_below_the_page(index, lock, tool):
    tool["url"], token = f"1.0/{tool['filename']}", "eyJ.a-b_C" * 250
    index.files[f"/simple/tool/{tool['url']}"] = index.files.pop(f"/files/{tool['filename']}")
    require_login(index, "aws", token)
    result = lock("tool", "-i", index.url.replace("://", f"://aws:{token}@").rstrip("/"))
    assert result.pins == PINS and "eyJ" not in result.out


def test_artifactory_takes_a_token_with_no_name_and_may_list_only_md5(index, lock, tool):
    data = index.files[f"/files/{tool['filename']}"]
    sha256, tool["hashes"] = tool["hashes"]["sha256"], {"md5": hashlib.md5(data).hexdigest()}
    require_login(index, "", "token")
    result = lock("tool", "-i", index.url.replace("://", "://:token@"))
    assert result.pins == PINS and sha256 in result.out


def test_nexus_may_leave_requires_python_out_of_its_page(index, lock):
    index.add("dep", "2.0", python=">=3.99")["requires-python"] = None
    assert lock("tool").pins == PINS


def test_gitlab_sends_us_on_for_what_it_lacks(index, serve, lock):
    gitlab = serve(Index)
    gitlab.add("private", "1.0", requires=["tool"])

    def forward(handler):
        handler.reply(302, headers={"Location": index.origin + handler.path})

    gitlab.hooks += [answering(f"/simple/{name}/", forward) for name in PINS]
    require_login(gitlab, "__token__", "word")
    result = lock("private", "-i", gitlab.url.replace("://", "://__token__:word@"))
    assert result.pins == PINS | {"private": "1.0"}
    assert not any("Authorization" in headers for _, headers in index.requests)
