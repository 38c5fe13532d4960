"""The disposable cache: named arrays by content key, written atomically, checked on reading and bounded in size."""

import atexit
import hashlib
import io
import os
import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from stat import S_ISREG

import numpy as np
from platformdirs import user_cache_path

from bayeswf.core.errors import InputError
from bayeswf.store.whole import WRITING

type Arrays = Mapping[str, np.ndarray]

KINDS = ("kernels", "fits", "scores", "pytensor")
DEFAULT_MEGABYTES = 2000  # some thousands of ordinary fits
ABANDONED_SECONDS = 3600  # after which a half-written entry is taken for that of a killed run
_ENTRY = "[0-9a-f]" * 32 + ".*"  # a glob for the files that are named by a digest
_LIBRARIES = ("pymc", "pytensor", "nutpie", "numba", "llvmlite", "numpy", "scipy")


def digest(*parts: object) -> str:
    """A key for arrays, bytes and anything whose repr is its content."""
    hasher = hashlib.blake2b(digest_size=16)
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            content: bytes | memoryview = np.ravel(part).view(np.uint8).data
        else:
            content = part if isinstance(part, bytes) else repr(part).encode(errors="backslashreplace")
        hasher.update(len(content).to_bytes(8))
        hasher.update(content)
    return hasher.hexdigest()


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


@cache
def source_key() -> str:
    hasher = hashlib.sha256()
    for folder, subfolders, names in os.walk(Path(__file__).parents[1]):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith(".py"):
                with io.FileIO(f"{folder}/{name}") as file:  # a Path for each would double the time
                    hasher.update(file.readall())
    return hasher.hexdigest()


@cache
def _program_key() -> str:
    """Any change to a library's version or to our own source makes every entry a miss."""
    return digest(library_versions(), source_key())


def as_array(content: bytes) -> np.ndarray:
    return np.frombuffer(content, dtype=np.uint8)


@cache
def _scratch() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="bayeswf-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class Cache:
    """Entries are zip files, whose checksums turn a cut or corrupt one into a miss. Failing to write is no error."""

    def __init__(self) -> None:
        self.folder = Path(os.environ.get("BAYESWF_CACHE_DIR") or user_cache_path("bayeswf"))
        self._written = 0  # bytes, since it was last trimmed

    def _path(self, kind: str, key: str) -> Path:
        return self.folder / kind / f"{digest(_program_key(), key)}.npz"

    def get(self, kind: str, key: str) -> Arrays | None:
        path = self._path(kind, key)
        try:
            with zipfile.ZipFile(path) as archive:  # each member is read to its end, so its checksum is tested

                def read(name: str) -> np.ndarray:
                    with archive.open(f"{name}.npy") as member:
                        array = np.lib.format.read_array(member)
                        member.read()
                    return array

                arrays = {name: read(name) for name in read("contents").tolist()}
        except Exception:  # damage can surface from zipfile as almost any error
            return None
        with suppress(OSError):
            os.utime(path)
        return arrays

    def put(self, kind: str, key: str, arrays: Arrays) -> None:
        path, size = self._path(kind, key), sum(array.nbytes for array in arrays.values())
        self._written += size
        if size > size_bound():  # it would push out all other entries, and then go itself
            return
        with WRITING, suppress(OSError, zipfile.LargeZipFile):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(
                dir=path.parent, prefix=path.name, suffix=".part", delete_on_close=False
            ) as file:
                np.savez(file, allow_pickle=False, contents=list(arrays), **arrays)
                file.close()
                Path(file.name).replace(path)

    def fetch(self, kind: str, key: str, build: Callable[[], Arrays]) -> Arrays:
        """The entry, built and stored if need be. Two processes may both build it; either result serves."""
        arrays = self.get(kind, key)
        if arrays is None:
            arrays = build()
            self.put(kind, key, arrays)
        return arrays

    def writable(self, kind: str) -> Path:
        """A folder for another library's cache, which is a temporary one if ours cannot be written."""
        with suppress(OSError):
            (self.folder / kind).mkdir(parents=True, exist_ok=True)
        return self.folder / kind if os.access(self.folder / kind, os.W_OK) else _scratch()

    def _files(self, kind: str) -> Iterator[tuple[Path, os.stat_result]]:
        """Only what we wrote, since the folder may be one that holds a user's files too."""
        found = (self.folder / kind).rglob("*") if kind == "pytensor" else (self.folder / kind).glob(_ENTRY)
        for path in found:
            with suppress(OSError):
                if S_ISREG((status := path.stat()).st_mode):
                    yield path, status

    def _all_files(self) -> list[tuple[Path, os.stat_result]]:
        return [file for kind in KINDS for file in self._files(kind)]

    def usage(self) -> dict[str, tuple[int, int]]:
        sizes = {kind: [status.st_size for _, status in self._files(kind)] for kind in KINDS}
        return {kind: (len(each), sum(each)) for kind, each in sizes.items() if each}

    def clear(self) -> None:
        for path, _ in self._all_files():
            path.unlink(missing_ok=True)

    def trim_if_written(self) -> None:
        """At the end of a run. One that found everything in the cache has not grown it, and need not list it."""
        if self._written:
            self.trim()

    def trim_if_grown(self) -> None:
        """Keep a long run near the bound, without listing the folder after every entry."""
        if self._written > size_bound() / 10:
            self.trim()

    def trim(self) -> None:
        """Remove the entries that were used longest ago, until the rest fit the bound."""
        room, self._written = size_bound(), 0
        newest_first = sorted(self._all_files(), key=lambda file: -file[1].st_mtime)
        for path, status in newest_first:
            abandoned = path.suffix == ".part" and time.time() - status.st_mtime > ABANDONED_SECONDS
            if not abandoned:
                room -= status.st_size
            if abandoned or room < 0:
                with suppress(OSError):
                    path.unlink()


def size_bound() -> int:
    text = os.environ.get("BAYESWF_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise InputError(f"BAYESWF_CACHE_MB is '{text}'.", remedy="Set it to a whole number of megabytes.")
    return int(text) * 10**6
