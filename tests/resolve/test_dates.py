"""One date for a request: what sets it, what it holds back, and what it leaves alone."""

from pathlib import Path

import pytest

from cudaresolve import Settings, make_target
from cudaresolve.inputs.reading import parse_lines
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Dated, Policy, Request
from cudaresolve.workspace import Workspace
from tests.index.making import add_sdist, static
from tests.support import HOST


def on(day):
    return {"uploaded": f"{day}T00:00:00Z"}


@pytest.fixture(autouse=True)
def aged(index):
    index.add("app", "1", requires=["hub", "urllib3", "numpy"], **on("2023-06-01"))
    index.add("app", "2", requires=["hub"], **on("2023-09-01"))
    index.add("numpy", "1", **on("2020-01-01"))
    for name in ("hub", "urllib3", "ruff", "black"):
        requires = ["hub"] if name == "black" else []
        for version, day in enumerate(("2022-01-01", "2023-01-01", "2024-06-01", "2025-06-01")):
            index.add(name, str(version), requires=requires, **on(day))


def locked(text, **fields):
    target = make_target("none", python_version="3.11", platform="linux-x86_64")
    with Workspace(Settings()) as workspace:
        return make_lock(Request(tuple(parse_lines(text.split())), **fields), target, workspace)


def test_an_old_pin_dates_everything_but_what_faces_the_network(lock):
    result = lock("app==1 ruff")
    assert result.pins == {"app": "1", "hub": "1", "ruff": "1", "numpy": "1", "urllib3": "3"}
    assert "ruff, hub: as of 2023-09-01, when app 1 was last the newest release" in result.err
    assert "pip-audit" in result.err
    assert lock("app==1", "--resolution", "newest").pins["hub"] == "3"


@pytest.mark.parametrize("request_", ["app==1", "app"])
@pytest.mark.parametrize("pin", ["ruff==0", "ruff==3", "black==0", "black==3"])
def test_a_pin_that_nothing_is_tied_to_moves_no_other_package(index, lock, request_, pin):
    index.add("app", "3", requires=["hub", "numpy"], **on("2025-01-01"))
    assert lock(request_).pins.items() < lock([request_, pin]).pins.items()


def test_a_request_is_no_older_than_any_of_its_lines(index):
    index.add("model", "1", requires=["numpy"], **on("2024-07-01"))
    lock = locked("app==1 model>=1")
    assert (lock.date.day, str(lock["hub"].version)) == ("2024-07-01", "2")


def test_a_build_that_was_uploaded_late_is_as_old_as_its_version(index):
    index.add("app", "1+cpu", requires=["hub", "numpy"], **on("2025-07-01"))
    assert locked("app==1+cpu").date.day == "2023-09-01"


def test_nor_is_it_older_than_the_wheels_for_its_python(lock):
    assert lock("app==1", "--python-version", "3.13").pins["hub"] == "2"


def test_a_date_never_causes_a_refusal_and_the_nearest_in_time_comes_next(lock):
    assert lock("app==1 hub!=1").pins["hub"] == "2"


def test_without_an_old_pin_the_newest_is_taken(lock):
    assert lock("app").pins == {"app": "2", "hub": "3"}


def test_the_flag_sets_the_date_and_the_lock_repeats_it(lock):
    result = lock("app==1", "--as-of", "2024-12-01")
    assert result.pins["hub"] == "2" and "--as-of 2024-12-01" in result.out
    assert lock("app", "--as-of", "yesterday").code == 2


def test_the_codes_own_date_counts_where_no_pin_gives_one():
    commit = Dated("2024-12-01", "the code's last commit")
    assert locked("app", written_on=commit).date == commit
    assert locked("app==1", written_on=commit).date.day == "2023-09-01"
    assert locked("app", written_on=commit, policy=Policy(exclude_newer="2025-01-01")).date is None


def test_asking_for_a_pin_to_move_lifts_its_date(cli):
    for more in ((), ("-P", "hub")):
        assert cli("lock", "app==1", "--gpu", "none", *HOST, *more).code == 0
    assert "hub==3" in Path("requirements.lock").read_text()


def test_a_framework_takes_the_last_patch_of_its_series(index, lock):
    for version, day in (
        ("2.13.0", "2023-07-01"),
        ("2.13.1", "2024-01-01"),
        ("2.14.0", "2023-10-01"),
    ):
        index.add("tensorflow", version, **on(day))
    assert lock("app==1 tensorflow", gpu="none").pins["tensorflow"] == "2.13.1"


def test_under_a_date_a_later_wheel_beats_source(index, lock):
    add_sdist(index, "lib", "1", static("lib", "1"))
    index.projects["lib"][0]["upload-time"] = "2023-08-01T00:00:00Z"
    index.add("lib", "2", **on("2024-01-01"))
    assert lock("app==1 lib").pins["lib"] == "2"


def test_the_lowest_versions_and_a_cut_off_for_one_project():
    assert str(locked("hub", policy=Policy(lowest="direct"))["hub"].version) == "0"
    own = Policy(exclude_newer="2023-06-01", exclude_newer_for=(("hub", None),))
    assert [str(pin.version) for pin in locked("hub ruff", policy=own)] == ["3", "1"]


def test_the_date_is_the_reason_though_the_newest_release_needs_another_python(index):
    index.add("hub", "4", python=">=3.99", **on("2026-01-01"))
    assert "came after 2023-09-01" in locked("app==1 hub")["hub"].held_back
