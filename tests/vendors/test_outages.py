"""Mirrors, and sources that fail."""

import threading

import pytest

from cudaresolve.index.vendors import network
from tests.vendors.hosts import pins

PASCAL = {"gpu": "GTX 1080 Ti"}


def fail(hosts, status, when=lambda path: True):
    hosts.hooks.insert(0, lambda handler: when(handler.path) and not handler.reply(status))


@pytest.mark.parametrize("status", [403, 404, 503])
def test_the_lock_is_made_from_the_rest_and_says_so(world, lock, status):
    fail(world, status)
    result = lock("torch torchvision", **PASCAL)
    assert pins(result)["torch"] == "2.7.1"
    assert "# note: the pytorch index was unavailable" in result.out
    assert "the pytorch index is unavailable" in result.err


@pytest.mark.parametrize("limit", ["TIMEOUT", "DEADLINE"])
def test_a_silent_source_is_waited_for_once(world, lock, monkeypatch, limit):
    monkeypatch.setattr(network, limit, 0.5)
    monkeypatch.setattr(network, "_QUICK", 0.1)
    release = threading.Event()
    world.hooks.insert(0, lambda handler: release.wait(30))
    result = lock("torch", **PASCAL)
    release.set()
    assert "the pytorch index was unavailable: cannot fetch" in result.out
    assert world.paths() == ["/pytorch/torch/"]


def test_nothing_fits_without_the_source(world, lock):
    fail(world, 503)
    result = lock("torch>=2.10", **PASCAL)
    assert (result.code, result.out) == (3, "")
    assert "answered 503" in result.err


def test_a_refusal_that_no_source_could_change_stands(world, index, lock):
    index.add("flash-attn", "2.8.3", {"flash/_C.so": "extension_cu12.so"})
    fail(world, 503)
    assert lock("torch flash-attn", gpu="T4").code == 1
    assert lock("torch==2.10.0 torchvision==0.29.1").code == 1


def test_a_403_for_one_project_is_no_outage(world, index, lock):
    index.add("torchao", "0.9.0")
    result = lock("torchao torch", **PASCAL)
    assert "/pytorch/torchao/" in world.paths()
    assert pins(result)["torch"] == "2.14.1+cu126"
    assert "unavailable" not in result.out + result.err
    assert pins(lock("torchao torch", "--offline", **PASCAL)) == pins(result)


def test_a_rate_limit_is_an_outage(world, lock):
    fail(world, 403, lambda path: "/releases" in path)
    result = lock("torch flash-attn")
    assert result.code == 3
    assert "the flash-attn index was unavailable" in result.err


def test_the_files_can_be_down_while_the_pages_are_up(world, lock):
    fail(world, 502, lambda path: ".whl" in path)
    result = lock("torch", **PASCAL)
    assert pins(result)["torch"] == "2.7.1"
    assert "502" in result.out


def test_a_file_that_has_vanished_costs_only_itself(world, lock):
    fail(world, 403, lambda path: "2.14.1%2Bcu126" in path)
    result = lock("torch", **PASCAL)
    assert pins(result)["torch"] == "2.13.0+cu126"
    assert "a better lock may exist" in result.out


def test_no_vendor_indexes_turns_all_off(world, lock):
    assert pins(lock("torch", "--no-vendor-indexes", **PASCAL))["torch"] == "2.7.1"
    assert pins(lock("torch==2.7.1+cu118", "--no-vendor-indexes"))["torch"] == "2.7.1"
    assert not world.requests


def test_a_mirrors_login_is_sent_and_never_written(world, lock):
    address = world.origin.replace("//", "//reader:hunter2@")
    mirrors = ("--mirror", f"all={world.origin}/nowhere", "--mirror", f"pytorch={address}/pytorch")
    result = lock("torch torchvision", *mirrors, **PASCAL)
    assert pins(result)["torch"] == "2.14.1+cu126"
    assert all("Authorization" in headers for _, headers in world.requests)
    assert "hunter2" not in result.out + result.err


def test_a_mirror_for_an_unknown_source_is_bad_input(world, lock):
    result = lock("torch", "--no-vendor-indexes", "--mirror", f"pytroch={world.origin}")
    assert result.code == 2
    assert "no source is named pytroch" in result.err
