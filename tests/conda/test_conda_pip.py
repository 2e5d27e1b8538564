import re
from pathlib import Path

import pytest

from tests.conda.channel import HOST, write_environment
from tests.index.making import add_sdist, static, write
from tests.support import make_wheel, sha256

PART = Path("conda-linux-64.pip.lock")


def pins():
    return dict(re.findall(r"^([\w.-]+)==(\S+)", PART.read_text(), re.MULTILINE))


@pytest.fixture(autouse=True)
def wheels(forge, index):
    index.add_torch("2.8.0", 12)
    index.add_torch("2.10.0", 13)


def test_pip_brings_no_second_torch(index, solve, cli):
    index.add("trainer", "1", requires=["torch>=2"])
    index.add("trainer", "2", requires=["torch>=2.10"])
    result = solve("pytorch", "pip: [trainer, torch]")
    assert pins() == {"trainer": "1"}
    assert "torch comes from conda" in result.err
    assert "--no-deps -r conda-linux-64.pip.lock" in Path("conda-linux-64.lock").read_text()
    assert cli("check", "conda-linux-64.lock").code == 0


def test_an_extension_must_load_beside_condas_torch(index, solve):
    for version, fixture in enumerate(["cu12", "retired", "cu13"], 1):
        index.add("ext", str(version), {"ext/_C.so": f"extension_{fixture}.so"}, requires=["torch"])
    solve("pytorch=2.8", "pip: [ext]", driver="580")
    assert pins() == {"ext": "1"}
    result = solve("pytorch=2.8", "pip: [ext==3]", driver="580")
    assert (result.code, "ext 3 is built for CUDA 13" in result.err) == (1, True)


def test_another_torch_is_refused(solve):
    result = solve("pytorch", "pip: [torch==2.10.0]")
    assert (result.code, "but conda installs pytorch 2.8.0" in result.err) == (1, True)


def test_condas_versions_hold_and_extras_are_followed(forge, index, solve):
    forge.add("base", "1.0", depends=["python"])
    index.add("base", "1.0", requires=['net; extra == "http"'])
    index.add("base", "2.0")
    index.add("net", "1")
    index.add("app", "1", requires=["base[http]"])
    index.add("app", "2", requires=["base>=2"])
    solve("base", "pip: [app]")
    assert pins() == {"app": "1", "net": "1"}


def test_without_condas_torch_pip_brings_its_own(solve):
    solve("python", "pip: [torch]")
    assert pins() == {"torch": "2.8.0", "nvidia-cuda-runtime-cu12": "12.0"}


def test_a_nested_file_is_found_beside_the_environment(index, cli):
    index.add("app", "1")
    Path("sub").mkdir()
    Path("sub/more.txt").write_text("app\n")
    write_environment("python", "pip: ['-r more.txt']")
    Path("environment.yml").rename("sub/env.yaml")
    flags = ("--gpu", "A100", "--driver", "550", "--platform", "linux-x86_64")
    assert cli("lock", "sub/env.yaml", *flags).code == 0
    assert "via -r sub/more.txt" in PART.read_text()


def test_check_judges_the_pip_rows_of_conda_lock(solve, cli):
    solve("python", "pip: [torch]", flags=["-o", "conda-lock.yml"])
    assert cli("check", "conda-lock.yml").code == 0
    result = cli("check", "conda-lock.yml", "--gpu", "GTX 1080 Ti")
    assert (result.code, "torch 2.8.0 has no kernels" in result.out) == (1, True)


@pytest.fixture
def apart(cli):
    """Locks sub/env.yml from the folder above it, with no Python declared."""

    def run(*lines, flags=()):
        Path("sub").mkdir(exist_ok=True)
        write_environment("python", f"pip: {list(lines)}")
        Path("environment.yml").replace("sub/env.yml")
        return cli("lock", "sub/env.yml", "--gpu", "A100", "--driver", "550", *HOST, *flags)

    return run


@pytest.mark.parametrize("line", ["-e ./proj", "-e proj", "./proj", "proj/"])
def test_a_folder_is_found_beside_the_environment(index, apart, cli, line):
    index.add("dep", "1")
    write("sub/proj", static("proj", "1.0", "dep"))
    result = apart(line)
    assert result.code == 0, result.err
    assert f"# also: {'-e ' * line.startswith('-e')}./sub/proj" in PART.read_text().splitlines()
    assert "dep==1" in PART.read_text()
    result = cli("check", "conda-linux-64.lock")
    assert result.code == 0, result.out + result.err


@pytest.mark.parametrize("folder", ["", "wheels/"])
def test_a_wheel_is_found_beside_the_environment(apart, folder):
    name, data, _ = make_wheel("app", "1", {"app/k.so": "sm80.so"})
    Path("sub", folder).mkdir(parents=True)
    Path("sub", folder, name).write_bytes(data)
    result = apart(folder + name)
    assert result.code == 0, result.err
    assert sha256(data) in PART.read_text()


@pytest.mark.parametrize("output", ["conda-linux-64.lock", "conda-lock.yml"])
def test_a_url_is_judged_for_the_python_that_conda_chose(serve, apart, cli, output):
    name, data, _ = make_wheel("app", "1", {"app/k.so": "sm80.so"})
    server = serve()
    server.files[f"/{name}"] = data
    line = f"app @ {server.origin}/{name}#sha256=%s ; python_version < '3.12'"
    assert "not the one given" in apart(line % ("0" * 64)).err
    assert apart(line % sha256(data), flags=["-o", output]).code == 0
    assert cli("check", output).code == 0
    result = cli("check", output, "--gpu", "H100")
    assert (result.code, "app 1 has no kernels" in result.out) == (1, True)


def test_no_binary_and_only_binary_apply_to_the_pip_section(index, solve):
    index.add("tool", "1.0")
    source = add_sdist(index, "tool", "1.0", static("tool"))
    solve("python", "pip: [tool]", flags=["--no-binary", "tool"])
    assert source["hashes"]["sha256"] in PART.read_text()
    add_sdist(index, "other", "1.0", static("other"))
    assert solve("python", "pip: [other]", flags=["--only-binary", ":all:"]).code == 1
    assert "no effect without a pip section" in solve("python", flags=["--no-binary", "x"]).err


@pytest.mark.parametrize("name", ["extra", "group"])
def test_what_needs_a_pyproject_is_not_ignored_in_silence(solve, name):
    result = solve("python", flags=[f"--{name}", "dev"])
    assert (result.code, f"--{name} does not apply to conda input" in result.err) == (2, True)
    Path("pyproject.toml").write_text(f'[tool.cudaresolve]\n{name} = ["dev"]\n')
    assert f"the setting {name} does not apply" in solve("python").err
    assert f"--{name}" not in Path("conda-linux-64.lock").read_text()


@pytest.mark.parametrize("command", ["lock", "why", "check", "inspect"])
def test_the_help_names_conda_inputs(cli, command):
    assert "conda" in cli(command, "--help").out


@pytest.mark.parametrize("line", ["-e ./proj", "./proj"])
def test_a_folder_in_a_nested_file_counts_from_the_environment(index, apart, line):
    """conda runs pip in the environment file's folder, however deep the line is included."""
    write("sub/proj", static("proj", "1.0"))
    Path("sub/lists").mkdir()
    Path("sub/lists/outer.txt").write_text("-r inner.txt\n")
    Path("sub/lists/inner.txt").write_text(f"{line}\n")
    result = apart("-r lists/outer.txt")
    assert result.code == 0, result.err
    assert line.replace("./", "./sub/") in PART.read_text().splitlines()
