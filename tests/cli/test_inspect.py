import json
from pathlib import Path

from tests.support import HOST, assert_snapshot, make_wheel


def test_a_local_wheel(cli):
    name, data, _ = make_wheel("fused", "1", {"fused/_C.so": "extension_cu12.so"})
    Path(name).write_bytes(data)
    assert_snapshot("inspect", cli("inspect", name).out)


def test_a_release_and_its_url_give_the_same_facts(index, cli):
    entry = index.add_torch("2.16.0", 13)
    by_name = json.loads(cli("inspect", "torch==2.16.0", *HOST, "--json").out)
    by_url = json.loads(cli("inspect", f"{index.origin}/files/{entry['filename']}", "--json").out)
    drivers = {row["arch"]: row["driver"] for row in by_name["runs_on"]}
    assert by_name == by_url
    assert (drivers[70], drivers[75], drivers[120]) == (None, "580", "580")


def test_bad_input(index, cli):
    Path("a-1-py3-none-any.whl").write_text("not a zip")
    for what in ("a-1-py3-none-any.whl", "b-1-py3-none-any.whl", "odd.whl", "absent==1", "=="):
        result = cli("inspect", what, *HOST)
        assert (result.code, result.err[:7]) == (2, "error: "), what
