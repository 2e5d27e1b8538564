"""Each test here fails without one heuristic. benchmarks/heuristics.py switches them off."""

from tests.index.making import add_sdist, static

NATIVE = "cp311-cp311-manylinux_2_17_x86_64"
OTHER_PYTHON = "cp39-cp39-manylinux_2_17_x86_64"


def on(day):
    return {"uploaded": f"{day}T00:00:00Z"}


def add_source(index, name, version, day):
    add_sdist(index, name, version, static(name, version))
    index.projects[name][-1]["upload-time"] = f"{day}T00:00:00Z"


def test_an_extension_from_before_numpy_2_holds_numpy_back_or_is_warned_of(index, lock):
    index.add("numpy", "1.26")
    index.add("numpy", "2.1")
    files = {"fast/c.so": "plain.so"}
    index.add("fast", "1", files, requires=["numpy"], tag=NATIVE, **on("2023-01-01"))
    free, pinned = lock("fast"), lock("fast numpy==2.1")
    assert free.pins["numpy"] == "1.26" and "may not import" not in free.err
    assert "fast 1 was built before NumPy 2, so it may not import beside numpy 2.1" in pinned.err


def test_a_series_that_came_after_the_date_is_taken_at_its_last_patch(index, lock):
    for version, day in (("1.0", "2023-01-01"), ("2.0.0", "2024-01-01"), ("2.0.1", "2024-02-01")):
        index.add("lib", version, **on(day))
    assert lock("lib>1", "--as-of", "2023-06-01").pins == {"lib": "2.0.1"}


def test_a_late_patch_of_an_old_series_is_as_old_as_that_series(index, lock):
    for version, day in (
        ("1.0.1", "2024-02-01"),
        ("2.0", "2023-01-01"),
        ("3.0", "2023-12-01"),
        ("4.0", "2024-01-01"),
    ):
        index.add("lib", version, **on(day))
    assert lock("lib<4", "--as-of", "2024-02-01").pins == {"lib": "3.0"}


def test_source_from_long_before_the_python_is_no_way_out(index, lock):
    add_source(index, "lib", "1", "2015-01-01")
    index.add("lib", "2", requires=["absent"], **on("2024-01-01"))
    assert lock("lib").code == 1


def test_nor_is_the_source_of_a_compiled_project(index, lock):
    add_source(index, "lib", "1", "2023-06-01")
    files = {"lib/c.so": "plain.so"}
    index.add("lib", "2", files, requires=["absent"], tag=NATIVE, **on("2024-01-01"))
    assert lock("lib").code == 1


def test_relax_moves_one_more_pin_before_it_takes_what_needs_a_compiler(index, lock):
    index.add("fast", "1", {"fast/c.so": "plain.so"}, tag=OTHER_PYTHON)
    add_sdist(index, "fast", "1", static("fast", "1"))
    index.add("fast", "2", {"fast/c.so": "plain.so"}, tag=NATIVE)
    index.add("app", "2", requires=["fast<2"])
    index.add("app", "3", requires=["fast"])
    assert lock("app==1", "--relax").pins == {"app": "3", "fast": "2"}


def test_relax_compares_the_moves_that_would_help(index, lock):
    index.add("app", "1", requires=["lib>=2"], **on("2020-01-01"))
    index.add("app", "2", **on("2025-01-01"))
    index.add("lib", "1", **on("2020-01-01"))
    index.add("lib", "2", **on("2020-02-01"))
    index.add("other", "1", requires=["base>=2"], **on("2020-01-01"))
    index.add("other", "2", **on("2020-02-01"))
    index.add("base", "1", **on("2020-01-01"))
    index.add("base", "2", **on("2025-01-01"))
    assert lock("app==1 lib==1", "--relax").pins == {"app": "1", "lib": "2"}
    assert lock("other==1 base==1", "--relax").pins == {"other": "2", "base": "1"}


def test_a_generated_rule_binds(index, lock):
    index.add("alembic", "1.6.5", requires=["sqlalchemy"])
    index.add("sqlalchemy", "1.4")
    index.add("sqlalchemy", "2.0")
    assert lock("alembic").pins["sqlalchemy"] == "1.4"


def test_a_cap_in_an_extra_holds_unless_the_user_overrules_it(index, lock):
    index.add("transformers", "5.9.0")
    index.add("kernels", "0.12.0")
    index.add("kernels", "0.15.0")
    assert lock("transformers kernels").pins["kernels"] == "0.12.0"
    assert lock("transformers kernels>=0.15").pins["kernels"] == "0.15.0"


def test_what_setuptools_vendors_is_not_added(index, lock):
    index.add("setuptools", "80.0.0")
    index.add("more-itertools", "10")
    assert lock("setuptools").pins == {"setuptools": "80.0.0"}


def test_a_pin_that_has_to_move_may_take_an_ancient_release_after_it(index, lock):
    for version in ("0.4.13", "0.4.23", "0.4.30"):
        index.add("jax-cuda12-plugin", version, {"plugin/k.so": "sm80.so"})
        index.add("jax", version, requires=[f"jax-cuda12-plugin=={version}; extra == 'cuda12'"])
        index.add("jaxlib", version)
    assert lock("jax==0.4.13", "--relax", "--system-cuda", "12").pins["jax"] == "0.4.23"
