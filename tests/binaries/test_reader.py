"""The reader on real binaries. Expected values are the flags in fixtures/build.py."""

import io
import random
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from cudaresolve.binaries import archive, stream, wheel, zips
from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.binaries.contents import ContentsReader
from cudaresolve.binaries.fatbin import MARKER
from cudaresolve.errors import ArchiveError
from tests.support import BINARIES, binary, make_wheel, sha256

LIBRARIES = sorted(path.name for path in BINARIES.glob("*.so"))


def read(data, path="pkg/lib/x.so", step=1 << 20, passes=None):
    def chunks():
        if passes is not None:
            passes.append(path)
        return (data[at : at + step] for at in range(0, len(data), step))

    reader = ContentsReader()
    reader.add(path, chunks(), chunks)
    return reader.finish()


def only(name, **options):
    (found,) = read(binary(name), **options).binaries
    return found


def modules(found):
    return {" ".join(map(str, g.entries)) + " stub" * g.stub: g.count for g in found.modules}


def measure(data):
    Path("x.whl").write_bytes(data)
    return wheel.measure(LocalArchive(Path("x.whl")))


def test_modules_are_grouped_with_their_suffixes():
    wide = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
    assert modules(only("torch_cu13.so")) == {wide: 2, "sm_90a": 1, "sm_100f": 1}


@pytest.mark.parametrize(
    ("name", "toolkit", "isa", "compression"),
    [("extension_cu12.so", (12, 9), (8, 8), "lz4"), ("extension_cu13.so", (13, 0), (9, 0), "zstd")],
)
def test_toolkit_isa_and_compression(name, toolkit, isa, compression):
    found = only(name)
    entries = found.modules[0].entries
    assert found.toolkit == toolkit
    assert [code.isa for code in entries] == [None, None, None, isa]
    assert {code.compression for code in entries} == {compression}


def test_a_module_without_kernels_is_a_stub():
    assert modules(only("with_stub.so")) == {"sm_80 sm_90": 1, "sm_52 compute_52 stub": 1}


@pytest.mark.parametrize("name", LIBRARIES)
def test_links_agree_with_pyelftools(name):
    tags = list(ELFFile(io.BytesIO(binary(name))).get_section_by_name(".dynamic").iter_tags())
    needed = {tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"}
    found = only(name, path="libcuda_x.so")
    assert set(found.needs) == {n for n in needed if n.startswith(("libcu", "libnv", "libtorch"))}
    assert found.soname == next((t.soname for t in tags if t.entry.d_tag == "DT_SONAME"), "")


def test_runpath_is_relative_to_the_installation():
    assert only("finds_cudart.so").search == ("nvidia/cu13/lib", "nvidia/cuda_runtime/lib")


def test_torch_symbols():
    imports = only("extension_retired.so").imports
    old, new = (read(binary(f"torch_cpu_{n}.so"), "libtorch_cpu.so") for n in ("old", "new"))
    assert imports == {"_ZN3c107retiredEv"}
    assert (old.exports.missing(imports), new.exports.missing(imports)) == ([], [*imports])


def test_a_symbol_that_the_package_defines_is_no_import():
    files = {"a/ext.so": "extension_retired.so", "a/helper.so": "torch_cpu_old.so"}
    contents = measure(make_wheel("a", "1", files)[1]).contents
    assert [b.imports for b in contents.binaries] == [frozenset()]
    assert contents.exports is None


def test_a_windows_library_is_known_by_its_bytes():
    found = only("windows.dll", path="xformers/pyd")
    assert modules(found) == {"sm_75 sm_80 compute_80": 1}
    assert (found.needs, found.imports) == (("c10.dll", "cudart64_12.dll"), {"c10_common"})


def test_loose_cubins_and_fatbins():
    assert modules(only("sm90a.cubin")) == {"sm_90a": 1}
    assert modules(only("kernel.fatbin")) == {"sm_75 sm_80 compute_80": 1}


def test_the_marker_alone_is_no_module():
    assert read(binary("plain.so") + MARKER + bytes(range(200))).binaries == ()


@pytest.mark.parametrize("seed", range(20))
def test_chunking_does_not_change_the_facts(seed):
    chance = random.Random(seed)
    data = binary(chance.choice([*LIBRARIES, "windows.dll"]))
    assert read(data, step=chance.choice([1, 3, 7, 8, 9, 61, 4097])).binaries == read(data).binaries


@pytest.mark.skipif(not shutil.which("objcopy"), reason="needs objcopy")
def test_a_file_of_debugging_symbols_holds_nothing(tmp_path):
    command = ["objcopy", "--only-keep-debug", BINARIES / "torch_cu12.so", tmp_path / "x.debug"]
    subprocess.run(command, check=True)
    assert read((tmp_path / "x.debug").read_bytes()).binaries == ()


def test_tables_outside_the_windows_cost_one_more_pass(monkeypatch):
    data, passes = binary("torch_cu12.so") + bytes(20_000), []
    expected = read(data).binaries
    monkeypatch.setattr(stream, "WINDOW", 256)
    assert read(data, step=128, passes=passes).binaries == expected
    assert len(passes) > 1


@pytest.mark.parametrize("seed", range(300))
def test_damaged_binaries_give_facts_or_a_clear_error(seed):
    chance = random.Random(seed)
    data = bytearray(binary(chance.choice(["extension_cu12.so", "torch_cu13.so", "windows.dll"])))
    hot = [0, data.find(MARKER), len(data) - 1500]
    for _ in range(chance.randint(1, 12)):
        data[chance.choice(hot) + chance.randrange(1200)] = chance.choice([0, 255, seed % 256])
    try:
        contents = read(bytes(data[: chance.choice([len(data), chance.randrange(len(data))])]))
    except ArchiveError as error:
        assert error.message.startswith("pkg/lib/x.so: ")
    else:
        assert sum(g.count for b in contents.binaries for g in b.modules) <= 4


def test_a_cut_module_is_an_error():
    data = binary("kernel.fatbin")
    with pytest.raises(ArchiveError, match="cut short"):
        read(data[:-100])


@pytest.mark.parametrize("stored", [False, True])
def test_a_wheel_gives_its_hash_metadata_and_installed_paths(stored):
    files = {"a-1.data/platlib/a/k.so": "sm80.so", "a/empty": b"", "a/big.txt": bytes(3 << 20)}
    _, data, metadata = make_wheel("a", "1", files, stored=stored)
    result = measure(data)
    assert (result.sha256, result.size, result.metadata) == (sha256(data), len(data), metadata)
    assert [b.path for b in result.contents.binaries] == ["a/k.so"]


def test_a_changed_byte_in_a_library_is_caught():
    data = bytearray(make_wheel("a", "1", {"a/k.so": "sm80.so"}, stored=True)[1])
    data[5000] ^= 1
    with pytest.raises(ArchiveError, match="does not match its size and checksum"):
        measure(bytes(data))


@pytest.mark.parametrize(
    ("limit", "words"),
    [("MAX_ARCHIVE", "larger than"), ("MAX_MEMBERS", "members"), ("MAX_UNPACKED", "unpacks to")],
)
def test_limits(monkeypatch, limit, words):
    monkeypatch.setattr(archive, limit, 2)
    with pytest.raises(ArchiveError, match=words):
        measure(make_wheel("a", "1")[1])


def test_files_that_are_not_wheels():
    with pytest.raises(ArchiveError, match="not a whole zip"):
        measure(make_wheel("a", "1")[1][:-30])
    buffer = io.BytesIO()
    zipfile.ZipFile(buffer, "w").close()
    with pytest.raises(ArchiveError, match="0 METADATA files"):
        measure(buffer.getvalue())


@pytest.mark.parametrize("later_files", [0, 2000])
def test_metadata_is_found_wherever_the_directory_lists_it(later_files):
    _, data, metadata = make_wheel("a", "1", {"a/_vendor/b-2.dist-info/METADATA": b"Name: b\n"})
    file = io.BytesIO(data)
    with zipfile.ZipFile(file, "a") as more:
        for number in range(later_files):
            more.writestr(f"a/{number}.py", "")
    assert zips.read_metadata(file) == metadata
