"""GPU code for sm_90 alone, in every form, never passes for a T4."""

import bz2
import gzip
import io
import lzma
import struct
import zipfile
from pathlib import Path

import lz4.frame
import pytest
import zstandard

from cudaresolve.binaries.contents import ContentsReader
from cudaresolve.binaries.fatbin import MARKER
from tests.audit.doctor_support import env  # noqa: F401
from tests.conda.channel import tar
from tests.installing import add_sdist, make_project, require, uv
from tests.support import HOST, binary

ANY = "py3-none-any"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return buffer.getvalue()


def damaged(name):
    """A fixture whose first fatbin has a first entry of no known kind."""
    data = bytearray(binary(name))
    struct.pack_into("<H", data, data.index(MARKER) + 16, 0xFFFF)
    return bytes(data)


LIBRARY, CUBIN = binary("sm90.so"), binary("sm90.cubin")
READABLE = {
    "_C.so": LIBRARY,
    "cubin_inside.so": binary("holds_cubin.so"),
    "ptx_inside.so": binary("holds_ptx.so"),
    "fatbin_inside.so": binary("holds_fatbin.so"),
    "relocatable.so": binary("sm90_rdc.so"),
    "k.cubin": CUBIN,
    "k.ptx": binary("sm90.ptx"),
    "licensed.ptx": b"// Some words of a licence.\n" * 200 + binary("sm90.ptx"),
    "k.fatbin": binary("sm90.fatbin"),
    "lto.fatbin": binary("sm90_lto.fatbin"),
    "k.o": binary("sm90.o"),
    "relocatable.o": binary("sm90_rdc.o"),
    "libk.a": binary("sm90.a"),
    "bin/program": binary("sm90_program"),
    "_C.so.gz": gzip.compress(LIBRARY),
    "_C.so.xz": lzma.compress(LIBRARY),
    "_C.so.bz2": bz2.compress(LIBRARY),
    "k.cubin.zst": zstandard.compress(CUBIN),
    "k.cubin.lz4": lz4.frame.compress(CUBIN),
    "k.ptx.gz": gzip.compress(binary("sm90.ptx")),
    "kernels.zip": zipped({"k.cubin": CUBIN}),
    "kernels.tar": tar({"_C.so": LIBRARY}),
    "kernels.tar.gz": tar({"inner.whl": zipped({"_C.so": LIBRARY})}, "w:gz"),
}
UNREADABLE = {
    "k.ltoir": binary("sm90.ltoir"),
    "ltoir_inside.so": binary("holds_ltoir.so"),
    "damaged.so": damaged("sm90.so"),
    "damaged.fatbin": damaged("sm90.fatbin"),
    "damaged_inside.so": damaged("holds_fatbin.so").replace(b"\x7fELF\x02\x01\x01A", bytes(8)),
    "damaged.o": damaged("sm90.o"),
    "damaged.a": damaged("sm90.a"),
}
FORMS = READABLE | UNREADABLE


@pytest.fixture
def check(cli):
    def run(line, gpu="T4", driver="580"):
        require(line)
        flags = ("--gpu", gpu, "--driver", driver, *HOST, "--no-fix")
        return cli("check", "requirements.txt", *flags)

    return run


def assert_does_not_pass(result, name):
    if name in READABLE:
        assert result.code == 1
        assert "has no kernels for T4" in result.out + result.err
    else:
        assert result.code == 3
        assert "architectures cannot be read" in result.out + result.err


@pytest.mark.parametrize("name", FORMS)
def test_in_a_wheel(index, lock, check, name):
    index.add("kerns", "1.0", {f"kerns/{name}": FORMS[name]})
    assert_does_not_pass(lock("kerns", gpu="T4"), name)
    assert_does_not_pass(check("kerns==1.0"), name)
    assert lock("kerns", gpu="H100").code == (0 if name in READABLE else 3)


@pytest.mark.parametrize("name", FORMS)
def test_in_a_wheel_tagged_any(index, lock, name):
    index.add("kerns", "1.0", {f"kerns/{name}": FORMS[name]}, tag=ANY)
    assert_does_not_pass(lock("kerns", gpu="T4"), name)


@pytest.mark.parametrize("name", FORMS)
def test_installed(env, name):  # noqa: F811
    env.add("kerns", "1.0", {f"kerns/{name}": FORMS[name]})
    assert_does_not_pass(env.doctor("--no-fix", gpu="T4"), name)


@pytest.mark.parametrize("path", ["kerns/_C.so.gz", "kerns-1.0.data/scripts/run"])
def test_doctor_follows_the_links_of_a_packed_library_or_a_program(index, env, path):  # noqa: F811
    library = binary("needs_cublas.so")
    index.add("kerns", "1.0", {path: gzip.compress(library) if ".gz" in path else library}, tag=ANY)
    assert uv("pip", "install", "--python", env.python, "kerns").returncode == 0
    assert "needs libcublas.so.13, which is missing" in env.doctor("--no-fix", gpu="H100").out


def test_a_program_among_a_wheels_scripts(index, lock, env):  # noqa: F811
    index.add("kerns", "1.0", {"kerns-1.0.data/scripts/run": "sm90_program"}, tag=ANY)
    assert_does_not_pass(lock("kerns", gpu="T4"), "bin/program")
    assert uv("pip", "install", "--python", env.python, "kerns").returncode == 0
    assert_does_not_pass(env.doctor("--no-fix", gpu="T4"), "bin/program")


@pytest.mark.parametrize("name", ["_C.so", "k.cubin", "k.ptx", "k.fatbin", "libk.a", "k.ltoir"])
def test_prebuilt_in_an_sdist_or_a_folder(index, lock, check, name):
    add_sdist(index, "kerns", more={f"kerns/{name}": FORMS[name]})
    make_project("project", "mine")
    Path("project", name).write_bytes(FORMS[name])
    for line in ("kerns==1.0", "./project"):
        assert_does_not_pass(lock(line, gpu="T4"), name)
        assert_does_not_pass(check(line), name)


def test_ptx_is_believed_by_its_text(index, lock):
    """Some builds head PTX for sm_90a as plain sm_90, which would run on every later GPU."""
    data, flags_at = bytearray(binary("sm90a_ptx.fatbin")), 16 + 40
    (flags,) = struct.unpack_from("<Q", data, flags_at)
    assert flags & 0x100000
    struct.pack_into("<Q", data, flags_at, flags & ~0x100000)
    struct.pack_into("<HH", data, 16 + 24, 0, 8)
    index.add("kerns", "1.0", {"kerns/k.fatbin": bytes(data)})
    assert lock("kerns", gpu="H100").code == 0
    assert "only PTX for compute_90a" in lock("kerns", gpu="RTX 5080").err
    assert "needs driver 580" in lock("kerns", gpu="H100", driver="570").err


def test_a_damaged_module_beside_a_sound_one_is_unchecked(index, lock):
    index.add("kerns", "1.0", {"kerns/k.fatbin": binary("wide.fatbin") + damaged("sm90.fatbin")})
    assert_does_not_pass(lock("kerns", gpu="T4"), "damaged.fatbin")


def test_one_wide_helper_does_not_speak_for_a_hundred_modules(index, lock):
    modules = binary("sm90.fatbin") * 100 + binary("wide.fatbin")
    index.add("kerns", "1.0", {"kerns/k.fatbin": modules})
    result = lock("kerns", gpu="T4")
    assert result.code == 1
    assert "in 100 of its 101 modules" in result.err


@pytest.mark.parametrize(
    ("strings", "is_old"),
    [
        ([b"numpy.core._multiarray_umath", b"_ARRAY_API"], True),
        (
            [b"numpy.core.multiarray", b"numpy.core.multiarray failed to import", b"_ARRAY_API"],
            True,
        ),
        ([b"numpy._core._multiarray_umath", b"numpy.core._multiarray_umath", b"_ARRAY_API"], False),
        # An old pybind11, as in photoshopapi 0.9.1. NumPy 2 keeps this name for its sake.
        ([b"numpy.core.multiarray", b"_ARRAY_API"], False),
    ],
)
def test_an_extension_is_for_numpy_1_only_where_numpy_2_refuses_it(strings, is_old):
    library = binary("plain.so") + b"\0".join(strings) + b"\0"
    reader = ContentsReader()
    reader.add("m.so", iter([library]), lambda: iter([library]))
    assert reader.finish().numpy_1 == is_old
