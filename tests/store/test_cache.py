"""The cache is disposable: whatever happens to it costs time, and never a result."""

import os

import numpy as np
import pytest

from bayeswf.compiler import jit
from bayeswf.store.cache import Cache

ENTRY = {"x": np.arange(2000.0)}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESWF_CACHE_DIR", str(tmp_path / "cache"))
    return Cache()


def test_a_cut_or_corrupt_entry_is_a_miss_and_never_another_value(cache):
    cache.put("fits", "key", ENTRY)
    (path,) = (cache.folder / "fits").iterdir()
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for at in [*range(200), *rng.integers(len(whole), size=100), *range(len(whole) - 150, len(whole))]:
        path.write_bytes(whole[:at])
        assert cache.get("fits", "key") is None
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        found = cache.get("fits", "key")
        assert found is None or (list(found) == ["x"] and np.array_equal(found["x"], ENTRY["x"]))


def test_code_for_another_processor_is_compiled_again(cache, monkeypatch):
    def load():
        monkeypatch.setattr(jit, "_loaded", {})
        assert jit.load("probe", "", lambda: "define i64 @f() {\n ret i64 7\n}").address("f")
        return jit.compilations["probe"]

    before = jit.compilations["probe"]
    assert load() == load() == before + 1
    triple = jit._processor()[0]
    monkeypatch.setattr(jit, "_processor", lambda: (triple, "", ""))
    assert load() == before + 2


def test_a_cache_that_cannot_be_written_is_no_error(cache):
    cache.folder.write_text("a file, where a folder should be")
    assert cache.fetch("fits", "key", lambda: ENTRY) is ENTRY


def test_the_entries_used_longest_ago_go_first(cache, monkeypatch):
    monkeypatch.setenv("BAYESWF_CACHE_MB", "1")
    for key in "abc":
        cache.put("fits", key, {"x": np.zeros(50_000)})
    for path in (cache.folder / "fits").iterdir():
        os.utime(path, (1, 1))
    cache.get("fits", "a")
    cache.get("fits", "c")
    cache.trim()
    assert [cache.get("fits", key) is not None for key in "abc"] == [True, False, True]


def test_clearing_leaves_what_is_not_ours(cache):
    cache.put("fits", "key", ENTRY)
    for folder in (cache.folder, cache.folder / "fits"):
        (folder / "mine.txt").write_text("keep")
    cache.clear()
    assert [path.name for path in cache.folder.rglob("*.*")] == ["mine.txt", "mine.txt"]


def test_an_entry_beyond_the_bound_costs_no_other(cache, monkeypatch):
    monkeypatch.setenv("BAYESWF_CACHE_MB", "1")
    cache.put("fits", "small", ENTRY)
    cache.put("fits", "large", {"x": np.zeros(200_000)})
    assert cache.usage()["fits"][0] == 1
    cache.trim()
    assert cache.get("fits", "small") is not None
